"""What earlier events did to load, as a multiple of an ordinary day's."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, ReadCells, known_or, trimmed_mean
from loadsel.calendar import Occurrence, Timetable
from loadsel.clock import Clock
from loadsel.telemetry.hourly import Hours
from loadsel.times import HOUR, step_of

ORDINARY_DAYS, DAYS_SEARCHED = 3, np.arange(1, 41)
MAX_EFFECT = 20
UNPRECEDENTED_RISE = 0.5  # of ordinary load: what the bound allows for when nothing says what to expect
DOUBT = 1 / 3  # of the change that an event is expected to make, which widens the bound


class Span(NamedTuple):
    """The steps of an event."""

    first: int
    last: int

    @classmethod
    def of(cls, occurrence: Occurrence, step: int) -> Self:
        first = occurrence.start // step + 1
        return cls(first, max(first, step_of(occurrence.end, step)))

    def holds(self, steps: Ints) -> Mask:
        return (self.first <= steps) & (steps <= self.last)

    def twin(self, steps: Ints, other: "Span") -> Ints:
        """The steps that lie as far before, through or after the other event."""
        within = np.clip(steps, *self)
        return np.asarray(np.rint(np.interp(within, self, other)).astype(np.int64) + steps - within)


@dataclass(frozen=True)
class Past:
    """Series of one pool, as they were known at their origins. Steps broadcast against both."""

    read: ReadCells
    clock: Clock
    timetable: Timetable
    slots: Ints
    origins: Ints

    @classmethod
    def hourly(cls, hours: Hours, timezone: str, timetable: Timetable, origins: Ints) -> Self:
        return cls(lambda _, steps: hours.read(steps), Clock(HOUR, timezone), timetable, 0 * origins, origins)

    def known(self, steps: Ints) -> Floats:
        return np.where(steps <= self.origins, self.read(self.slots, steps), np.nan)

    def ordinary(self, steps: Ints, by_weekday: bool = False) -> Floats:
        """The load at the same time on the last few days that had no event; if asked, of the same weekday."""
        earlier = self.clock.days_before(steps, DAYS_SEARCHED[:, None])
        load = np.where(self.timetable.is_unusual(earlier, self.clock.step), np.nan, self.known(earlier))
        return (known_or(_of_first(load[6::7]), _of_first(load)) if by_weekday else _of_first(load)) + 1e-9

    def effect(
        self, steps: Ints, span: Span, precedents: list[Occurrence], by_weekday: bool = False
    ) -> Floats:
        """The factor on ordinary load that the precedents suggest at these steps. NaN if they say nothing."""
        twins = (span.twin(steps, Span.of(precedent, self.clock.step)) for precedent in precedents)
        effects = [self.known(twin) / self.ordinary(twin, by_weekday) for twin in twins]
        if not effects:
            return np.full(len(steps), np.nan)
        return np.asarray(np.minimum(trimmed_mean(np.stack(effects)), MAX_EFFECT))

    def surprise(self, expected: Floats) -> Floats:
        """Load at the origins, as a multiple of this. The slack keeps near-empty series from saying much."""
        slack = 0.1 * self.ordinary(self.origins)
        return np.clip(known_or((self.known(self.origins) + slack) / (expected + slack), 1), 0.25, 4)


def _of_first(load: Floats) -> Floats:
    """The middle of the first few readings along the first axis."""
    first = np.argsort(np.isnan(load), axis=0, kind="stable")[:ORDINARY_DAYS]
    return trimmed_mean(np.take_along_axis(load, first, axis=0))
