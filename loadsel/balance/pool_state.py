"""What is known of each pool at the moment of planning."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, carried_forward, grown
from loadsel.settings import PoolSettings
from loadsel.telemetry.baseline import Baseline
from loadsel.telemetry.batch import STATE, STATES
from loadsel.telemetry.demand import Cause, Estimate, occupancy, without_handovers
from loadsel.telemetry.history import STALE_STEPS, History
from loadsel.telemetry.metric_names import LOAD, QUEUE
from loadsel.telemetry.series_index import NEVER
from loadsel.times import SECOND

SILENT_AFTER = 2.5  # report intervals: two missed, and some slack
OVERDUE_AFTER = 1.5  # one missed
DUE_AFTER = 0.99  # report intervals behind the pool's newest report, from which a server's own is due
MIN_INTERVAL = 10 * SECOND  # so that a short pause of a frequent sender does not count as silence
READY, BOOTING, DRAINING, PINNED = map(STATES.index, ("ready", "booting", "draining", "pinned"))

# What a session pool may report of itself, beside its load.
REPLICAS, RESERVED = "replicas", "reserved_replicas"


class Count(NamedTuple):
    """A pool as a whole."""

    load: float  # including the estimated load of silent servers
    servers: int | None  # booting ones included, draining ones not; None if unknown
    reserved: int = 0


_no_ints: Callable[[], Any] = partial(np.empty, 0, int)
_no_floats: Callable[[], Any] = partial(np.empty, 0, float)
_no_mask: Callable[[], Any] = partial(np.empty, 0, bool)


@dataclass(frozen=True)
class PoolState:
    """One pool, now. The arrays cover the servers that have not departed."""

    name: str
    settings: PoolSettings
    count: Count = field(default=Count(0, None))
    estimate: Estimate = field(default=Estimate(Cause.MEASURED, 0, 0))
    reported: float | None = None  # the load of the servers that are not silent
    expected: float = math.nan  # its load, as the last hour and its usual day suggest
    blind: bool = False
    # How many servers were up before a silence began, or in a new pool before advice could have added any.
    incumbents: int = 0
    interval: float = MIN_INTERVAL  # between a typical server's reports
    slots: Ints = field(default_factory=_no_ints)
    load: Floats = field(default_factory=_no_floats)  # the latest reading, queue included
    capacities: Floats = field(default_factory=_no_floats)  # as reported or set; NaN where unknown
    own_limit: Floats = field(default_factory=_no_floats)  # the lower of that and a learned capacity
    state: Ints = field(default_factory=_no_ints)
    silent: Mask = field(default_factory=_no_mask)
    overdue: Mask = field(default_factory=_no_mask)  # it has missed a report, so may have stopped
    open_since: Ints = field(default_factory=_no_ints)  # when each last became able to take players

    @property
    def has_servers(self) -> bool:
        """Whether its series are servers that get advice of their own."""
        return self.settings.advises_servers and len(self.slots) > 0

    @property
    def heard_load(self) -> Floats:
        return np.where(self.silent, np.nan, self.load)

    @cached_property
    def limit(self) -> Floats:
        """The load that each can carry. If unknown, the higher of its load and the pool's median."""
        known = self.own_limit[self.own_limit > 0]
        if not len(known) or not (unknown := np.isnan(self.own_limit)).any():
            return self.own_limit
        return np.where(unknown, np.maximum(np.median(known), self.load), self.own_limit)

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
        known = self.own_limit[self.own_limit > 0] if self.has_servers else self.limit[:0]
        return float(known.mean()) if len(known) else self.settings.capacity


class _Heard(NamedTuple):
    """When each slot was heard from, by loadsel's clock and not the sender's."""

    first: Ints
    last: Ints
    silent: Mask
    overdue: Mask
    interval: Floats


