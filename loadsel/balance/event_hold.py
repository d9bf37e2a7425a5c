"""While a planned event lasts, its pool does not shrink."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from loadsel.balance.plan import Size
from loadsel.calendar import Occurrence
from loadsel.settings import PoolSettings, servers_of
from loadsel.times import MINUTE, SECOND, step_of


class _Held(NamedTuple):
    start: int
    end: int
    factor: float | None
    peak: float | None
    servers: int  # the largest size so far

    def is_for(self, occurrence: Occurrence) -> bool:
        """An event that is only made longer or shorter keeps its size."""
        start, _, event = occurrence
        return (self.start, self.factor, self.peak) == (start, event.factor, event.peak)


class EventHold:
    """Keeps each event's largest size so far, as a lull or a restart often comes just before its rush."""

    def __init__(self, stored: Iterable[list[Any]] = ()) -> None:
        self._held = [_Held(*fields) for fields in stored]

    def state(self) -> list[list[Any]]:
        return list(map(list, self._held))

    def sizes(self, now: int, events: list[Occurrence], needed: Callable[[float], int]) -> list[Size]:
        """A size for each event. `needed(load)` gives the servers for the higher of that load and demand."""
        before = [] if self._is_corrected(now, events) else self._held
        self._held, sizes = [], []
        for occurrence in events:
            start, end, event = occurrence
            servers = max(
                [needed(event.peak or 0), *(held.servers for held in before if held.is_for(occurrence))]
            )
            self._held.append(_Held(start, end, event.factor, event.peak, servers))
            size = Size.of(servers, "event", left_seconds=step_of(end - now, MINUTE) * MINUTE / SECOND)
            sizes.append(size._replace(reason=size.reason._replace(event=event.kind)))
        return sizes

    def _is_corrected(self, now: int, events: list[Occurrence]) -> bool:
        """Whether a factor or a peak was taken back. It has raised the sizes of the events beside it too."""
        stated = (held for held in self._held if held.end > now and (held.factor or held.peak))
        return not all(any(map(held.is_for, events)) for held in stated)


def launch_sizes(now: int, settings: PoolSettings, events: list[Occurrence]) -> list[Size]:
    """For a pool that has sent no load yet, what the events that state its peak call for."""
    if not (capacity := settings.capacity) or not settings.is_sized:
        return []

    def needed(peak: float) -> int:
        servers = math.ceil(peak / capacity)
        return servers + servers_of(settings.spare, servers)

    return EventHold().sizes(now, [each for each in events if each.event.peak], needed)
