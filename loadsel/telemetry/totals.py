"""A pool's total demand, which outlives its servers."""

import numpy as np

from loadsel.arrays import Floats, carried_forward

CARRY = 3  # steps for which a silent server's last load still counts


def pool_total(demand: Floats, counts_sessions: bool) -> Floats:
    """The total at each step after the first `CARRY`, from demand by server and step.

    It is NaN where over half of the load is silent: a crash must not look like falling demand.
    """
    unheard = np.isnan(demand[:, CARRY:]).all(axis=0)
    if counts_sessions:  # a match that stops reporting has ended
        return np.where(unheard, np.nan, (demand[:, CARRY:] > 0).sum(axis=0))
    expected = np.nansum(carried_forward(demand, CARRY)[:, CARRY:], axis=0, dtype=np.float64)
    heard = np.nansum(demand[:, CARRY:], axis=0, dtype=np.float64)
    return np.where(unheard | (2 * heard < expected), np.nan, expected)
