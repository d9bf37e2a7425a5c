"""When planned events happen in each pool."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from loadsel.arrays import Ints, Mask
from loadsel.clock import Clock
from loadsel.recurrence import repeats
from loadsel.settings import Event, Settings
from loadsel.times import DAY, SECOND, WEEK, YEAR, format_time, time_of

PRECEDENTS = 3
MAX_BRIEF = 3 * DAY
HABIT_DAYS = 21  # what has happened at the same time on so many days running is the ordinary day


class Occurrence(NamedTuple):
    """One time that an event happens."""

    start: int
    end: int
    event: Event

    def to_dict(self) -> dict[str, Any]:
        kind, factor, peak = self.event.kind, self.event.factor, self.event.peak
        times = {"start": format_time(self.start), "end": format_time(self.end)}
        return {"kind": kind, **times, "factor": factor, "peak": peak}


def occurrences(event: Event, timezone: str, since: int, until: int) -> Iterator[Occurrence]:
    """Those that overlap these times, for a pool in this time zone."""
    zone = ZoneInfo(event.timezone or timezone)

    def zoned(time: datetime) -> datetime:
        return time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)

    skipped = {zoned(time).date() for time in event.skip}  # nothing repeats twice in a day
    starts = repeats(event.repeat, zoned(event.start)) if event.repeat else [zoned(event.start)]
    kept = (start for start in starts if start.date() not in skipped)
    for start in takewhile(lambda start: start < until, map(time_of, kept)):
        if (end := start + max(event.lasts, SECOND)) > since:
            yield Occurrence(start, end, event)


class Timetable:
    """One pool's occurrences, in order of their starts."""

    def __init__(self, found: list[Occurrence], timezone: str) -> None:
        self._timezone = timezone
        self._all = sorted(found, key=lambda each: each[:2])
        self._starts, self._ends = np.array([each[:2] for each in self._all], np.int64).reshape(-1, 2).T
        self._reach = np.maximum.accumulate(np.append(np.iinfo(np.int64).min, self._ends))

    def __bool__(self) -> bool:
        return bool(self._all)

    @cached_property
    def brief(self) -> "Timetable":
        return Timetable([each for each in self._all if each.end - each.start <= MAX_BRIEF], self._timezone)

    def between(self, since: int, until: int) -> list[Occurrence]:
        return [self._all[at] for at in np.flatnonzero((self._starts < until) & (self._ends > since))]

    def precedents(self, event: Event, until: int) -> list[Occurrence]:
        """The last few of its kind that had ended by then."""
        ended = (self._all[at] for at in np.flatnonzero(self._ends <= until))
        return [each for each in ended if each.event.kind == event.kind][-PRECEDENTS:]

    def is_unusual(self, steps: Ints, step: int) -> Mask:
        """Which steps an event sets apart from the ordinary week."""
        unusual = np.array(self._overlaps(steps * step, step))
        days = np.arange(1, HABIT_DAYS + 1)[:, None]
        earlier = Clock(step, self._timezone).days_before(steps[unusual], days)
        unusual[unusual] = ~self._overlaps(earlier * step, step).all(axis=0)
        return unusual

    def _overlaps(self, ends: Ints, length: int) -> Mask:
        return np.asarray(self._reach[np.searchsorted(self._starts, ends)] > ends - length)


class Calendar:
    """The events of the settings, and those that the operator has added. Any thread may use it."""

    def __init__(self, settings: Settings, added: tuple[Event, ...] = ()) -> None:
        self._settings, self.events = settings, (*settings.events, *added)
        self.pools = {event.pool for event in self.events if event.pool}  # that have events of their own
        self._timetables: dict[tuple[str | None, str], tuple[int, Timetable]] = {}

    def timetable(self, pool: str, now: int) -> Timetable:
        """It covers a year either side of `now`."""
        own, timezone = pool if pool in self.pools else None, self._settings.pool(pool).timezone
        made = self._timetables.get((own, timezone))
        if made is None or abs(now - made[0]) > WEEK:
            events = (event for event in self.events if event.pool in (None, own))
            span = now - YEAR - WEEK, now + YEAR + WEEK
            found = [each for event in events for each in occurrences(event, timezone, *span)]
            made = now, Timetable(found, timezone)
            self._timetables[own, timezone] = made
        return made[1]
