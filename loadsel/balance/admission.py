"""Shares of new logins that leave the servers equally safe from their limits."""

import math
from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.balance.pool_state import PoolState
from loadsel.times import HOUR, MINUTE

MIN_WINDOW = 10 * MINUTE
FRESH_SHARE, MAX_SHARE = 0.5, 6.0  # as multiples of a server's fair share
PULL_MEMORY, SURGE_MEMORY = 2 * HOUR, 4 * HOUR
CAUTION = 6.0  # the headroom left on a server, as a multiple of its typical surge
# Weights fitted to the expected logins alone would send a sudden rush to a few servers, so a rush is assumed.
RUSH = 0.75  # as a share of the pool's room


def water_fill(load: Floats, limit: Floats, amount: float, most: Floats) -> Floats:
    """Pour `amount` into the least full servers, giving none more than its `most`."""
    levels = np.concatenate([load / limit, (load + most) / limit])
    order = np.argsort(levels, kind="stable")
    width = np.cumsum(np.concatenate([limit, -limit])[order])
    poured = np.concatenate([[0], np.cumsum(np.maximum(width[:-1], 0) * np.diff(levels[order]))])
    return np.asarray(np.clip(np.interp(amount, poured, levels[order]) * limit - load, 0, most))


@dataclass
class _Seen:
    """A pool's servers at the last update, and what has been learned about each."""

    time: int
    slots: Ints
    load: Floats
    weights: Floats
    pull: Floats  # logins beyond the advised share, in one window
    surge: Floats  # the mean square of unforeseen gains, in one window


class Admission:
    """Some players choose a server for themselves. It learns which they favour, and leaves room there."""

    def __init__(self, step: int) -> None:
        self.window = max(step, MIN_WINDOW)
        self._step = step
        self._seen: dict[str, _Seen] = {}

    def weights(self, now: int, pool: PoolState, to_drain: Mask, growth: Floats) -> Floats:
        """`growth` is the change in each server's load that is forecast over one window."""
        seen = self._learn(now, pool)
        weights = np.zeros(len(pool.slots))
        if (takes := pool.is_open & ~to_drain & (pool.load < pool.limit)).any():
            staying = pool.load * math.exp(-self.window / pool.settings.session)
            limit, room = pool.limit[takes], (pool.limit - staying)[takes]
            logins = max(float((pool.load + growth - staying).sum()), 1e-6 * room.sum())
            fair = limit / limit.sum()
            ramped = np.clip((now + 1 - pool.open_since[takes]) / max(pool.settings.ramp, 1), 0, 1)
            most = np.minimum(fair * (FRESH_SHARE + (MAX_SHARE - FRESH_SHARE) * ramped**2), room / logins)
            most /= min(most.sum(), 1)
            ahead = np.maximum(growth[takes] - fair * growth.sum(), 0)
            taken = (staying + seen.pull + CAUTION * np.sqrt(seen.surge))[takes] + ahead
            rush = logins + RUSH * room.sum()
            shares = water_fill(taken, limit, rush, most * rush)
            weights[takes] = shares / shares.sum()
        if seen.time == now:
            seen.weights = weights
        return weights

    def keep_only(self, pools: set[str]) -> None:
        self._seen = {name: seen for name, seen in self._seen.items() if name in pools}

    def _learn(self, now: int, pool: PoolState) -> _Seen:
        load = pool.heard_load
        before = self._seen.get(pool.name)
        if before and 0 <= now - before.time < self._step and np.array_equal(before.slots, pool.slots):
            return before
        seen = self._seen[pool.name] = _Seen(now, pool.slots, load, *np.zeros((3, len(load))))
        if before is None:
            return seen
        _, here, there = np.intersect1d(pool.slots, before.slots, assume_unique=True, return_indices=True)
        seen.pull[here], seen.surge[here] = before.pull[there], before.surge[there]
        elapsed = now - before.time
        arrived = load[here] - before.load[there] * math.exp(-elapsed / pool.settings.session)
        heard = ~np.isnan(arrived)
        here, arrived, weights = here[heard], arrived[heard], before.weights[there[heard]]
        if self._step <= elapsed <= 2 * self._step and weights.any():
            windows = elapsed / self.window
            surprise = (arrived - arrived.sum() * weights / weights.sum()) / windows - seen.pull[here]
            # Without a bound, weights that nobody follows would grow ever more extreme.
            bound = max(arrived.mean(), 0) / windows
            pull = seen.pull[here] - math.expm1(-elapsed / PULL_MEMORY) * surprise
            seen.pull[here] = np.clip(pull, -bound / 2, bound)
            gain = np.maximum(surprise, 0) ** 2 * windows
            seen.surge[here] -= math.expm1(-elapsed / SURGE_MEMORY) * (gain - seen.surge[here])
        return seen
