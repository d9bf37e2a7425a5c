"""Turns forecasts and the latest readings into a plan for each pool."""

import math

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.balance.fleet import Pool, pools_at
from loadsel.balance.plan import Move, PoolPlan
from loadsel.forecast.track import Forecast
from loadsel.telemetry.buffer import Buffer

_BOUND_IN_SCALES = math.log(10)  # of a Laplace error, whose 0.95 quantile lies this many scales up


class Planner:
    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._sizes: dict[str, int] = {}

    def plan(self, now: int, servers: Forecast, pools: Forecast) -> list[PoolPlan]:
        plans = [
            self._plan_pool(pool, servers, pools)
            for pool in pools_at(self._buffer, now)
            if (pool.capacity > 0).any()
        ]
        self._sizes = {plan.pool: plan.desired for plan in plans if plan.desired is not None}
        return plans

    def state(self) -> State:
        return {"sizes": self._sizes}

    def restore(self, state: State) -> None:
        self._sizes = state["sizes"]

    def _plan_pool(self, pool: Pool, servers: Forecast, pools: Forecast) -> PoolPlan:
        desired = None if pool.settings.kind == "persistent" else self._size(pool, pools)
        if pool.settings.totals or pool.settings.kind == "session":
            return PoolPlan(pool.name, desired, [], np.empty(0), [], pool.blind)
        names = [self._buffer.roster.names[slot] for slot in pool.slots]
        expected = pool.load.copy()
        _, here, there = np.intersect1d(pool.slots, servers.slots, return_indices=True)
        expected[here] = np.maximum(expected[here], servers.median[there, 0])
        open_to_players = pool.ready & ~pool.silent
        room = np.where(open_to_players, np.fmax(pool.capacity - expected, 0), 0)
        if not room.any():  # all are about to fill, so use the room that there is now
            room = np.where(open_to_players, np.fmax(pool.capacity - pool.load, 0), 0)
        excess = np.where(pool.silent, 0, np.fmin(np.fmax(expected - pool.capacity, 0), pool.load))
        moves = _moves(names, excess, room) if pool.settings.moves and not pool.blind else []
        return PoolPlan(pool.name, desired, names, room / (room.sum() or 1), moves, pool.blind)

    def _size(self, pool: Pool, pools: Forecast) -> int:
        needed = float(pool.load.sum())
        within_boot = pools.horizons < pool.settings.boot + 2 * self._buffer.settings.step
        for row in np.flatnonzero(pools.slots == pool.slot):
            median = pools.median[row, within_boot]
            scale = (pools.upper[row, within_boot] - median) / _BOUND_IN_SCALES
            # Demand beyond a margin m averages scale / 2 * exp(-m / scale).
            allowed = np.maximum(pool.settings.shortage * median, 1e-9)
            margin = scale * np.log(np.maximum(scale / (2 * allowed), 1))
            needed = max(needed, float((median + margin).max()))
        size = max(1, math.ceil(needed / np.mean(pool.capacity[pool.capacity > 0])))
        return max(size, self._sizes.get(pool.name, 0)) if pool.blind else size


def _moves(names: list[str], excess: Floats, room: Floats) -> list[Move]:
    """Send each server's excess, largest first, to wherever there is most room."""
    room, moves = np.floor(room), []
    for source in np.argsort(-excess, kind="stable")[: np.count_nonzero(excess)]:
        left = math.ceil(excess[source])
        while left and room[destination := int(room.argmax())]:
            players = int(min(left, room[destination]))
            moves.append(Move(names[source], names[destination], players))
            left, room[destination] = left - players, room[destination] - players
    return moves
