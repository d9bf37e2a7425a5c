"""How many servers a pool should have."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Mask, State
from loadsel.balance.margin import MIN_SCORED, Margin
from loadsel.balance.plan import PoolPlan
from loadsel.balance.pool_state import DRAINING, PINNED, Count, PoolState
from loadsel.settings import PoolSettings, servers_of
from loadsel.telemetry.demand import Cause
from loadsel.times import MINUTE, format_duration, step_of
from loadsel.wording import counted, format_number

DEADBAND = 0.25  # spreads of extra room before shrinking, so that noise cannot turn the pool back
LATE_STEPS = 64  # for which a forecast waits for its reading
EXHAUSTED_GROWTH = 0.25  # for a session pool with no free server, whose real demand is hidden
# A full pool hides its demand, so its size climbs to this multiple of its load. The climb takes a few
# minutes, so that a pool which only touches its limit orders little.
FULL_GROWTH, FULL_CLIMB = 2, 5 * MINUTE
USABLE = 0.995  # of the seats: planned to the last, a pool would look as if it were turning players away
FLOOR_REASON = "The operator set a floor."


class Size(NamedTuple):
    servers: int
    reason: str


class _Expected(NamedTuple):
    origin: int
    median: float  # the highest within the lead
    covered: float  # with the margin
    spread: float
    level: float  # the highest of the medians and of the load at the origin


def lead_steps(settings: PoolSettings, step: int) -> int:
    """A size must cover demand for this long: until servers ordered at the next step are ready."""
    return step_of(settings.boot, step) + 1


def lower_bounds(settings: PoolSettings, count: Count, pinned: int = 0, floor: int = 0) -> list[Size]:
    """What a size must be whatever the forecast says. `bounded` then has the last word."""
    sizes = [Size(pinned, "That many servers are pinned."), Size(floor, FLOOR_REASON)]
    if not settings.counts_sessions:
        return sizes
    busy = _busy(settings, count)
    exhausted = count.servers is not None and busy >= count.servers
    ready = max(settings.min_ready, math.ceil(EXHAUSTED_GROWTH * busy) if exhausted else 0)
    reason = f"The pool has {counted(count.load, 'server')} allocated and {count.reserved:,} reserved"
    return [Size(busy + ready, f"{reason}, and some must stay ready."), *sizes]


def highest(sizes: list[Size]) -> Size:
    return max(sizes, key=lambda size: size.servers)


def bounded(settings: PoolSettings, count: Count, servers: int) -> int:
    """A size within the operator's bounds. Even the maximum cannot take away a match in progress."""
    return max(min(servers, settings.max_servers or servers), settings.min_servers, _busy(settings, count))


def size_for_scaler(settings: PoolSettings, plan: PoolPlan | None, count: Count, answered: int | None) -> int:
    """The planned size, raised to what the scaler's own count, which is newer, shows to be needed.

    A rollout runs more servers than were asked for, so holding a fleet never passes the size last `answered`.
    """
    planned, running = (plan and plan.desired) or 0, count.servers or 0
    held = (
        min(running, running if answered is None else answered) if plan is None or plan.is_lower_bound else 0
    )
    return bounded(settings, count, max(planned, held, highest(lower_bounds(settings, count)).servers))


def _busy(settings: PoolSettings, count: Count) -> int:
    return math.ceil(count.load) + count.reserved if settings.counts_sessions else 0


