"""Forecasts of hours: the networks see the ordinary week, and a pool's events are then laid over it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from loadsel.arrays import Floats, Ints, known_or
from loadsel.calendar import Calendar, Occurrence, Timetable
from loadsel.clock import Clock
from loadsel.forecast.long_range.features import FURTHEST, WINDOW
from loadsel.forecast.long_range.model import quantiles
from loadsel.forecast.precedents import DOUBT, UNPRECEDENTED_RISE, Past, Span
from loadsel.settings import Settings
from loadsel.telemetry.hourly import MEAN, PEAK, HourlyLoad, Hours
from loadsel.times import HOUR, step_of

PEAK_DAYS, MAX_PEAK_RATIO = 14, 3

Key = TypeVar("Key")


class Series(NamedTuple):
    hours: Hours
    pool: str
    is_total: bool


@dataclass(frozen=True, eq=False)
class HourlyForecaster:
    """It never changes, so any thread may use it. Origins and targets are the numbers of hours."""

    settings: Settings
    calendar: Calendar
    totals: HourlyLoad

    def total(self, pool: str) -> Series:
        return Series(self.totals[pool], pool, is_total=True)

    def forecast(self, series: list[Series], origin: int, targets: Ints) -> Floats:
        """The lower bound, median and upper bound, by series and target. NaN for a series with no past."""
        found = self._ordinary(series, origin, targets)
        for pool, rows in _grouped([each.pool for each in series]).items():
            if timetable := self.calendar.timetable(pool, origin * HOUR):
                own = [series[row] for row in rows]
                found[:, rows] = self._with_events(own, timetable, origin, targets, found[:, rows])
        return found

    def peak_ratios(self, series: list[Series], origin: int, targets: Ints) -> Floats:
        """By series and target: the highest step of such an hour, as a multiple of its mean."""
        ratios = np.ones((len(series), len(targets)))
        for clock, rows in self._by_clock(series).items():
            hours, ahead = _by_wall_clock(clock, origin, 24 * PEAK_DAYS, targets)
            cells = np.array([[series[row].hours.read(hours, of) for row in rows] for of in (MEAN, PEAK)])
            means, peaks = np.nansum(cells.reshape(2, len(rows), PEAK_DAYS, 24), axis=2)
            ratios[rows] = (peaks / np.maximum(means, 1e-30))[:, (ahead - 1) % 24]
        return np.clip(ratios, 1, MAX_PEAK_RATIO)

    def _ordinary(
        self, series: list[Series], origin: int, targets: Ints, hides_events: bool = True
    ) -> Floats:
        found = np.empty((3, len(series), len(targets)))
        for clock, rows in self._by_clock(series).items():
            hours, ahead = _by_wall_clock(clock, origin, WINDOW, targets)
            timetables = [self.calendar.timetable(series[row].pool, origin * HOUR) for row in rows]
            unusual = {
                timetable: timetable.is_unusual(hours, HOUR) & hides_events for timetable in set(timetables)
            }
            whole = np.array([series[row].hours.read(hours) for row in rows])
            window = np.where([unusual[timetable] for timetable in timetables], np.float32(np.nan), whole)
            # A game that has known nothing but its launch has no other past to go by.
            window = np.where(np.isnan(window).all(axis=1, keepdims=True), whole, window)
            found[:, rows] = quantiles(window, ahead)
        return found

    def _with_events(
        self, series: list[Series], timetable: Timetable, origin: int, targets: Ints, ordinary: Floats
    ) -> Floats:
        """Of events that overlap, the one that expects more counts."""
        pool, is_total = series[0].pool, np.array([each.is_total for each in series])
        past = Past.hourly(self.totals[pool], self._clock(pool).timezone, timetable, np.array([origin]))
        changed, goes_on = np.full_like(ordinary, np.nan), np.zeros(len(targets), bool)
        # What has yet to become a habit is not in the ordinary forecast, however far ahead it lies.
        lately = past.clock.days_before(targets, step_of(targets - origin, 24))
        is_unusual = timetable.is_unusual(targets, HOUR) | timetable.is_unusual(lately, HOUR)
        for occurrence in timetable.between((targets.min() - 1) * HOUR, targets.max() * HOUR):
            at = Span.of(occurrence, HOUR).holds(targets) & is_unusual
            if at.any():
                expected = self._in_event(pool, occurrence, past, targets[at], ordinary[..., at])
                if peak := occurrence.event.peak:  # it stands even for a pool that has no past
                    expected[1:, is_total] = known_or(expected[1:, is_total], peak)
                    expected[2, is_total] = np.maximum(expected[2, is_total], peak)
                changed[..., at] = np.fmax(changed[..., at], expected)
                goes_on |= at & (occurrence.start < origin * HOUR)
        found = known_or(changed, ordinary)
        if timetable.is_unusual(past.origins, HOUR).any():  # the players that it has drawn may stay
            _, median, upper = self._ordinary(series, origin, targets, hides_events=False)
            found[1], found[2] = (
                np.fmax(found[1], np.where(goes_on, median, np.nan)),
                np.fmax(found[2], upper),
            )
        return found

    def _in_event(
        self, pool: str, occurrence: Occurrence, past: Past, targets: Ints, ordinary: Floats
    ) -> Floats:
        effect = self._effect(pool, occurrence, past, np.append(targets, past.origins))
        factor, so_far = known_or(effect[:-1], 1), known_or(effect[-1:], 1)
        has_begun = Span.of(occurrence, HOUR).holds(past.origins).any()
        today = past.surprise(so_far * past.ordinary(past.origins, by_weekday=True)) if has_begun else 1
        lower, median, upper = ordinary
        highest = factor * np.maximum(today, 1)
        if occurrence.event.factor is not None or occurrence.event.peak:
            highest = np.maximum(highest, 1)  # what is stated may be a slip, so it never lowers the bound
        doubt = DOUBT * np.abs(highest - 1) + UNPRECEDENTED_RISE * np.isnan(effect[:-1])
        least = np.minimum(factor * today, 1)  # it may draw nobody
        return np.array([lower * least, median * factor * today, upper * highest + doubt * median])

    def _effect(self, pool: str, occurrence: Occurrence, past: Past, hours: Ints) -> Floats:
        """The factor on ordinary load: what the operator expects, else what the precedents did, else NaN."""
        event, span, origin = occurrence.event, Span.of(occurrence, HOUR), int(past.origins[0])
        if event.factor is not None:
            return np.full(len(hours), event.factor)
        if event.peak is not None:
            first = max(span.first, origin + 1)
            rest = np.arange(first, min(span.last, first + FURTHEST) + 1)
            highest = self._ordinary([self.total(pool)], origin, rest)[1].max()
            return np.full(len(hours), event.peak / highest if highest > 0 else np.nan)
        precedents = past.timetable.precedents(event, min(occurrence.start, origin * HOUR))
        return past.effect(hours, span, precedents, by_weekday=True)

    def _clock(self, pool: str) -> Clock:
        return Clock(HOUR, self.settings.pool(pool).timezone)

    def _by_clock(self, series: list[Series]) -> dict[Clock, list[int]]:
        return _grouped([self._clock(each.pool) for each in series])


def _by_wall_clock(clock: Clock, origin: int, length: int, targets: Ints) -> tuple[Ints, Ints]:
    """The hours of a window that ends at the origin, and how far ahead the targets lie, by the wall clock."""
    hours = np.concatenate([origin + np.arange(1 - length, 1), targets])
    offsets = np.rint(clock.local(hours * HOUR) / HOUR - hours - 0.1).astype(np.int64)
    shifts = offsets - offsets[length - 1]
    window, ahead = (hours - shifts)[:length], (hours + shifts)[length:] - origin
    return np.minimum(window, origin), np.maximum(ahead, 1)


def _grouped(keys: list[Key]) -> dict[Key, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return rows
