"""How many servers a pool should have."""

import math
from collections import deque
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.balance.bounds import bounded, highest, lower_bounds
from loadsel.balance.event_hold import EventHold
from loadsel.balance.margin import MIN_SCORED, Margin
from loadsel.balance.plan import Size
from loadsel.balance.pool_state import PoolState
from loadsel.calendar import Occurrence
from loadsel.settings import PoolSettings, servers_of
from loadsel.telemetry.demand import Cause
from loadsel.times import MINUTE, SECOND, step_of
from loadsel.wording import format_number

DEADBAND = 0.25  # extra room needed before shrinking, in forecast spreads, so that noise causes no flapping
LATE_STEPS = 64  # how long a forecast is kept, to be scored against a late reading
# A full pool hides its demand, so its size climbs to this multiple of its load. The climb takes a boot
# time, so that a pool which only touches its limit orders little.
FULL_GROWTH = 2
NOTABLE_RISE = 1.002  # for a smaller rise, the reason does not mention the forecast
USABLE = 0.995  # share of the seats; a pool sized to its last seat would look full, and be grown for that


class _Expected(NamedTuple):
    origin: int
    median: float  # the highest within the lead
    covered: float  # with the margin
    spread: float
    level: float  # the highest of the medians and of the load at the origin
    upper: float  # the highest bound within the lead


def lead_steps(settings: PoolSettings, step: int) -> int:
    """A size must cover demand for this long: until servers ordered at the next step are ready."""
    return step_of(settings.boot, step) + 1