class PoolStates:
    """Builds each pool's state from the latest readings."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._closed_at: Ints = np.empty(0, np.int64)  # when each slot was last seen unable to take players
        self._baselines: dict[int, Baseline] = {}  # by pool

    def pools(self, now: int, step: int, learned: Floats, pins: Collection[str]) -> Iterator[PoolState]:
        """Each pool that has reported, by name. `step` is the open one, and `learned` has limits by slot."""
        index, latest = self._history.index, self._history.latest
        state = self._states(pins)
        heard = self._heard(now, state)
        load = np.fmax(latest.value[LOAD], 0) + np.fmax(latest.value[QUEUE], 0)
        # A server that falls silent while it drains or boots has been stopped, and took no players with it.
        has_ended = heard.silent & ((state == DRAINING) | (state == BOOTING))
        present = index.is_server & (heard.last > NEVER) & ~has_ended
        self._closed_at = np.minimum(grown(self._closed_at, len(index), NEVER), now)
        self._closed_at[(heard.last > NEVER) & (heard.silent | (state == BOOTING))] = now
        for name, slot in sorted(index.pools.items()):
            settings, slots = (
                self._history.settings.pool(name),
                np.flatnonzero(present & (index.pool_of == slot)),
            )
            if slot not in self._baselines:
                self._baselines[slot] = Baseline(self._history, slot, step)
            if heard.last[slot] > NEVER and (not len(slots) or settings.counts_sessions):
                yield self._as_a_whole(name, slot, float(load[slot]), bool(heard.silent[slot]))
            elif len(slots):
                pool = self._from_servers(now, name, slots, load, state, heard)
                limit = np.fmin(learned[pool.slots], settings.limits.get(settings.load, np.nan))
                yield replace(pool, own_limit=np.fmin(pool.capacities, limit))

    def look_again(self) -> None:
        """Drop the cached baselines, as a step has closed or history has changed."""
        self._baselines = {}

    def clear(self, slots: Ints) -> None:
        self._closed_at[slots[slots < len(self._closed_at)]] = NEVER

    def _heard(self, now: int, state: Ints) -> _Heard:
        latest, step = self._history.latest, self._history.settings.step
        last = np.maximum(latest.time[LOAD], np.where(state == BOOTING, latest.time[STATE], NEVER))
        last = np.where(last == NEVER, NEVER, last + latest.delay)
        usual = np.maximum(np.where(latest.interval > 0, latest.interval, step), min(step, MIN_INTERVAL))
        waited, first = (now - last) / usual, self._history.index.first_seen + latest.delay
        return _Heard(first, last, waited > SILENT_AFTER, waited > OVERDUE_AFTER, usual)

    def _own_count(self, slots: Ints, load: float) -> Count:
        """The count that a pool reports itself, in series that each give the replicas of a whole Fleet."""
        replicas, reserved = (self._history.latest.value[metric][slots] for metric in (REPLICAS, RESERVED))
        servers = int(replicas.sum()) if len(slots) and (replicas >= 0).all() else None
        return Count(load, servers, int(np.fmax(reserved, 0).sum()))

    def _as_a_whole(self, name: str, slot: int, load: float, silent: bool) -> PoolState:
        count = self._own_count(np.array([slot]), load)
        estimate = self._baselines[slot].estimate(load, np.nan, np.empty(0), np.empty(0), is_whole=True)
        settings = self._history.settings.pool(name)
        return PoolState(name, settings, count, estimate, None if silent else load, blind=silent)

    def _from_servers(
        self, now: int, name: str, slots: Ints, load: Floats, state: Ints, heard: _Heard
    ) -> PoolState:
        history, pool = self._history, self._history.index.pools[name]
        settings, baseline, live = (
            history.settings.pool(name),
            self._baselines[pool],
            slots[~heard.silent[slots]],
        )
        # A name that first appears after another's last report may be its replacement, with the same players.
        ended = heard.last[live] < heard.first[live].max(initial=NEVER)
        is_new = heard.first[live] > heard.last[live].min(where=ended, initial=now)
        own = np.sign(load[live]) if settings.series_are_matches else load[live]
        # A server whose report is due may have stopped, and the others may already be counting its players.
        behind = heard.last[live].max(initial=NEVER) - heard.last[live]
        on_time = own.sum(where=behind < DUE_AFTER * heard.interval[live])
        reported = float(without_handovers(own, ended, is_new))
        reported = float(np.fmin(reported, np.maximum(on_time, baseline.recent)))
        taken = float(occupancy(settings, own, history.capacities(pool, live), state[live]))
        then = carried_forward(history.demand(live[:, None], baseline.trusted + np.arange(-STALE_STEPS, 1)))
        is_whole = settings.series_are_matches and len(live) > 0
        estimate = baseline.estimate(reported, taken, own, then[:, -1], is_whole)

        # Silent servers stay in the pool while they account for missing load. Otherwise they are dropped.
        step, is_awaited = history.settings.step, estimate.cause == Cause.SILENCE or not len(live)
        if is_awaited:
            since = min(baseline.trusted * step, heard.last[slots].max()) - step
        else:
            since = max(heard.first[live].max(), heard.last[live].max() - (STALE_STEPS + SILENT_AFTER) * step)
        slots = slots[~heard.silent[slots] | (heard.last[slots] >= since)]
        running = int(without_handovers((state[live] != DRAINING).astype(int), ended, is_new))
        incumbents = 0
        if is_awaited:  # count the silent servers or their replacements, but not both
            is_old = heard.first[slots] <= heard.last[slots].min(where=heard.silent[slots], initial=now)
            incumbents = int((is_old & (state[slots] != DRAINING)).sum())
            running = max(running, incumbents)
        elif now < heard.first[slots].min() + settings.boot:
            incumbents = int(np.isin(state[live], (READY, PINNED)).sum())
        count = Count(estimate.load, running if settings.advises_servers else None)
        if settings.counts_sessions and settings.totals:
            count = self._own_count(slots, estimate.load)
        return PoolState(
            name=name,
            settings=settings,
            count=count,
            estimate=estimate,
            reported=reported if len(live) else None,
            expected=baseline.settled,
            blind=not len(live) or 2 * reported < estimate.load,
            incumbents=incumbents,
            interval=float(np.median(heard.interval[slots])),
            slots=slots,
            load=load[slots],
            capacities=history.capacities(pool, slots),
            state=state[slots],
            silent=heard.silent[slots],
            overdue=heard.overdue[slots],
            open_since=self._open_since(slots),
        )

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

    def _open_since(self, slots: Ints) -> Ints:
        """The servers that were there when telemetry began are of unknown age, so count as old."""
        first_seen = self._history.index.first_seen[slots]
        began = first_seen.min(initial=-NEVER) + self._history.settings.step
        return np.maximum(self._closed_at[slots], np.where(first_seen < began, NEVER, first_seen))