class Sizer:
    """One pool's size: up at once, and down only when less has been enough for a while."""

    def __init__(self, step: int) -> None:
        self.margin = Margin()
        self.last: int | None = None  # the last size advised
        self._step = step
        self._paused_at: int | None = None  # the size when a pause began
        self._had_room: int | None = None  # when the pool was last seen not to be full
        self._resumed = 0  # the size that was held before a restart, whose wait begins again
        self._capacity: float | None = None
        self._forecast = _Expected(0, 0, 0, 0, 0)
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
        if actual >= 0:  # a forecast from a guess says nothing of the usual error
            self._promised[due] = (float(median[-1]), float(spread[-1]))
        self.margin.see(actual)
        if math.isfinite(covered := self.margin.covering(median, spread, settings)):
            peak = float(median.max())
            self._forecast = _Expected(origin, peak, covered, float(spread[-1]), float(np.fmax(peak, actual)))

    def demand(self, now: int, pool: PoolState) -> float:
        """The load to provide for. What has risen past the forecast needs the margin too."""
        (origin, _, covered, _, level), estimate = self._forecast, pool.estimate
        latest = estimate.demand
        is_fresh = 0 <= now - origin < (lead_steps(pool.settings, self._step) + 1) * self._step
        return max(latest * (1 + estimate.doubt), covered + max(latest - level, 0) if is_fresh else 0)

    def size(self, now: int, pool: PoolState, floor: int, paused: bool) -> Size:
        """The size before the bounds of `bounded`."""
        count, settings = pool.count, pool.settings
        # A hold never follows the servers that run upwards: a rollout, or replacements, would feed on itself.
        held = count.servers if self.last is None else max(self.last, pool.incumbents)
        self._paused_at = (self._paused_at or held) if paused else None
        if self._paused_at is not None:
            sizes = [Size(self._paused_at, "Advice is paused.")]
        else:
            needed = highest([self._needed(now, pool), self._when_full(now, pool)])
            sizes = [self._stabilised(now, pool, needed), self._limit_on_shrinking(now, settings)]
        if pool.blind:
            sizes.append(Size(held or 0, "The pool is blind, so it holds its size."))
        if self.is_learning and count.servers is not None and not paused:
            sizes.append(Size(min(held or 0, count.servers), "There is too little history to shrink on."))
        return highest([*sizes, *lower_bounds(settings, count, pool.pinned, floor)])

    def advised(self, now: int, servers: int) -> None:
        self.last = servers
        _push(self._advised, now, servers)

    def state(self) -> State:
        """It holds no time of a plan, so that it changes at most once a step while the size stands."""
        return {
            "margin": self.margin.state(),
            "last": self.last,
            "held": self._wanted[0][1] if self._wanted else 0,
        }

    @classmethod
    def restored(cls, step: int, state: State) -> Self:
        sizer = cls(step)
        sizer.margin = Margin.restored(state["margin"])
        sizer.last = state["last"]
        sizer._resumed = state["held"]
        return sizer

    def _servers_for(self, pool: PoolState, demand: float) -> int:
        assert pool.capacity
        usable = pool.capacity * (USABLE if pool.settings.hides_demand_when_full else 1)
        servers = math.ceil(demand / usable - 1e-9)
        return servers + servers_of(pool.settings.spare, servers) + pool.count.reserved

    def _when_full(self, now: int, pool: PoolState) -> Size:
        if pool.estimate.cause != Cause.FULL or self._had_room is None or self._had_room > now:
            self._had_room = now
        climb = min(1, (now - self._had_room) / max(min(pool.settings.boot, FULL_CLIMB), 1))
        reason = f"Every server is full at {format_number(pool.count.load)}, which hides the real demand."
        return Size(self._servers_for(pool, pool.count.load * FULL_GROWTH**climb) if climb else 0, reason)

    def _needed(self, now: int, pool: PoolState) -> Size:
        self._capacity = pool.capacity
        demand, latest = self.demand(now, pool), pool.count.load
        reason = f"Load is {format_number(latest)}"
        if pool.estimate.cause in (Cause.SILENCE, Cause.OUTAGE):
            reason = (
                f"{format_number(pool.reported or 0)} is reported, but demand may be {format_number(demand)}"
            )
        elif demand > latest and not self.margin.scored:
            reason += f", or {format_number(demand)} with a margin for the lack of history"
        elif demand > latest:
            lead = format_duration(lead_steps(pool.settings, self._step) * self._step)
            if self._forecast.median > latest:
                reason += (
                    f", and is forecast to be up to {format_number(self._forecast.median)} within {lead}"
                )
            reason += f", or {format_number(demand)} with the margin"
        servers = self._servers_for(pool, demand)
        if self._wanted and servers < self._wanted[0][1]:
            servers = min(
                self._wanted[0][1], self._servers_for(pool, demand + DEADBAND * self._forecast.spread)
            )
        spare = (
            f", and the pool keeps {pool.settings.spare} spare" if servers_of(pool.settings.spare, 1) else ""
        )
        return Size(servers, f"{reason}. A server carries {format_number(pool.capacity)}{spare}.")

    def _limit_on_shrinking(self, now: int, settings: PoolSettings) -> Size:
        while len(self._advised) > 1 and self._advised[0][0] < now - max(settings.shrink_after, MINUTE):
            self._advised.popleft()
        peak = self._advised[0][1] if self._advised else self.last or 0
        return Size(peak - servers_of(settings.max_shrink, peak), "The pool may shrink no faster.")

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
        return Size(wanted[0][1], f"{needed.reason} A smaller size has not been enough for long.")


def _push(peaks: deque[tuple[int, int]], now: int, size: int) -> None:
    """Add to a sliding maximum, whose sizes fall as its times rise."""
    while peaks and (peaks[-1][1] <= size or peaks[-1][0] > now):
        peaks.pop()
    peaks.append((now, size))


def choose_drains(pool: PoolState, desired: int, demand: float, advised: Callable[[int], bool]) -> Mask:
    """The emptiest removable servers, beginning with those already advised, while the rest can cope."""
    drain = np.zeros(len(pool.slots), bool)
    staying = ~pool.silent & (pool.state != DRAINING)
    # The count is the lower just after servers took new names, as the old ones are not yet silent.
    if (surplus := min(int(staying.sum()), pool.count.servers or 0) - desired) > 0:
        removable = np.flatnonzero(pool.is_open & (pool.state != PINNED))
        is_new = np.array([not advised(i) for i in removable.tolist()], bool)
        order = removable[np.lexsort((pool.load[removable], is_new))][:surplus]
        # Booting servers cannot take the players that are here now.
        spare = min(pool.limit[staying].sum() - demand, pool.limit[pool.is_open].sum() - pool.count.load)
        drain[order[np.cumsum(pool.limit[order]) <= spare]] = True
    return drain
