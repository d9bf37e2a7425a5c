"""What a pool's size must be, whatever its forecast says."""

import math

from loadsel.balance.plan import PoolPlan, Size
from loadsel.balance.pool_state import Count
from loadsel.settings import PoolSettings

EXHAUSTED_GROWTH = 0.25  # for a session pool with no free server, whose real demand is hidden


def lower_bounds(settings: PoolSettings, count: Count, pinned: int = 0, floor: int = 0) -> list[Size]:
    """The sizes that pins, floors and `min_ready` ask for. Apply `bounded` after these."""
    sizes = [Size.of(pinned, "pins"), Size.of(floor, "floor")]
    if not settings.counts_sessions:
        return sizes
    busy = _busy(settings, count)
    exhausted = count.servers is not None and busy >= count.servers
    ready = max(settings.min_ready, math.ceil(EXHAUSTED_GROWTH * busy) if exhausted else 0)
    figures = {"allocated": busy - count.reserved, "reserved": count.reserved, "ready": ready}
    return [Size.of(busy + ready, "min_ready", **figures), *sizes]


def highest(sizes: list[Size]) -> Size:
    """The largest size. Of equal ones the first wins, and gives its reason."""
    return max(sizes, key=lambda size: size.servers)


def bounded(settings: PoolSettings, count: Count, size: Size) -> Size:
    """A size within the operator's bounds. Even the maximum cannot take away a match in progress."""
    most = max(settings.max_servers or size.servers, _busy(settings, count))
    if size.servers > most:
        return Size.of(most, "max_servers", needed=size.servers)
    return highest([size, Size.of(settings.min_servers, "min_servers", needed=size.servers)])


def size_for_scaler(settings: PoolSettings, plan: PoolPlan | None, count: Count, answered: int | None) -> int:
    """The planned size, raised to what the scaler's own count, which is newer, shows to be needed.

    A rollout runs more servers than were asked for, so a held size is capped at the last one `answered`.
    """
    sizes, running = lower_bounds(settings, count), count.servers or 0
    if plan and plan.size:
        sizes.append(plan.size)
    if plan is None or plan.is_lower_bound:
        sizes.append(Size.of(running if answered is None else min(running, answered), "learning"))
    return bounded(settings, count, highest(sizes)).servers


def _busy(settings: PoolSettings, count: Count) -> int:
    return math.ceil(count.load) + count.reserved if settings.counts_sessions else 0
