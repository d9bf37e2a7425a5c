"""While a planned event lasts, its pool does not shrink."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from loadsel.balance.plan import Size
from loadsel.calendar import Occurrence
from loadsel.settings import PoolSettings
from loadsel.times import MINUTE, SECOND, step_of


@dataclass
class EventHold:
    """Keeps each event's largest size so far, as a lull or a restart often comes just before its rush."""

    most: dict[int, int] = field(default_factory=dict)  # the largest size so far, by the event's start

    def sizes(self, now: int, events: list[Occurrence], needed: Callable[[float], int]) -> list[Size]:
        """A size for each event. `needed(load)` gives the servers for the higher of that load and demand."""
        before, self.most, sizes = self.most, {}, []
        for start, end, event in events:
            servers = max(before.get(start, 0), self.most.get(start, 0), needed(event.peak or 0))
            self.most[start] = servers
            size = Size.of(servers, "event", left_seconds=step_of(end - now, MINUTE) * MINUTE / SECOND)
            sizes.append(size._replace(reason=size.reason._replace(event=event.kind)))
        return sizes


def launch_sizes(now: int, settings: PoolSettings, events: list[Occurrence]) -> list[Size]:
    """For a pool that has sent no load yet, what the events that state its peak call for."""
    if not (capacity := settings.capacity) or not settings.is_sized:
        return []
    stated = [each for each in events if each.event.peak]
    return EventHold().sizes(now, stated, lambda peak: math.ceil(peak / capacity))
