"""A sum of demand whose series have all ended is zero, for as long as its target answers."""

import numpy as np

from loadsel.arrays import Ints
from loadsel.telemetry.series_index import NONE
from loadsel_adapters.relabel.catalog import Catalog
from loadsel_adapters.relabel.combining import TIME_BITS, Points


def empty_sums(catalog: Catalog, up: Ints, at: Ints, sampled: tuple[Ints, Ints] | None) -> Points:
    """The zeros at the times when these series of `up` were 1.

    A series ends at its stale marker. A source without markers, which has every live series at every
    time, passes the rows and times that it `sampled` instead.
    """
    parts = np.flatnonzero((catalog["labels"] > 0) & ~catalog["is_up"])
    leaders = parts[catalog["leader"][parts] == parts]
    leaders = leaders[np.argsort(catalog["source"][leaders])]
    first, end = (
        np.searchsorted(catalog["source"][leaders], catalog["source"][up], s) for s in ("left", "right")
    )
    answer = np.repeat(np.arange(len(up)), end - first)
    sums, at = leaders[first[answer] + np.arange(len(answer)) - np.searchsorted(answer, answer)], at[answer]
    # A series with no label beyond its target's is no sum, and so is missing once it has ended.
    is_sum = catalog["labels"][sums] > catalog["labels"][up[answer]]
    sums, at = sums[is_sum], at[is_sum]

    if sampled:
        since = np.full(len(catalog.rows), np.iinfo(np.int64).max)
        np.minimum.at(since, catalog["leader"][parts], catalog["born"][parts])
        present = catalog["leader"][sampled[0]].astype(np.int64) << TIME_BITS | sampled[1]
        is_empty = (at > since[sums]) & ~np.isin(sums << TIME_BITS | at, present)
    else:
        ended = catalog["ended"][parts]
        ended[ended < catalog["newest"][parts]] = np.iinfo(np.int64).max
        since = np.zeros(len(catalog.rows), np.int64)
        np.maximum.at(since, catalog["leader"][parts], ended)
        is_empty = at >= since[sums]
    sums, at = sums[is_empty], at[is_empty]
    return Points(sums, catalog["metric"][sums], np.full(len(sums), NONE), at, np.zeros(len(sums)))
