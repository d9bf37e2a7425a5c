"""A replay's error beside naive baselines."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints
from loadsel.telemetry.batch import as_names, name_codes
from loadsel.times import DAY, SECOND


@dataclass(frozen=True)
class Score:
    """Mean absolute errors at one horizon, all over the same forecasts."""

    horizon_seconds: int
    forecasts: int
    error: float
    last_value_error: float
    yesterday_error: float  # of the reading a day before the target, or the last value where there is none
    coverage: float  # the share of readings at or under their upper bound


def score(forecasts: pa.Table) -> list[Score]:
    """A score for each horizon at which some forecast could be checked against a later reading."""
    scores = []
    for horizon in sorted(pc.unique(forecasts["horizon"]).to_pylist()):
        rows = forecasts.filter(pc.equal(forecasts["horizon"], horizon))
        ahead = horizon * SECOND
        actual, yesterday = _readings(rows, [ahead, ahead - DAY * -(-ahead // DAY)])
        if (known := ~np.isnan(actual)).any():
            median, upper, last = (np.asarray(rows[name]) for name in ("median", "upper", "load"))
            guesses = (median, last, np.where(np.isnan(yesterday), last, yesterday))
            error, last_error, yesterday_error = (float(np.abs(actual - g)[known].mean()) for g in guesses)
            coverage = float((actual <= upper)[known].mean())
            scores.append(Score(horizon, int(known.sum()), error, last_error, yesterday_error, coverage))
    return scores


def _readings(rows: pa.Table, offsets: list[int]) -> list[Floats]:
    """Each row's own server's load at each offset from its origin; NaN where there was no reading."""
    servers = name_codes(as_names(rows["server"], len(rows)))
    origins, load = np.asarray(rows["origin"].cast(pa.int64())), np.asarray(rows["load"])

    def keys(offset: int) -> Ints:
        return np.asarray((origins + offset) // SECOND * (servers.max() + 1) + servers)

    found = (pc.index_in(keys(offset), pa.array(keys(0))) for offset in offsets)
    return [np.asarray(pa.array(load).take(rows_found)) for rows_found in found]
