"""Servers that follow each other share a column, so work grows with those that run at once."""

import heapq
from collections import defaultdict
from typing import NamedTuple

from loadsel.telemetry.totals import CARRY


class Life(NamedTuple):
    pool: str
    server: str
    limit: float
    first: int  # the times of its first and last readings
    last: int


def seated(lives: list[Life], step: int) -> list[list[Life]]:
    """The servers of each seat in turn, which share a pool and a limit. Seats are in order of pool.

    A server keeps its seat until the engine takes it to have departed.
    """
    seats: list[list[Life]] = []
    taken: defaultdict[tuple[str, float], list[tuple[int, int]]] = defaultdict(list)  # until when, and which
    for life in sorted(lives, key=lambda life: (life.first, life.server)):
        alike = taken[life.pool, life.limit]
        if alike and alike[0][0] + (CARRY + 1) * step < life.first:
            _, seat = heapq.heappop(alike)
        else:
            seat = len(seats)
            seats.append([])
        seats[seat].append(life)
        heapq.heappush(alike, (life.last, seat))
    return sorted(seats)
