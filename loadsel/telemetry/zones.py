"""Readings by zone become readings of the whole server, and signals of crowding."""

import numpy as np

from loadsel.arrays import run_ends, run_starts
from loadsel.telemetry.samples import NO_ZONE, Samples

BUSIEST_ZONE = "busiest_zone"
CROWDING = "crowding"  # how many players share a zone with the average player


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
