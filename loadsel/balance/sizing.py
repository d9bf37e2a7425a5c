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
from loadsel.settings import PoolSettings
from loadsel.times import MINUTE, format_duration, step_of
from loadsel.wording import counted, format_number

DEADBAND = 0.25  # spreads of extra room before shrinking, so that noise cannot turn the pool back
SLUMP_SHARE, SLUMP_SPREADS, SLUMP_HOLD = 0.8, 4, 30 * MINUTE
EXHAUSTED_GROWTH = 0.25  # for a session pool with no free server, whose real demand is hidden
FLOOR_REASON = "The operator set a floor."


class Size(NamedTuple):
    servers: int
    reason: str


class _Expected(NamedTuple):
    origin: int
    median: float  # the highest within the lead
    covered: float  # with the margin
    spread: float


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
    reason = f"The pool has {counted(count.demand, 'server')} allocated and {count.reserved:,} reserved"
    return [Size(busy + ready, f"{reason}, and some must stay ready."), *sizes]


def highest(sizes: list[Size]) -> Size:
    return max(sizes, key=lambda size: size.servers)


def bounded(settings: PoolSettings, count: Count, servers: int) -> int:
    """A size within the operator's bounds. Even the maximum cannot take away a match in progress."""
    return max(min(servers, settings.max_servers or servers), settings.min_servers, _busy(settings, count))


def size_for_scaler(settings: PoolSettings, plan: PoolPlan | None, count: Count) -> int:
    """The planned size, raised to what the scaler's own count, which is newer, shows to be needed."""
    planned = (plan and plan.desired) or 0
    running = count.servers or 0 if plan is None or plan.is_lower_bound else 0
    return bounded(settings, count, max(planned, running, highest(lower_bounds(settings, count)).servers))


def _busy(settings: PoolSettings, count: Count) -> int:
    return math.ceil(count.demand) + count.reserved if settings.counts_sessions else 0


