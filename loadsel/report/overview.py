"""A snapshot's pools, servers and advice, each with the most pressing first."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats
from loadsel.balance.plan import Action, Breach, Note, PoolPlan
from loadsel.forecast.stream import by_slot
from loadsel.snapshot import Snapshot

# The notes that no action answers, gravest first.
NEEDS_A_PERSON = ("blind", "load_drop", "no_room", "at_max", "fits_nowhere")
ACTION_ORDER = ("scale", "drain", "move")


class ServerRow(NamedTuple):
    """An unknown number is NaN."""

    name: str
    pool: str
    slot: int
    load: float
    limit: float
    median: float  # at the longest horizon
    upper: float  # the highest at any horizon
    logins: float
    warnings: list[Breach]
    is_silent: bool


class PoolRow(NamedTuple):
    name: str
    slot: int
    load: float
    capacity: float  # of all its servers
    median: float
    plan: PoolPlan

    @property
    def problems(self) -> list[Note]:
        return [note for note in self.plan.notes if note.code in NEEDS_A_PERSON]


class Overview:
    def __init__(self, snapshot: Snapshot, horizon: int, find: str = "") -> None:
        """`find` keeps the pools and servers with that in their names, and the servers of those pools."""
        self._snapshot, self._find = snapshot, find.casefold()
        self._horizon = horizon
        plans = snapshot.plans
        self._warnings: dict[str, list[Breach]] = defaultdict(list)
        for plan in plans:
            for breach in plan.warnings:
                self._warnings[breach.server].append(breach)
        self._silent = {note.server for plan in plans for note in plan.notes if note.code == "silent"}

    @property
    def breached(self) -> int:
        return sum(not breaches[0].within for breaches in self._warnings.values())

    @property
    def warned(self) -> int:
        return len(self._warnings) - self.breached

    @property
    def silent(self) -> int:
        return len(self._silent)

    @property
    def has_problems(self) -> bool:
        return any(note.code in NEEDS_A_PERSON for plan in self._snapshot.plans for note in plan.notes)

    @property
    def is_set_up(self) -> bool:
        """Whether any pool has what advice needs."""
        pool = self._snapshot.settings.pool
        return any(plan.capacity or plan.desired or pool(plan.pool).limits for plan in self._snapshot.plans)

    def actions(self) -> list[Action]:
        now = self._snapshot.time
        actions = (action for plan in self._snapshot.plans for action in plan.actions)
        return sorted(
            (action for action in actions if self._is_found(action.pool, action.server, action.destination)),
            key=lambda a: (not self.relieves(a), max(a.deadline, now), ACTION_ORDER.index(a.kind), -a.amount),
        )

    def relieves(self, action: Action) -> bool:
        """Whether it spares players an overload. The others only save servers, and can wait."""
        if action.kind == "scale":
            return action.amount > (self._snapshot.plan_of[action.pool].current or 0)
        return action.kind == "move" and action.server in self._warnings

    def problems(self) -> list[tuple[str, Note]]:
        """With the pool of each."""
        notes = ((plan.pool, note) for plan in self._snapshot.plans for note in plan.notes)
        return sorted(
            ((pool, n) for pool, n in notes if n.code in NEEDS_A_PERSON and self._is_found(pool, n.server)),
            key=lambda problem: NEEDS_A_PERSON.index(problem[1].code),
        )

    def pools(self) -> list[PoolRow]:
        snapshot, forecast = self._snapshot, self._snapshot.pool_forecast
        loads, medians, _ = by_slot(forecast, len(snapshot.pool_of))
        members = snapshot.pool_of[snapshot.servers]
        # The latest readings are newer than the last closed step.
        loads[members] = np.bincount(members, np.nan_to_num(snapshot.load))[members]
        ahead, rows = medians[:, np.searchsorted(forecast.horizons, self._horizon)], []
        for slot in np.flatnonzero(snapshot.pool_of == np.arange(len(snapshot.pool_of))).tolist():
            name = snapshot.names[slot]
            plan = snapshot.plan_of.get(name)
            if (plan or not math.isnan(loads[slot])) and self._is_found(name):
                plan = plan or PoolPlan(name, blind=False, paused=False)
                rows.append(
                    PoolRow(name, slot, float(loads[slot]), _capacity(plan), float(ahead[slot]), plan)
                )
        return sorted(rows, key=lambda row: (not row.problems, not row.plan.warnings, -np.fmax(row.load, 0)))

    def servers(self, most: int) -> tuple[list[ServerRow], int]:
        """The riskiest, and the count of all: by time to a breach, silence, nearness to a limit, and load."""
        snapshot, slots, plans = self._snapshot, self._snapshot.servers, self._snapshot.plans
        names = [snapshot.names[slot] for slot in slots.tolist()]

        def each(known: dict[str, float]) -> Floats:
            return np.array([known.get(name, np.nan) for name in names])

        limit = each(
            {n: v for plan in plans for n, v in zip(plan.servers, plan.limits.tolist(), strict=True)}
        )
        logins = each({name: share for plan in plans for name, share in plan.weights.items()})
        within = each({name: breaches[0].within for name, breaches in self._warnings.items()})
        _, medians, uppers = by_slot(snapshot.server_forecast, len(snapshot.pool_of))
        median, upper = medians[slots, -1], uppers[slots].max(axis=1)
        nearness = np.fmax(snapshot.load, upper) / np.where(limit > 0, limit, np.nan)
        is_heard = np.array([name not in self._silent for name in names], bool)
        order = np.lexsort((-snapshot.load, -nearness, is_heard, within)).tolist()
        if self._find:
            order = [at for at in order if self._is_found(names[at], snapshot.pool_name(slots[at]))]
        figures = np.column_stack([snapshot.load, limit, median, upper, logins])
        return [self._server_row(int(slots[at]), figures[at].tolist()) for at in order[:most]], len(order)

    def _server_row(self, slot: int, figures: list[float]) -> ServerRow:
        name, pool = self._snapshot.names[slot], self._snapshot.pool_name(slot)
        return ServerRow._make(
            [name, pool, slot, *figures, self._warnings.get(name, []), name in self._silent]
        )

    def _is_found(self, *names: str | None) -> bool:
        return not self._find or any(self._find in name.casefold() for name in names if name)


def _capacity(plan: PoolPlan) -> float:
    if plan.servers:
        return float(plan.limits.sum())
    return plan.current * plan.capacity if plan.current and plan.capacity else math.nan
