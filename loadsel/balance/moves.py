"""The fewest players to move so that each server stays under its limit."""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Mask
from loadsel.balance.plan import Action
from loadsel.balance.pool_state import PINNED, READY, PoolState
from loadsel.balance.reasons import Reason

Route = tuple[int, int]  # a source and a destination


def max_flow(
    excess: dict[int, int], room: dict[int, int], budget: int, barred: Collection[Route]
) -> Counter[Route]:
    """Players by route: a maximum flow within the budget. Sources are served in the order given.

    `excess` and `room` are left holding what remains.
    """
    sent: Counter[Route] = Counter()
    roomiest = [(-free, server) for server, free in room.items() if free]
    heapq.heapify(roomiest)
    for source in excess:
        passed_over = []
        while excess[source] and budget and roomiest:
            _, destination = entry = heapq.heappop(roomiest)
            if (source, destination) in barred:
                passed_over.append(entry)
                continue
            # Half of its room at a time, so that no destination is filled while another stays empty.
            players = min(excess[source], budget, (room[destination] + 1) // 2)
            sent[source, destination] += players
            excess[source] -= players
            room[destination] -= players
            budget -= players
            if room[destination]:
                heapq.heappush(roomiest, (-room[destination], destination))
        for entry in passed_over:
            heapq.heappush(roomiest, entry)

    # What is left can reach the remaining room only by trading places with players already sent.
    for source in excess if roomiest else ():
        while excess[source] and budget and (path := _detour(source, sent, room, barred)):
            added, undone = path[::2], path[1::2]
            destination = added[0][1]
            players = min(excess[source], budget, room[destination], *(sent[route] for route in undone))
            sent.update(dict.fromkeys(added, players))
            sent.subtract(dict.fromkeys(undone, players))
            excess[source] -= players
            room[destination] -= players
            budget -= players
    return +sent


def _detour(start: int, sent: Counter[Route], room: dict[int, int], barred: Collection[Route]) -> list[Route]:
    """An augmenting path, from its end: routes to add, alternating with routes to undo. Empty if none."""
    if not any(room.values()):
        return []
    senders = defaultdict(list)
    for source, destination in +sent:
        senders[destination].append(source)
    paths: dict[int, list[Route]] = {start: []}
    waiting, unvisited = deque([start]), list(room)
    while waiting:
        source = waiting.popleft()
        for destination in unvisited:
            if (source, destination) not in barred:
                path = [(source, destination), *paths[source]]
                if room[destination]:
                    return path
                for other in senders[destination]:
                    if other not in paths:
                        paths[other] = [(other, destination), *path]
                        waiting.append(other)
        unvisited = [destination for destination in unvisited if (source, destination) in barred]
    return []


class Moves(NamedTuple):
    players: Counter[Route]  # by the servers' positions in the pool
    unplaced: dict[int, int]  # players over a limit for whom there is no room


def plan_moves(
    now: int,
    pool: PoolState,
    names: list[str],
    expected: Floats,
    leaving: Mask,
    to_empty: Mask,
    recent: list[Action],
) -> Moves:
    """`expected` is the load that each server must be able to hold. `recent` are the earlier moves."""
    movable = np.where(pool.silent | (pool.state == PINNED), 0, np.floor(pool.load))
    over = np.minimum(np.ceil(np.fmax(expected - pool.limit, 0)), movable)
    excess = np.where(to_empty, movable, over)
    if not excess.any():
        return Moves(Counter(), {})
    takes_players = pool.is_open & (pool.state == READY) & ~leaving & ~pool.overdue
    room = np.where(takes_players, np.floor(np.fmax(pool.limit - expected, 0)), 0)

    position = {name: index for index, name in enumerate(names)}
    players: Counter[Route] = Counter()
    barred, resting = set(), np.zeros(len(names), bool)
    budget = math.ceil(pool.settings.move_budget * pool.count.load)
    for move in recent:
        source, destination = position.get(move.server or ""), position.get(move.destination or "")
        stands = now < move.expires
        budget -= move.amount * stands
        if source is None or destination is None:
            continue
        barred.add((destination, source))
        if stands:  # a move in force is reduced to what the readings say is still to be done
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
    # Players held back only by the budget or a cooldown do have room, so they are not reported as unplaced.
    max_flow(unplaced, dict(free), sum(unplaced.values()), barred)
    rest = {i: count - urgent.get(i, 0) for i, count in sources.items()}
    relief = max_flow(urgent, free, max(budget, 0), barred)
    players += relief + max_flow(rest, free, max(budget, 0) - relief.total(), barred)
    return Moves(players, {i: count for i, count in unplaced.items() if count})


def move_reason(load: float, limit: float, expected: float) -> Reason:
    if load > limit:
        return Reason("over_limit", {"load": load, "limit": limit})
    if expected > limit:
        return Reason("near_limit", {"load": load, "limit": limit, "expected": expected})
    return Reason("emptying", {"load": load})
