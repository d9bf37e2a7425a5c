"""How well each policy spreads the players over the servers that the trace had."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from loadsel.advisor import Advisor
from loadsel.arrays import Floats, Mask
from loadsel.balance.plan import PoolPlan
from loadsel.settings import Settings
from loadsel.simulation.players import Demand, Players, ratio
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
    advisor = _SimulatedAdvice(demand, settings)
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


class _SimulatedAdvice:
    """A new advisor that sees only simulated load, since the trace's other signals would no longer fit.

    With no signals to choose from it is never refitted, which would take most of the time.
    """

    def __init__(self, demand: Demand, settings: Settings) -> None:
        self._demand = demand
        self._servers = demand.servers.copy()
        self._seats = {name: seat for seat, name in enumerate(demand.servers)}
        fixed: dict[str, Any] = {"load": "players", "queue": None, "limit": (), "drains": False}
        pools = {name: own | fixed for name, own in settings.given().get("pools", {}).items()}
        self._advisor = Advisor(settings, **fixed, pools=pools)

    def advise(self, now: int, load: Floats, up: Mask) -> tuple[Floats, Floats, Floats]:
        advisor, demand = self._advisor, self._demand
        for seat, server in demand.arrivals.get(now, {}).items():
            self._seats.pop(self._servers[seat])
            self._servers[seat], self._seats[server] = server, seat
        # In order of name, so that the engine's ties do not depend on the seating.
        seats = sorted(np.flatnonzero(up).tolist(), key=lambda at: (demand.pools[at], self._servers[at]))
        servers, pools = (
            as_names([of[at] for at in seats], len(seats)) for of in (self._servers, demand.pools)
        )
        for metric, values in (("players", load), (CAPACITY, demand.limit)):
            advisor.ingest(
                make_batch(server=servers, pool=pools, metric=metric, time=now, value=values[seats])
            )
        *_, step = advisor.steps(now // advisor.settings.step)
        return self._as_arrays(now, step.plans)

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


# Logins go to the least loaded servers, in the shares that would level them after so many steps' logins,
# or after filling such a share of the pool's room.
ROUTINGS = [(steps, 0) for steps in (0.5, 1, 1.5, 2, 4)] + [(0, share) for share in (0.25, 0.5, 0.75, 1)]
# A server above the first share of its limit sheds players down to the second.
THRESHOLDS = (
    (np.inf, 1),
    (1.1, 1),
    (1, 1),
    (1, 0.9),
    (1, 0.8),
    (0.9, 0.9),
    (0.9, 0.8),
    (0.8, 0.8),
    (0.8, 0.7),
)
TUNINGS = [(*routing, *threshold) for routing, threshold in product(ROUTINGS, THRESHOLDS)]


def react(demand: Demand, load: Floats, up: Mask, staying: Floats) -> tuple[Floats, Floats, Floats]:
    """The players to move out and in, and the weights of logins, by tuning and server."""
    steps, share, trigger, target = np.array(TUNINGS).T[..., None]
    excess = np.where(load > trigger * demand.limit, load - target * demand.limit, 0)
    room = np.maximum(target * demand.limit - load, 0) * up
    moved = np.minimum(demand.over_pool(excess), demand.over_pool(room))
    free = demand.over_pool(np.maximum(demand.limit - load * staying, 0) * up)
    logins = np.maximum(steps * (1 - staying) * demand.over_pool(load) + share * free, 1)
    return (
        moved * demand.shares(excess),
        moved * demand.shares(room),
        _level(demand, load * staying, up, logins),
    )


def _level(demand: Demand, load: Floats, up: Mask, logins: Floats) -> Floats:
    """Servers above the level drop out, which lowers it, until none does."""
    takes = np.broadcast_to(up, load.shape)
    while True:
        level = ratio(logins + demand.over_pool(load * takes), demand.over_pool(demand.limit * takes))
        given = (level * demand.limit - load) * takes
        if (given >= 0).all():
            return np.asarray(given)
        takes = given > 0