class Sizer:
    """One pool's size: up at once, and down only when less has been enough for a while."""

    def __init__(self, step: int) -> None:
        self.margin = Margin()
        self.last: int | None = None  # the last size advised
        self._step = step
        self._paused_at: int | None = None  # the size when a pause began
        self._planned_at: int | None = None
        self._climbs_from: int | None = None  # while the pool is full
        self._resumed = 0  # the size held before a restart; its wait before shrinking starts again
        self._capacity: float | None = None
        self._forecast = _Expected(0, 0, 0, 0, 0, 0)
        self._event_hold = EventHold()
        self._promised: dict[int, tuple[float, float]] = {}  # medians and spreads, by the time they are for
        self._wanted: deque[tuple[int, int]] = deque()  # recent times and sizes, in falling order of size
        self._advised: deque[tuple[int, int]] = deque()  # likewise, of what was advised

    @property
    def is_learning(self) -> bool:
        return self.margin.scored < MIN_SCORED

    def observe(
        self, origin: int, settings: PoolSettings, actual: float, median: Floats, upper: Floats
    ) -> None:
        """Take in a forecast of the pool's total, for each step of its lead."""
        if actual >= 0 and (promised := self._promised.pop(origin, None)):
            self.margin.score(float(actual), *promised, self._capacity or settings.capacity)
        spread, due = upper - median, origin + len(median) * self._step
        if len(self._promised) > 2 * (len(median) + LATE_STEPS):
            oldest = origin - LATE_STEPS * self._step
            self._promised = {time: kept for time, kept in self._promised.items() if oldest < time < due}
        if actual >= 0:  # a forecast made from inferred demand is not scored
            self._promised[due] = (float(median[-1]), float(spread[-1]))
        self.margin.see(actual)
        if math.isfinite(covered := self.margin.covering(median, spread, settings)):
            peak, bound = float(median.max()), float(upper.max())
            level = float(np.fmax(peak, actual))
            self._forecast = _Expected(origin, peak, covered, float(spread[-1]), level, bound)

    def demand(self, now: int, pool: PoolState) -> float:
        """The load to provide for. If load has passed the forecast, the margin is added to the load."""
        (origin, _, covered, _, level, _), estimate = self._forecast, pool.estimate
        latest = estimate.demand
        is_fresh = 0 <= now - origin < (lead_steps(pool.settings, self._step) + 1) * self._step
        demand = max(latest * (1 + estimate.doubt), covered + max(latest - level, 0) if is_fresh else 0)
        return demand / USABLE if pool.settings.hides_demand_when_full else demand

    def size(self, now: int, pool: PoolState, floor: int, events: list[Occurrence], paused: bool) -> Size:
        count, settings = pool.count, pool.settings
        # A held size must not rise with the running servers, or a rollout's extra ones would ratchet it up.
        held = count.servers if self.last is None else max(self.last, pool.incumbents)
        self._paused_at = (self._paused_at or held) if paused else None
        sizes = [Size.of(held or 0, "blind")] if pool.blind else []
        if self._paused_at is not None:
            sizes.append(Size.of(self._paused_at, "paused"))
        else:  # the wait before shrinking covers a blind hold too, as servers come back only a few at a time
            needed = highest([*sizes, self.needed(now, pool), *self._when_full(now, pool)])
            sizes += self._event_hold.sizes(now, events, partial(self._in_event, pool, needed))
            sizes += [self._stabilised(now, pool, needed), self._limit_on_shrinking(now, settings)]
        if self.is_learning and count.servers is not None and not paused:
            sizes.append(Size.of(min(held or 0, count.servers), "learning"))
        size = bounded(settings, count, highest([*sizes, *lower_bounds(settings, count, pool.pinned, floor)]))
        self.last = size.servers
        _push(self._advised, now, size.servers)
        return size

    def state(self) -> State:
        """Times of plans are left out, so that an unchanged size needs saving at most once a step."""
        return {
            "margin": self.margin.state(),
            "last": self.last,
            "held": self._wanted[0][1] if self._wanted else 0,
            "event_holds": self._event_hold.state(),
        }

    @classmethod
    def restored(cls, step: int, state: State) -> Self:
        sizer = cls(step)
        sizer.margin = Margin.restored(state["margin"])
        sizer.last = state["last"]
        sizer._resumed = state["held"]
        sizer._event_hold = EventHold(state.get("event_holds", ()))
        return sizer

    def _in_event(self, pool: PoolState, needed: Size, peak: float) -> int:
        """The margin was learned on ordinary days, so an event's bound is covered whatever that says."""
        return max(needed.servers, _size_for(pool, max(self._forecast.upper, peak), "event").servers)

    def _when_full(self, now: int, pool: PoolState) -> list[Size]:
        boot, before, self._planned_at = pool.settings.boot, self._planned_at or now, now
        if pool.estimate.cause != Cause.FULL or before > now:
            self._climbs_from = None
            return []
        if self._climbs_from is None:
            # Too few seats for the expected load, as after a crash, are no sign of more players than that.
            is_explained = pool.estimate.demand > pool.count.load
            self._climbs_from = before + boot * is_explained
        climb = min(1, (now - self._climbs_from) / max(boot, 1))
        return [_size_for(pool, pool.count.load * FULL_GROWTH**climb, "full")] if climb > 0 else []

    def needed(self, now: int, pool: PoolState) -> Size:
        """The size that demand calls for, before any hold or bound."""
        self._capacity = pool.capacity
        demand, median = self.demand(now, pool), self._forecast.median
        # A reason must not cite a rise that is too small to show in its figures.
        load = format_number(pool.count.load)
        rises = median > NOTABLE_RISE * pool.count.load and format_number(median) != load
        if pool.estimate.cause in (Cause.SILENCE, Cause.OUTAGE):
            size = _size_for(pool, demand, pool.estimate.cause.name.lower())
        elif self.margin.scored and rises and demand >= median:
            lead = lead_steps(pool.settings, self._step) * self._step
            size = _size_for(pool, demand, "forecast", forecast=median, lead_seconds=lead / SECOND)
        else:
            size = _size_for(pool, demand, "load" if format_number(demand) == load else "margin")
        if pool.settings.packs:  # a drain is undone at no cost, so noise can do no harm
            return size
        roomy = _size_for(pool, demand + DEADBAND * self._forecast.spread, "margin").servers
        kept = min(self._wanted[0][1], roomy) if self._wanted else 0
        return highest([size, Size.of(kept, "deadband", needed=size.servers)])

    def _limit_on_shrinking(self, now: int, settings: PoolSettings) -> Size:
        wait = max(settings.shrink_after, MINUTE)
        while len(self._advised) > 1 and self._advised[0][0] < now - wait:
            self._advised.popleft()
        before = self._advised[0][1] if self._advised else self.last or 0
        most = servers_of(settings.max_shrink, before)
        return Size.of(before - most, "max_shrink", before=before, most=most, wait_seconds=wait / SECOND)

    def _stabilised(self, now: int, pool: PoolState, needed: Size) -> Size:
        wanted = self._wanted
        if self._resumed:
            wanted.append((now, self._resumed))
            self._resumed = 0
        _push(wanted, now, needed.servers)
        # With no count of its servers, a pool that is learning has only its own advice to hold on to.
        may_shrink = not self.is_learning or pool.count.servers is not None
        while may_shrink and len(wanted) > 1 and wanted[0][0] <= now - pool.settings.shrink_after:
            wanted.popleft()
        if len(wanted) == 1:
            return needed
        if not may_shrink:
            return Size.of(wanted[0][1], "learning")
        wait = pool.settings.shrink_after / SECOND
        return Size.of(wanted[0][1], "shrink_after", needed=needed.servers, wait_seconds=wait)


def _size_for(pool: PoolState, demand: float, rule: str, **figures: float) -> Size:
    assert pool.capacity
    needed = math.ceil(demand / pool.capacity - 1e-9)
    if extra := servers_of(pool.settings.spare, needed) + pool.count.reserved:
        figures["extra"] = extra
    load = pool.reported or 0
    return Size.of(
        needed + extra, rule, load=load, demand=demand, capacity=pool.capacity, needed=needed, **figures
    )


def _push(peaks: deque[tuple[int, int]], now: int, size: int) -> None:
    """Add to a sliding maximum, whose sizes fall as its times rise."""
    while peaks and (peaks[-1][1] <= size or peaks[-1][0] > now):
        peaks.pop()
    peaks.append((now, size))
