"""The fewest players to move so that each server stays under its limit."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Mask
from loadsel.balance.fleet import DRAINING, PINNED, READY, Pool
from loadsel.balance.plan import Action
from loadsel.balance.transport import Route, transport
from loadsel.balance.wording import counted, format_number


class Moves(NamedTuple):
    players: Counter[Route]  # by the servers' positions in the pool
    unplaced: dict[int, int]  # players over a limit for whom there is no room


def plan_moves(
    now: int, pool: Pool, names: list[str], expected: Floats, to_drain: Mask, recent: list[Action]
) -> Moves:
    """`expected` is the load that each server must be able to hold. `recent` are the earlier moves."""
    leaving = (pool.state == DRAINING) | to_drain
    movable = np.where(pool.silent | (pool.state == PINNED), 0, np.floor(pool.load))
    over = np.minimum(np.ceil(np.fmax(expected - pool.limit, 0)), movable)
    excess = np.where(leaving, movable, over)
    if not excess.any():
        return Moves(Counter(), {})
    takes_players = pool.is_open & (pool.state == READY) & ~leaving & ~pool.overdue
    room = np.where(takes_players, np.floor(np.fmax(pool.limit - expected, 0)), 0)

    position = {name: index for index, name in enumerate(names)}
    players: Counter[Route] = Counter()
    barred, resting = set(), np.zeros(len(names), bool)
    budget = math.ceil(pool.settings.move_budget * pool.count.demand)
    for move in recent:
        source, destination = position.get(move.server or ""), position.get(move.destination or "")
        stands = now < move.expires
        budget -= move.amount * stands
        if source is None or destination is None:
            continue
        barred.add((destination, source))
        if stands:  # it shrinks to what the readings say is still to be done
            resting[[source, destination]] = True
            players[source, destination] = left = int(min(move.amount, excess[source], room[destination]))
            excess[source] -= left
            over[source] -= left
            room[destination] -= left

    # Overload comes first, worst first; emptying servers gets what room and budget remain.
    order = np.lexsort((-excess, -over))
    sources = {int(i): int(excess[i]) for i in order[(excess[order] > 0) & ~resting[order]]}
    free = {int(i): int(room[i]) for i in np.flatnonzero(room)}
    unplaced = {int(i): int(over[i]) for i in order[over[order] > 0]}
    urgent = {i: count for i, count in unplaced.items() if i in sources}
    # Players who only wait for the budget, or for a rest to end, do fit somewhere.
    transport(unplaced, dict(free), sum(unplaced.values()), barred)
    rest = {i: count - urgent.get(i, 0) for i, count in sources.items()}
    relief = transport(urgent, free, max(budget, 0), barred)
    players += relief + transport(rest, free, max(budget, 0) - relief.total(), barred)
    return Moves(players, {i: count for i, count in unplaced.items() if count})


def move_reason(pool: Pool, source: int, name: str, expected: float) -> str:
    load, limit = pool.load[source], pool.limit[source]
    players, over = counted(load, "player"), f"over its limit of {format_number(limit)}"
    if load > limit:
        return f"{name} has {players}, {over}."
    if expected > limit:
        return f"{name} has {players} and may reach {format_number(expected)}, {over}."
    return f"{name} is draining, and still has {players}."
