"""Simulated pools that report to the advisor, and do as it says."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from loadsel.arrays import Array, Floats
from loadsel.balance.plan import Action, PoolPlan
from loadsel.balance.pool_state import BOOTING, DRAINING, READY, REPLICAS
from loadsel.simulation.pools import SizedPool
from loadsel.simulation.servers import played, resized
from loadsel.simulation.worlds import Demand, Players
from loadsel.telemetry.batch import CAPACITY, STATE, Batch, as_names, make_batch

PLAYERS, QUEUE = "players", "queue"


class AdvisedPool:
    """Servers under a scaler that applies the advised size, drains, weights and moves."""

    def __init__(self, pool: SizedPool, spreads: bool) -> None:
        """`spreads` is how logins are routed where loadsel gives no weights."""
        self.pool, self.times, self.record = pool, pool.conditions.times, pool.blank_record()
        self._spreads = spreads and not pool.settings.counts_sessions
        self._servers = pool.first_servers()
        self._stopped = self._servers[:0]  # in the last step; they have yet to say that they were drained
        self._size, self._index = len(self._servers), 0

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """What the advisor must be told of the pool, beside the operator's own settings."""
        pool = self.pool
        queue = QUEUE if pool.conditions.reports_queue else None
        capacity = pool.conditions.capacity / pool.group
        return {pool.name: {"queue": queue, "capacity": capacity, "totals": not pool.is_seen}}

    def report(self, now: int) -> Batch:
        pool, servers = self.pool, np.concatenate([self._servers, self._stopped])
        waiting = self.record.waiting[self._index - 1] if self._index else 0
        if pool.is_seen:
            names = self._names(servers)
            state = np.select([servers["draining"], servers["ready_at"] > now], [DRAINING, BOOTING], READY)
            readings = {PLAYERS: servers["load"], STATE: state}
            has_queue = state == READY if (state == READY).any() else np.ones(len(state), bool)
        else:
            names, has_queue = [f"{pool.name} #total"], np.ones(1, bool)
            readings = {PLAYERS: self._servers["load"].sum(keepdims=True)}
            if pool.settings.counts_sessions:
                readings[REPLICAS] = np.array([len(self._servers) * pool.group])
        if pool.conditions.reports_queue:
            readings[QUEUE] = waiting * has_queue / max(has_queue.sum(), 1)
        return _batch(now, names, [pool.name] * len(names), readings)

    def follow(self, now: int, plans: Mapping[str, PoolPlan]) -> None:
        pool, index, servers = self.pool.conditions, self._index, self._servers
        plan = plans.get(self.pool.name) or PoolPlan(self.pool.name, blind=True, paused=False)
        names, weights, drains = self._names(servers), plan.weights, {drain.server for drain in plan.drains}
        if plan.desired is not None and pool.applied[index]:
            size = self.pool.bounded(plan.desired)
            self._size = max(size, self._size) if plan.is_lower_bound else size
        servers["named"] = [name in drains for name in names]
        servers["weight"] = [weights.get(name, 0) for name in names]
        self._move(dict(zip(names, servers, strict=True)), _new_moves(now, plan))
        servers = resized(servers, self._size, pool, index)
        if self._spreads and plan.admission is None:
            servers["weight"] = pool.capacity - servers["load"] * pool.staying
        self._stopped = servers[servers["draining"] & (servers["load"] < pool.empty)]
        self._stopped["load"] = 0
        self._servers, self._index = played(servers, pool, index, self.record), index + 1

    def _names(self, servers: Array) -> list[str]:
        return [f"{self.pool.name} #{number}" for number in servers["number"].tolist()]

    def _move(self, by_name: Mapping[str | None, Any], moves: list[Action]) -> None:
        pool = self.pool.conditions
        for move in moves:
            if move.server in by_name and move.destination in by_name:  # either may have crashed
                source, into = by_name[move.server], by_name[move.destination]
                players = min(pool.followed * min(move.amount, source["load"]), pool.capacity - into["load"])
                source["load"] -= players
                into["load"] += players
                self.record.moved[self._index] += players


class AdvisedWorlds:
    """The trace's own servers, under a login router and a mover that apply the advised weights and moves."""

    def __init__(self, demand: Demand, followed: float) -> None:
        self.times, self.players = demand.times, Players(demand, followed, copies=1)
        self._demand, self._index = demand, 0
        self._servers = demand.servers.copy()
        self._seats = {name: seat for seat, name in enumerate(demand.servers)}

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        return {pool: {"queue": None} for pool in self._demand.pools}

    def report(self, now: int) -> Batch:
        demand = self._demand
        for seat, server in demand.arrivals.get(now, {}).items():
            self._seats.pop(self._servers[seat])
            self._servers[seat], self._seats[server] = server, seat
        # In order of name, so that the engine's ties do not depend on the seating.
        up = np.flatnonzero(self.players.up).tolist()
        seats = sorted(up, key=lambda seat: (demand.pools[seat], self._servers[seat]))
        names, pools = ([of[seat] for seat in seats] for of in (self._servers, demand.pools))
        return _batch(
            now, names, pools, {PLAYERS: self.players.load[0, seats], CAPACITY: demand.limit[seats]}
        )

    def follow(self, now: int, plans: Mapping[str, PoolPlan]) -> None:
        # A blind pool may still list a server that has given up its seat, which gets a spare column.
        out, into, weights = np.zeros((3, 1, len(self._servers) + 1))
        for plan in plans.values():
            if plan.admission is not None:
                weights[0, [self._seats.get(name, -1) for name in plan.servers]] = plan.admission
            for move in _new_moves(now, plan):
                if move.server in self._seats and move.destination in self._seats:
                    out[0, self._seats[move.server]] += move.amount
                    into[0, self._seats[move.destination]] += move.amount
        self._index += 1
        self.players.move(out[:, :-1], into[:, :-1])
        self.players.advance(self._index, weights[:, :-1])


def _new_moves(now: int, plan: PoolPlan) -> list[Action]:
    """An id is acted on once."""
    return [move for move in plan.moves if move.issued == now]


def _batch(now: int, servers: list[str], pools: list[str], readings: dict[str, Floats]) -> Batch:
    metric, server = np.divmod(np.arange(len(readings) * len(servers)), max(len(servers), 1))
    return make_batch(
        server=as_names(servers, len(servers)).take(server),
        pool=as_names(pools, len(pools)).take(server),
        metric=as_names([*readings], len(readings)).take(metric),
        time=now,
        value=np.concatenate([*readings.values()]),
    )