class Sizer:
    """One pool's size: up at once, and down only when less has been enough for a while."""

    def __init__(self, step: int) -> None:
        self.margin = Margin()
        self.last: int | None = None  # the last size advised
        self._step = step
        self._paused_at: int | None = None  # the size when a pause began
        self._sudden_low = 0.0  # a total under this at the next step would be a slump
        self._slump_at, self._slump = 0, Size(0, "")
        self._resumed = 0  # the size that was held before a restart, whose wait begins again
        self._capacity: float | None = None
        self._forecast = _Expected(0, 0, 0, 0)
        self._promised: dict[int, tuple[float, float]] = {}  # medians and spreads, by the time they are for
        self._wanted: deque[tuple[int, int]] = deque()  # recent times and sizes, in falling order of size

    @property
    def is_learning(self) -> bool:
        return self.margin.scored < MIN_SCORED

    def observe(
        self, origin: int, settings: PoolSettings, actual: float, median: Floats, upper: Floats
    ) -> None:
        """Take in a forecast of the pool's total, for each step of its lead."""
        if promised := self._promised.pop(origin, None):
            self.margin.score(float(actual), *promised, self._capacity or settings.capacity)
        if actual < self._sudden_low and origin == self._forecast.origin + self._step:
            self._slump = Size(
                self.last or 0, "Load fell suddenly, as after a crash, so players may soon be back."
            )
            self._slump_at = origin
        spread, due = upper - median, origin + len(median) * self._step
        self._promised = {time: kept for time, kept in self._promised.items() if origin < time < due}
        # The hold covers the players' return from a slump, so that is no shortage for the margin to learn.
        if not self._is_in_slump(origin):
            self._promised[due] = (float(median[-1]), float(spread[-1]))
        self._sudden_low = min(SLUMP_SHARE * median[0], median[0] - SLUMP_SPREADS * spread[0])
        self.margin.see(actual)
        if math.isfinite(covered := self.margin.covering(median, spread, settings.shortage)):
            self._forecast = _Expected(origin, float(median.max()), covered, float(spread[-1]))

    def demand(self, now: int, pool: PoolState) -> float:
        """The load that the pool must be able to carry."""
        origin, _, covered, _ = self._forecast
        is_fresh = 0 <= now - origin < (lead_steps(pool.settings, self._step) + 1) * self._step
        return max(pool.count.demand, covered if is_fresh else 0)

    def size(self, now: int, pool: PoolState, floor: int, paused: bool) -> Size:
        """The size before the bounds of `bounded`."""
        count, held = pool.count, self.last if self.last is not None else pool.count.servers
        self._paused_at = (self._paused_at or held) if paused else None
        if self._paused_at is not None:
            sizes = [Size(self._paused_at, "Advice is paused.")]
        else:
            sizes = [self._stabilised(now, pool, self._needed(now, pool))]
        if self._is_in_slump(now) and not paused:
            sizes.append(self._slump)
        if pool.blind:
            sizes.append(Size(max(held or 0, pool.running), "The pool is blind, so it holds its size."))
        if self.is_learning and count.servers is not None and not paused:
            kept = max(min(held or 0, count.servers), pool.running)
            sizes.append(Size(kept, "There is too little history to shrink on."))
        return highest([*sizes, *lower_bounds(pool.settings, count, pool.pinned, floor)])

    def state(self) -> State:
        """It holds no time of a plan, so that it changes at most once a step while the size stands."""
        return {
            "margin": self.margin.state(),
            "last": self.last,
            "held": self._wanted[0][1] if self._wanted else 0,
            "slump": [self._slump_at, *self._slump],
        }

    @classmethod
    def restored(cls, step: int, state: State) -> Self:
        sizer = cls(step)
        sizer.margin = Margin.restored(state["margin"])
        sizer.last = state["last"]
        sizer._resumed = state["held"]
        sizer._slump_at, sizer._slump = state["slump"][0], Size(*state["slump"][1:])
        return sizer

    def _is_in_slump(self, now: int) -> bool:
        return 0 <= now - self._slump_at < SLUMP_HOLD

    def _needed(self, now: int, pool: PoolState) -> Size:
        assert pool.capacity
        self._capacity = pool.capacity
        demand, latest = self.demand(now, pool), pool.count.demand
        reason = f"Load is {format_number(latest)}"
        if demand > latest and not self.margin.scored:
            reason += f", or {format_number(demand)} with a margin for the lack of history"
        elif demand > latest:
            lead = format_duration(lead_steps(pool.settings, self._step) * self._step)
            reason += f", and is forecast to be up to {format_number(self._forecast.median)} within {lead}"
            reason += f", or {format_number(demand)} with the margin"
        servers = math.ceil(demand / pool.capacity - 1e-9) + pool.count.reserved
        if self._wanted and servers < self._wanted[0][1]:
            roomy = math.ceil((demand + DEADBAND * self._forecast.spread) / pool.capacity - 1e-9)
            servers = min(self._wanted[0][1], roomy + pool.count.reserved)
        return Size(servers, f"{reason}. A server carries {format_number(pool.capacity)}.")

    def _stabilised(self, now: int, pool: PoolState, needed: Size) -> Size:
        wanted = self._wanted
        if self._resumed:
            wanted.append((now, self._resumed))
            self._resumed = 0
        while wanted and (wanted[-1][1] <= needed.servers or wanted[-1][0] > now):
            wanted.pop()
        # With no count of its servers, a pool that is learning has only its own advice to hold on to.
        may_shrink = not self.is_learning or pool.count.servers is not None
        while may_shrink and wanted and wanted[0][0] <= now - pool.settings.shrink_after:
            wanted.popleft()
        wanted.append((now, needed.servers))
        if len(wanted) == 1:
            return needed
        return Size(wanted[0][1], f"{needed.reason} A smaller size has not been enough for long.")


def choose_drains(pool: PoolState, desired: int, demand: float, advised: Callable[[int], bool]) -> Mask:
    """The emptiest removable servers, beginning with those already advised, while the rest can cope."""
    drain = np.zeros(len(pool.slots), bool)
    staying = ~pool.silent & (pool.state != DRAINING)
    if (surplus := int(staying.sum()) - desired) > 0:
        removable = np.flatnonzero(pool.is_open & (pool.state != PINNED))
        is_new = np.array([not advised(i) for i in removable.tolist()], bool)
        order = removable[np.lexsort((pool.load[removable], is_new))][:surplus]
        # Booting servers cannot take the players that are here now.
        spare = min(pool.limit[staying].sum() - demand, pool.limit[pool.is_open].sum() - pool.count.demand)
        drain[order[np.cumsum(pool.limit[order]) <= spare]] = True
    return drain
