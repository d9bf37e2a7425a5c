"""The players of persistent pools, whose logins and stays add up to a trace's load if nobody steers them."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints, Mask, carried_forward, run_starts
from loadsel.replay.recorder import Replay
from loadsel.settings import PoolSettings, Settings
from loadsel.tables import at_shortest_horizon, times_of
from loadsel.telemetry.history import STALE_STEPS


@dataclass(frozen=True)
class Demand:
    """The load that players would put on each server by their own choice.

    Servers are in order of pool. One that has ended gives its seat, a column here, to a later one.
    """

    times: Ints
    servers: list[str]  # the first in each seat
    pools: list[str]  # of each server
    limit: Floats
    staying: Floats  # the share of players who are still there a step later
    load: Floats  # by time and server; NaN while a server is down
    arrivals: dict[int, dict[int, str]] = field(default_factory=dict)  # servers, by first time and seat

    @cached_property
    def _starts(self) -> Ints:
        return run_starts(np.array(self.pools))

    @cached_property
    def _pool_number(self) -> Ints:
        return np.searchsorted(self._starts, np.arange(len(self.pools)), side="right") - 1

    def over_pool(self, values: Floats, reduce: np.ufunc = np.add) -> Floats:
        """For each server, the sum of the values of its pool."""
        return np.asarray(reduce.reduceat(values, self._starts, axis=-1)[..., self._pool_number])

    def shares(self, values: Floats) -> Floats:
        return ratio(values, self.over_pool(values))


def ratio(part: Floats, whole: Floats) -> Floats:
    return np.asarray(part / np.where(whole > 0, whole, np.inf))


def demand_of(result: Replay, settings: Settings) -> Demand | None:
    """The recorded load of the worlds whose logins or players may be steered, if there are any."""
    rows = at_shortest_horizon(result.forecasts)
    origins = times_of(rows, "origin")
    lives = pa.table({"server": rows["server"], "pool": rows["pool"], "time": origins})
    lives = lives.group_by("server", use_threads=False).aggregate(
        [("pool", "last"), ("time", "min"), ("time", "max")]
    )
    members = [
        Life(pool, server, result.limits[server], first, last)
        for server, pool, first, last in zip(*lives.to_pydict().values(), strict=True)
        if server in result.limits and _is_steered(settings.pool(pool))
    ]
    if not members:
        return None
    seats = seated(members, settings.step)
    members = [life for seat in seats for life in seat]
    seat_of = np.repeat(np.arange(len(seats)), list(map(len, seats)))
    start = min(life.first for life in members)
    times = np.arange(start, max(life.last for life in members) + 1, settings.step)
    member = np.asarray(
        pc.index_in(rows["server"], pa.array([life.server for life in members])).fill_null(-1)
    )
    load, held = np.full((len(times), len(seats)), np.nan), member >= 0
    load[(origins[held] - start) // settings.step, seat_of[member[held]]] = np.asarray(rows["load"])[held]

    pools, servers, limits, *_ = zip(*(seat[0] for seat in seats), strict=True)
    staying = np.exp([-settings.step / settings.pool(pool).session for pool in pools])
    demand = Demand(times, list(servers), list(pools), np.array(limits), staying, load)
    pool_heard = demand.over_pool(~np.isnan(load), np.logical_or)
    for life, seat in zip(members, seat_of.tolist(), strict=True):
        span = slice((life.first - start) // settings.step, (life.last - start) // settings.step + 1)
        _bridge_gaps(load[span, seat], pool_heard[span, seat])
        demand.arrivals.setdefault(life.first, {})[seat] = life.server
    return demand


def _is_steered(pool: PoolSettings) -> bool:
    return not pool.is_sized and (pool.steers_logins or pool.moves)


def _bridge_gaps(load: Floats, pool_heard: Mask) -> None:
    """A short gap, or one in a whole pool, was a fault in the recording. The players were still there."""
    if not (known := ~np.isnan(load)).all():
        steps, ticks = np.arange(len(load)), np.where(known, np.cumsum(pool_heard), np.nan)
        missed = carried_forward(ticks[::-1])[::-1] - carried_forward(ticks) - 1
        load[:] = np.where(missed <= STALE_STEPS, np.interp(steps, steps[known], load[known]), np.nan)


class Players:
    """Several copies of one fleet, each run by its own policy. Arrays are by copy and server.

    Players who chose their server stay as long as the trace says. Those who were sent elsewhere stay as
    long as they would have at home, so every copy always holds the trace's total.
    """

    def __init__(self, demand: Demand, followed: float, copies: int) -> None:
        self.demand, self.followed = demand, followed
        self._wanted = np.nan_to_num(demand.load[0])
        self._natives = np.tile(self._wanted, (copies, 1))
        self._guests = np.zeros_like(self._natives)
        self.up: Mask = ~np.isnan(demand.load[0])
        self.overload, self.moved = np.zeros((2, copies))  # in player-steps, and players

    @property
    def load(self) -> Floats:
        return np.asarray(self._natives + self._guests)

    def move(self, out: Floats, into: Floats) -> None:
        kept = 1 - ratio(self.followed * out, self.load)
        self._natives, self._guests = self._natives * kept, self._guests * kept + self.followed * into
        self.moved += self.followed * out.sum(axis=1)

    def advance(self, index: int, weights: Floats) -> None:
        """Play one step. Where a pool's weights are all zero, everyone picks their own server."""
        demand, before = self.demand, self._wanted
        self.up, self._wanted = ~np.isnan(demand.load[index]), np.nan_to_num(demand.load[index])
        stay = np.minimum(demand.staying, ratio(self._wanted, before))
        logins = self._wanted - stay * before
        guests = demand.shares(self._guests) * demand.over_pool(np.maximum(before - self._natives, 0) * stay)
        weights = demand.shares(weights * self.up)
        steered = self.followed * (demand.over_pool(weights) > 0)
        evicted = demand.over_pool(guests * ~self.up) * demand.shares(demand.limit * self.up)
        self._natives = self._natives * stay + (1 - steered) * logins
        self._guests = guests * self.up + evicted + steered * demand.over_pool(logins) * weights
        self.overload += np.maximum(self.load - demand.limit, 0).sum(axis=1)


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
        if alike and alike[0][0] + (STALE_STEPS + 1) * step < life.first:
            _, seat = heapq.heappop(alike)
        else:
            seat = len(seats)
            seats.append([])
        seats[seat].append(life)
        heapq.heappush(alike, (life.last, seat))
    return sorted(seats)
