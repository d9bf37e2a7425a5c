"""What is known of each pool at the moment of planning."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.settings import PoolSettings
from loadsel.telemetry.batch import CAPACITY, STATE, STATES
from loadsel.telemetry.demand import STALE_STEPS
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import LOAD, QUEUE
from loadsel.telemetry.outliers import plausible_capacities
from loadsel.telemetry.series_index import NEVER
from loadsel.times import DAY, SECOND

SILENT_AFTER = 2.5  # report intervals: two missed, and some slack
OVERDUE_AFTER = 1.5  # one missed
MIN_INTERVAL = 10 * SECOND  # so that a fast reporter's hiccup is not silence
MAX_BLIND_WAIT = DAY  # for the silent part of a blind pool, while the rest of it reports
READY, BOOTING, DRAINING, PINNED = map(STATES.index, ("ready", "booting", "draining", "pinned"))

# What a session pool may report of itself, beside its load.
REPLICAS, RESERVED = "replicas", "reserved_replicas"


class Count(NamedTuple):
    """A pool as a whole."""

    demand: float
    servers: int | None  # booting ones included, draining ones not; None if unknown
    reserved: int = 0


@dataclass(frozen=True)
class PoolState:
    """The arrays cover the servers that have not departed."""

    name: str
    settings: PoolSettings
    count: Count
    blind: bool
    slots: Ints
    load: Floats  # the latest reading, queue included
    capacities: Floats  # as reported or set; NaN where unknown
    limit: Floats  # the load that each can carry, allowing for learned head counts
    state: Ints
    silent: Mask
    overdue: Mask  # it may have ended
    newcomer: Mask  # first seen after a silent one was last heard
    open_since: Ints  # when each last became able to take players

    @classmethod
    def unheard(cls, name: str, settings: PoolSettings) -> Self:
        """One that has sent no load."""
        ints, floats, mask = (np.empty(0, kind) for kind in (np.int64, float, bool))
        arrays = ints, floats, floats, floats, ints, mask, mask, mask, ints
        return cls(name, settings, Count(0, None), False, *arrays)

    @property
    def has_servers(self) -> bool:
        """Whether its series are servers that get advice of their own."""
        return self.settings.advises_servers and len(self.slots) > 0

    @property
    def running(self) -> int:
        """The servers known to run side by side, so that none counts again through its replacement."""
        if not self.has_servers:
            return self.count.servers or 0
        staying = self.state != DRAINING
        return int(max((staying & ~self.silent).sum(), (staying & ~self.newcomer).sum()))

    @property
    def pinned(self) -> int:
        return int((self.state == PINNED).sum()) if self.has_servers else 0

    @cached_property
    def is_open(self) -> Mask:
        """The servers that can take players, if they have room."""
        return np.asarray(~self.silent & ((self.state == READY) | (self.state == PINNED)) & (self.limit > 0))

    @cached_property
    def capacity(self) -> float | None:
        """The load that a typical server can carry."""
        if self.settings.counts_sessions:
            return 1
        known = self.limit[self.limit > 0] if self.has_servers else self.limit[:0]
        return float(known.mean()) if len(known) else self.settings.capacity


class PoolStates:
    """Reads the store's latest readings as pools."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._blind_since: dict[str, int] = {}
        self._closed_at: Ints = np.empty(0, np.int64)  # when each slot was last seen unable to take players

    def pools(self, now: int, learned_capacity: Floats, pins: Collection[str]) -> Iterator[PoolState]:
        """Each pool that has reported, in order of name. `learned_capacity` are learned limits, by slot."""
        index, latest = self._history.index, self._history.latest
        state = self._states(pins)
        heard = np.maximum(latest.time[LOAD], np.where(state == BOOTING, latest.time[STATE], NEVER))
        step = self._history.settings.step
        interval = np.maximum(np.where(latest.interval > 0, latest.interval, step), min(step, MIN_INTERVAL))
        due = heard + SILENT_AFTER * interval
        demand = np.fmax(latest.value[LOAD], 0) + np.fmax(latest.value[QUEUE], 0)
        silent = now > due
        # A draining server that falls silent has ended, as it was meant to.
        present = index.is_server & (heard != NEVER) & ~(silent & (state == DRAINING))
        self._closed_at = np.minimum(grown(self._closed_at, len(index), NEVER), now)
        self._closed_at[(heard != NEVER) & (silent | (state == BOOTING))] = now

        was_blind, self._blind_since = self._blind_since, {}
        for name, slot in sorted(index.pools.items()):
            settings = self._history.settings.pool(name)
            slots = np.flatnonzero(present & (index.pool_of == slot))
            if len(slots):
                slots = slots[self._not_departed(now, due[slots], was_blind.get(name))]
            if heard[slot] != NEVER and (not len(slots) or settings.counts_sessions):
                count, blind = self._own_count(slot, demand[slot]), bool(silent[slot])
            elif len(slots):
                count, blind = _counted(settings, demand[slots], silent[slots], state[slots])
            else:
                continue
            if blind:
                self._blind_since[name] = min(was_blind.get(name, now), now)
            capacities = plausible_capacities(latest.value[CAPACITY][slots], settings.capacity or np.nan)
            yield PoolState(
                name=name,
                settings=settings,
                count=count,
                blind=blind,
                slots=slots,
                load=demand[slots],
                capacities=capacities,
                limit=_limits(
                    capacities, np.fmin(learned_capacity[slots], settings.limits.get(settings.load, np.nan))
                ),
                state=state[slots],
                silent=silent[slots],
                overdue=now > heard[slots] + OVERDUE_AFTER * interval[slots],
                newcomer=index.first_seen[slots] > heard[slots].min(where=silent[slots], initial=now),
                open_since=self._open_since(slots),
            )

    def clear(self, slots: Ints) -> None:
        self._closed_at[slots[slots < len(self._closed_at)]] = NEVER

    def state(self) -> State:
        return {"blind_since": list(self._blind_since.items())}

    def restore(self, state: State) -> None:
        self._blind_since = dict(state["blind_since"])

    def _states(self, pins: Collection[str]) -> Ints:
        latest, index = self._history.latest, self._history.index
        state = np.fmax(latest.value[STATE], READY).astype(int)
        # A server that only says when it is booting must not count as booting for ever.
        for slot in np.flatnonzero(state == BOOTING).tolist():
            boot = self._history.settings.pool(index.names[index.pool_of[slot]]).boot
            if latest.time[LOAD][slot] > latest.time[STATE][slot] + boot:
                state[slot] = READY
        pinned = np.array([index.servers[name] for name in pins if name in index.servers], int)
        state[pinned[state[pinned] == READY]] = PINNED
        return np.asarray(state)

    def _not_departed(self, now: int, due: Floats, blind_since: int | None) -> Mask:
        """The clock of departures stops while a pool is out of sight."""
        clock = now if blind_since is None or now - blind_since > MAX_BLIND_WAIT else blind_since
        return np.asarray(min(clock, due.max()) - due <= STALE_STEPS * self._history.settings.step)

    def _own_count(self, slot: int, demand: float) -> Count:
        replicas, reserved = (self._history.latest.value[name][slot] for name in (REPLICAS, RESERVED))
        return Count(float(demand), int(replicas) if replicas >= 0 else None, int(np.fmax(reserved, 0)))

    def _open_since(self, slots: Ints) -> Ints:
        """The servers that were there when telemetry began are of unknown age, so count as old."""
        first_seen = self._history.index.first_seen[slots]
        began = first_seen.min(initial=-NEVER) + self._history.settings.step
        return np.maximum(self._closed_at[slots], np.where(first_seen < began, NEVER, first_seen))


def _counted(settings: PoolSettings, load: Floats, silent: Mask, state: Ints) -> tuple[Count, bool]:
    """The sum of a pool's series, and whether the pool is blind."""
    if settings.series_are_matches:  # a match that stops reporting has ended
        live = silent if silent.all() else ~silent
        return Count(float((load[live] > 0).sum()), None), bool(silent.all())
    servers = None if settings.totals else int((state != DRAINING).sum())
    total = float(load.sum())
    return Count(total, servers), bool(silent.all() or 2 * load[silent].sum() > total)


def _limits(capacities: Floats, learned: Floats) -> Floats:
    """The lower of capacity and learned head count. A server with neither is taken to be like the others."""
    limit = np.fmin(capacities, learned)
    unknown = np.isnan(limit)
    if unknown.any() and (limit > 0).any():
        limit[unknown] = np.median(limit[limit > 0])
    return np.asarray(limit)
