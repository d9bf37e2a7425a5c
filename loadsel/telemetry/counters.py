"""Counters become rates."""

import numpy as np

from loadsel.arrays import run_ends, run_starts
from loadsel.telemetry.batch import COUNTER, GAUGE
from loadsel.telemetry.samples import Samples
from loadsel.times import SECOND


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
