"""How a step's samples become its cells: counters turn into rates, zones merge, and the rest is averaged."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, run_ends, run_starts
from loadsel.telemetry.batch import COUNTER, FACTS, GAUGE
from loadsel.telemetry.metric_names import LAST, LOAD, PHASE, peak_of
from loadsel.telemetry.open_samples import NO_ZONE, Samples
from loadsel.times import SECOND, step_of

BUSIEST_ZONE = "busiest_zone"
CROWDING = "crowding"  # how many players share a zone with the average player


def counters_to_rates(samples: Samples, previous: Samples) -> tuple[Samples, Samples]:
    """Replace each counter sample by its rise per second since the sample before it.

    `previous` holds the newest sample of each counter so far; its successor is returned too.
    A fall is a reset, and yields no rate: a guess would be a spike if two replicas disagree.
    """
    is_counter = samples.kind == COUNTER
    if not is_counter.any():
        return samples, previous
    # Earlier samples are marked as gauges and put last, so that a resend of one is not counted again.
    counters = Samples.joined([samples.rows(is_counter), previous]).in_order()
    starts = run_starts(counters.metric, counters.slot, counters.zone)
    rise = np.diff(counters.value, prepend=np.nan)
    rise[starts] = np.nan
    usable = (rise >= 0) & (counters.kind == COUNTER)
    seconds = np.diff(counters.time, prepend=0)[usable] / SECOND

    counters = counters._replace(kind=np.full_like(counters.kind, GAUGE))
    rates = counters.rows(usable)._replace(value=rise[usable] / seconds)
    newest = counters.rows(run_ends(starts, counters.size))
    return Samples.joined([samples.rows(~is_counter), rates]), newest


def merge_zones(samples: Samples, load: int, busiest: int, crowding: int) -> Samples:
    """Add up load over zones and average other metrics. The three numbers are codes of metrics.

    The samples must hold no repeats. A reading of the whole server replaces the sum of its zones.
    The result's `zone` is that of the most players, on samples of `busiest` alone.
    """
    zoned = samples.zone != NO_ZONE
    if not zoned.any():
        return samples
    parts = samples.rows(zoned)
    parts = parts.rows(np.lexsort((parts.value, parts.time, parts.slot, parts.metric)))
    starts = run_starts(parts.metric, parts.slot, parts.time)
    ends = run_ends(starts, parts.size)
    largest, total = parts.rows(ends), np.add.reduceat(parts.value, starts)
    is_load = largest.metric == load
    wholes = largest._replace(
        zone=np.full_like(largest.zone, NO_ZONE), value=np.where(is_load, total, total / (ends - starts + 1))
    )
    neighbours = np.add.reduceat(parts.value**2, starts) / np.where(total > 0, total, 1)
    signals = [
        largest._replace(metric=np.full_like(largest.metric, busiest)).rows(is_load),
        wholes._replace(metric=np.full_like(largest.metric, crowding), value=neighbours).rows(is_load),
    ]
    return Samples.joined([wholes, *signals, samples.rows(~zoned)]).in_order()


class Cells(NamedTuple):
    matrix: str
    metric: int  # the code of the metric that the matrix is made from
    slots: Ints
    steps: Ints
    values: Floats
    samples: Ints  # how many samples each cell stands for; none in a matrix that repeats another's

    def rows(self, which: Ints | Mask) -> "Cells":
        return Cells(self.matrix, self.metric, *(column[which] for column in self[2:]))


def cells_of(samples: Samples, names: list[str], step: int, peaks: Collection[str]) -> Iterator[Cells]:
    """The cells of each matrix, from samples that are in order and merged over zones."""
    firsts = run_starts(samples.metric)
    for first, last in zip(firsts, run_ends(firsts, samples.size), strict=True):
        metric = int(samples.metric[first])
        name = names[metric]
        slot, time, value = (c[first : last + 1] for c in (samples.slot, samples.time, samples.value))
        if name == BUSIEST_ZONE:  # its samples still name a zone, so they are in order of that
            order = np.lexsort((time, slot))
            slot, time, value = slot[order], time[order], value[order]
        steps = step_of(time, step)
        starts = run_starts(slot, steps)
        ends = run_ends(starts, len(time))
        counts = ends - starts + 1
        place = (slot[starts], steps[starts])

        values = value[ends] if name in FACTS else np.add.reduceat(value, starts) / counts
        yield Cells(name, metric, *place, values, counts)
        derived = {peak_of(name): np.maximum.reduceat(value, starts)} if name in peaks else {}
        if name == LOAD:
            derived[LAST] = value[ends]
            derived[PHASE] = np.add.reduceat(time - (steps - 1) * step, starts) / (counts * step)
        for matrix, values in derived.items():
            yield Cells(matrix, metric, *place, values, np.zeros_like(counts))
