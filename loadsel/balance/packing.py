"""Shares of new logins that fill as few servers as will do, so that the rest can empty and stop.

A server is paid for until its last player leaves. With even shares, every server is half full as load falls.
"""

import math

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown
from loadsel.balance.pool_state import PoolState
from loadsel.times import HOUR

SOFT_HEADROOM = 0.1  # the share kept free below a limit that no server enforces, such as a learned one
MAX_HEADROOM, HEADROOM_MEMORY = 0.5, 4 * HOUR


class Packing:
    """Fills each server to its limit, less the headroom that it has been seen to need."""

    def __init__(self) -> None:
        self._headroom: Floats = np.empty(0)  # by slot, as a share of the limit
        self._learned_at: Ints = np.empty(0, np.int64)

    def weights(self, now: int, pool: PoolState, to_drain: Mask, is_warned: Mask, rise: float) -> Floats:
        """`rise` is the pool's forecast growth in each millisecond."""
        weights, headroom = np.zeros(len(pool.slots)), self._learn(now, pool)
        if not (takes := pool.is_open & ~to_drain & (pool.load < pool.limit)).any():
            return weights
        if (takes & ~is_warned).any():  # one that lags, or soon will, is the last resort
            takes &= ~is_warned
        settings, load, limit = pool.settings, pool.load[takes], pool.limit[takes]
        staying = math.exp(-pool.interval / settings.session)
        logins = pool.count.load * (1 - staying) + max(rise, 0) * pool.interval  # until the next reports
        logins = max(logins, 1e-6 * limit.sum())
        free = limit - load * staying
        room = np.maximum(free - headroom[takes] * limit, 0)
        is_fresh = now - pool.open_since[takes] < settings.ramp
        room[is_fresh] = np.minimum(room, limit * pool.interval / max(settings.ramp, 1))[is_fresh]

        order = np.argsort(-load / limit, kind="stable")
        shares = np.zeros(len(order))
        shares[order] = np.diff(np.minimum(np.cumsum(room[order]), logins), prepend=0)
        if (left := logins - room.sum()) > 0:  # the logins do not fit without using the headroom
            shares += min(1, left / max((free - room).sum(), 1e-30)) * (free - room)
        weights[takes] = shares / shares.sum()
        return weights

    def clear(self, slots: Ints) -> None:
        self._headroom[slots[slots < len(self._headroom)]] = 0

    def _learn(self, now: int, pool: PoolState) -> Floats:
        """Each time that a server is seen past its limit, it keeps that much more room."""
        slots, size = pool.slots, int(pool.slots.max()) + 1
        self._headroom, self._learned_at = grown(self._headroom, size, 0), grown(self._learned_at, size, 0)
        elapsed = np.abs(now - self._learned_at[slots])
        past = np.fmax(pool.heard_load / np.where(pool.limit > 0, pool.limit, np.nan) - 1, 0)
        learned = self._headroom[slots] * np.exp(-elapsed / HEADROOM_MEMORY)
        learned += past * np.minimum(elapsed / pool.interval, 1)
        self._headroom[slots], self._learned_at[slots] = np.minimum(learned, MAX_HEADROOM), now
        return np.asarray(self._headroom[slots] + SOFT_HEADROOM * ~(pool.limit >= pool.capacities))
