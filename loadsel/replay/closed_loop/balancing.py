"""How well each policy spreads the players over the servers that the trace had."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from loadsel.arrays import Floats, Mask
from loadsel.balance.plan import PoolPlan
from loadsel.engine import Engine
from loadsel.replay.closed_loop.players import Demand, Players
from loadsel.replay.closed_loop.reactive import TUNINGS, react
from loadsel.settings import PoolSettings, Settings
from loadsel.telemetry.batch import CAPACITY, as_names, make_batch
from loadsel.times import MINUTE


@dataclass(frozen=True)
class Balancing:
    policy: str
    overload_player_minutes: float  # players above a server's limit, times the minutes they were
    players_moved: float


def compare_balancing(
    demand: Demand, settings: Settings, followed: float, progress: Callable[[float], None] = lambda _: None
) -> list[Balancing]:
    pools = [settings.pool(name) for name in demand.pools]
    staying = np.exp([-settings.step / pool.session for pool in pools])
    ours, rivals, idle = (Players(demand, staying, followed, copies) for copies in (1, len(TUNINGS), 1))
    may_move, may_steer = np.array([(pool.moves, pool.steers_logins) for pool in pools]).T
    advisor = _Advisor(demand, settings)
    with threadpool_limits(1):
        for index in range(1, len(demand.times)):
            out, into, weights = advisor.advise(int(demand.times[index - 1]), ours.load[0], ours.up)
            ours.move(out, into)
            ours.advance(index, weights)
            out, into, weights = react(demand, rivals.load, rivals.up, staying)
            rivals.move(out * may_move, into * may_move)
            rivals.advance(index, weights * may_steer)
            idle.advance(index, np.zeros_like(idle.load))
            progress(index / len(demand.times))

    def outcome(policy: str, players: Players, allowed: Mask | bool = True) -> Balancing:
        best = np.lexsort((players.moved, np.where(allowed, players.overload.round(6), np.inf)))[0]
        return Balancing(
            policy, float(players.overload[best] * settings.step / MINUTE), float(players.moved[best])
        )

    outcomes = [outcome("loadsel", ours), outcome("No action", idle)]
    if not may_move.any():
        return [*outcomes, outcome("Least-loaded routing", rivals)]
    return [
        *outcomes,
        outcome("Least-loaded routing, moving no more players", rivals, rivals.moved <= ours.moved[0]),
        outcome("Least-loaded routing, moving any number", rivals),
    ]


class _Advisor:
    """A new engine that sees only simulated load, since the trace's other signals would no longer fit.

    With no signals to choose from it is never refitted, which would take most of the time.
    """

    def __init__(self, demand: Demand, settings: Settings) -> None:
        self._demand = demand
        self._servers = demand.servers.copy()
        self._seats = {name: seat for seat, name in enumerate(demand.servers)}
        fixed: dict[str, Any] = {"load": "players", "queue": None, "limit": (), "drains": False}
        own = {name: _values(PoolSettings, settings.pool(name)) | fixed for name in set(demand.pools)}
        pools = {name: PoolSettings.model_construct(**values) for name, values in own.items()}
        shared: dict[str, Any] = _values(Settings, settings) | fixed | {"pools": pools}
        self._engine = Engine(Settings.model_construct(**shared))

    def advise(self, now: int, load: Floats, up: Mask) -> tuple[Floats, Floats, Floats]:
        engine, demand = self._engine, self._demand
        for seat, server in demand.arrivals.get(now, {}).items():
            self._seats.pop(self._servers[seat])
            self._servers[seat], self._seats[server] = server, seat
        # In order of name, so that the engine's ties do not depend on the seating.
        seats = sorted(np.flatnonzero(up).tolist(), key=lambda at: (demand.pools[at], self._servers[at]))
        servers, pools = (
            as_names([of[at] for at in seats], len(seats)) for of in (self._servers, demand.pools)
        )
        for metric, values in (("players", load), (CAPACITY, demand.limit)):
            engine.ingest(
                make_batch(server=servers, pool=pools, metric=metric, time=now, value=values[seats])
            )
        *_, outlook = engine.advance(now // engine.settings.step)
        return self._as_arrays(now, engine.plan(now, outlook))

    def _as_arrays(self, now: int, plans: list[PoolPlan]) -> tuple[Floats, Floats, Floats]:
        """A blind pool may still list a server that has given up its seat, which gets a spare column."""
        out, into, weights = np.zeros((3, 1, len(self._servers) + 1))
        for plan in plans:
            if plan.admission is not None:
                weights[0, [self._seats.get(name, -1) for name in plan.servers]] = plan.admission
            for move in plan.moves:
                is_new = move.issued == now  # an id is acted on once
                if is_new and move.server in self._seats and move.destination in self._seats:
                    out[0, self._seats[move.server]] += move.amount
                    into[0, self._seats[move.destination]] += move.amount
        return out[:, :-1], into[:, :-1], weights[:, :-1]


def _values(kind: type[PoolSettings], settings: PoolSettings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in kind.model_fields}
