"""A metric as each series sees it."""

import numpy as np

from loadsel.arrays import Floats, Ints, carried_forward, nan_to_zero
from loadsel.telemetry.history import STALE_STEPS, History


def read_signal(history: History, metric: str, slots: Ints, first: int, last: int) -> Floats:
    """By slot and step, with short gaps bridged.

    A pool that lacks the metric has the sum of its servers'. A server that lacks it has what the pool
    itself reports, or a member of it that has no load, such as a login service.
    """
    index, steps = history.index, np.arange(first - STALE_STEPS, last + 1)

    def bridged(slots: Ints) -> Floats:
        cells = history.read(metric, slots[:, None], steps)
        return (carried_forward(cells, STALE_STEPS) if np.isnan(cells).any() else cells)[:, STALE_STEPS:]

    def total(slots: Ints) -> Floats:
        parts = bridged(slots)
        return np.where(np.isnan(parts).all(axis=0), np.nan, nan_to_zero(parts).sum(axis=0, dtype=float))

    cells = bridged(slots)
    lacking = np.flatnonzero(np.isnan(cells).any(axis=1))
    for pool in np.unique(index.pool_of[slots[lacking]]):
        rows = lacking[index.pool_of[slots[lacking]] == pool]
        members = np.flatnonzero(index.is_server & (index.pool_of == pool))
        is_pool = (slots[rows] == pool)[:, None]
        shared = total(np.append(_without_load(history, members, steps), pool))
        stand_in = np.where(is_pool, total(members), shared) if is_pool.any() else shared
        cells[rows] = np.where(np.isnan(cells[rows]), stand_in, cells[rows])
    return cells


def _without_load(history: History, servers: Ints, steps: Ints) -> Ints:
    silent = servers[np.isnan(history.demand(servers, steps[-1:]))]
    return np.asarray(silent[np.isnan(history.demand(silent[:, None], steps)).all(axis=1)])
