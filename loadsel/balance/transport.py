"""Sends as many players as can be sent from servers with too many to servers with room."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Collection

Route = tuple[int, int]  # a source and a destination


def transport(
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
