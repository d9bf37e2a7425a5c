"""A snapshot's pools and servers as rows of figures, with the most pressing first."""

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.balance.plan import Breach, PoolPlan
from loadsel.forecast.stream import Forecast, by_slot
from loadsel.settings import PoolSettings
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import STATES
from loadsel.telemetry.series_index import NEVER


class ServerRow(NamedTuple):
    """An unknown number is NaN."""

    name: str
    pool: str
    slot: int
    state: str  # one of `STATES`, or else silent, gone, or counted (in a session pool)
    last_heard: int | None
    load: float
    limit: float
    median: float  # at the page's horizon
    upper: float  # the highest until then
    logins: float
    is_packed: bool
    warnings: list[Breach]


class PoolRow(NamedTuple):
    name: str
    slot: int | None  # None for a pool that has only a floor
    last_heard: int | None
    load: float  # as reported
    seats: float
    median: float
    plan: PoolPlan
    settings: PoolSettings

    @property
    def is_unseen(self) -> bool:
        return self.plan.blind and self.plan.load is None

    @property
    def is_partial(self) -> bool:
        """Whether its demand is taken to be more than it reports."""
        return (self.plan.demand or 0) > self.load


class Fleet:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.horizon = snapshot, int(snapshot.recent.horizons[-1])
        self._is_pool = snapshot.pool_of == np.arange(len(snapshot.pool_of))
        self._warnings: dict[str, list[Breach]] = defaultdict(list)
        for breach in (breach for plan in snapshot.plans for breach in plan.warnings):
            self._warnings[breach.server].append(breach)

    @cached_property
    def pools(self) -> dict[str, PoolRow]:
        """The busiest first."""
        snapshot, rows = self.snapshot, []
        slots = {snapshot.names[slot]: slot for slot in np.flatnonzero(self._is_pool).tolist()}
        medians, _ = self._ahead(snapshot.pool_forecast)
        for plan in snapshot.plans:
            slot, settings = slots.get(plan.pool), snapshot.settings.pool(plan.pool)
            heard = None if slot is None else self._last_heard(np.flatnonzero(snapshot.pool_of == slot))
            load = math.nan if plan.load is None else plan.load
            median = math.nan if slot is None or plan.load is None else float(medians[slot])
            rows.append(PoolRow(plan.pool, slot, heard, load, _seats(plan), median, plan, settings))
        return {row.name: row for row in sorted(rows, key=lambda row: -np.fmax(row.load, 0))}

    @cached_property
    def slots(self) -> dict[str, int]:
        """Of the servers, by name. Those that left lately are among them."""
        slots = np.flatnonzero((self.snapshot.pool_of >= 0) & ~self._is_pool).tolist()
        return {self.snapshot.names[slot]: slot for slot in slots}

    @property
    def silent(self) -> int:
        return int(np.isnan(self.snapshot.load).sum())

    def by_risk(self, pool: PoolRow | None = None) -> list[str]:
        """The servers, by time to a breach, silence, nearness to a limit, and load."""
        snapshot, slots = self.snapshot, self.snapshot.servers
        slots = slots[snapshot.pool_of[slots] == pool.slot] if pool else slots
        load, limit, _, upper, _ = self._figures[slots].T
        within = self._by_slot({name: breaches[0].within for name, breaches in self._warnings.items()})
        packed = [row.slot for row in self.pools.values() if row.plan.packed and row.slot is not None]
        is_packed = np.isin(snapshot.pool_of[slots], packed)  # so full on purpose
        nearness = np.where(is_packed, load, upper) / np.where(limit > 0, limit, np.nan)
        order = np.lexsort((-load, -nearness, is_packed, ~np.isnan(load), within[slots]))
        return [snapshot.names[slot] for slot in slots[order].tolist()]

    def server(self, name: str) -> ServerRow:
        snapshot, slot = self.snapshot, self.slots[name]
        pool, (load, *figures) = snapshot.pool_name(slot), self._figures[slot].tolist()
        states = snapshot.states[snapshot.servers == slot]
        state = "gone" if not len(states) else "silent" if math.isnan(load) else STATES[states[0]]
        if state == "gone" and snapshot.settings.pool(pool).counts_sessions:
            state = "counted"  # only the pool's total is followed, so this server's own state is not known
        is_packed = pool in self.pools and self.pools[pool].plan.packed
        rest = is_packed, self._warnings.get(name, [])
        return ServerRow._make([name, pool, slot, state, self._last_heard(slot), load, *figures, *rest])

    def search(self, text: str) -> tuple[list[PoolRow], list[str]]:
        """The pools and servers with this in their names. The closest come first: the shortest."""
        wanted = text.casefold()

        def matching(names: list[str]) -> list[str]:
            found = (name for name in names if wanted in name.casefold())
            return sorted(found, key=lambda name: (name != text, len(name), name))

        present = [self.snapshot.names[slot] for slot in self.snapshot.servers.tolist()]
        return [self.pools[name] for name in matching([*self.pools])], matching(present)

    @cached_property
    def _figures(self) -> Floats:
        """By slot, the numbers of a `ServerRow`."""
        snapshot, load = self.snapshot, np.full(len(self._is_pool), np.nan)
        load[snapshot.servers] = snapshot.load
        limits = {n: v for plan in snapshot.plans for n, v in zip(plan.servers, plan.limits, strict=True)}
        logins = {name: share for plan in snapshot.plans for name, share in plan.weights.items()}
        median, upper = np.where(np.isnan(load), np.nan, self._ahead(snapshot.server_forecast))
        # The latest reading is newer than the forecast, and may have passed it.
        upper = np.fmax(upper, load)
        return np.column_stack([load, self._by_slot(limits), median, upper, self._by_slot(logins)])

    def _ahead(self, forecast: Forecast) -> tuple[Floats, Floats]:
        _, medians, uppers = by_slot(forecast, len(self._is_pool))
        at = int(np.searchsorted(forecast.horizons, self.horizon))
        return medians[:, at], uppers[:, : at + 1].max(axis=1)

    def _by_slot(self, known: dict[str, float]) -> Floats:
        values = np.full(len(self._is_pool), np.nan)
        values[[self.slots[name] for name in known]] = [*known.values()]
        return values

    def _last_heard(self, slots: Ints | int) -> int | None:
        heard = int(self.snapshot.last_heard[slots].max())
        return None if heard == NEVER else heard


def _seats(plan: PoolPlan) -> float:
    """Of the servers that the pool's size counts."""
    if plan.current is None or not plan.capacity:
        return math.nan
    return plan.current * plan.capacity
