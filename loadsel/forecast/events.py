"""What an event does to short-range forecasts: what the operator expects, or what its precedents did."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, known_or
from loadsel.calendar import Occurrence, Timetable
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.long_range.tracker import LongRange
from loadsel.forecast.precedents import DOUBT, UNPRECEDENTED_RISE, Past, Span
from loadsel.telemetry.history import History
from loadsel.telemetry.hourly import Hours
from loadsel.times import HOUR, step_of

FADING = 6 * HOUR  # an event is part of recent load for at least this long


class Events:
    """The calendar, as the short-range forecaster uses it."""

    def __init__(self, history: History, long_range: LongRange) -> None:
        self._history, self._long_range, self._step = history, long_range, history.settings.step

    def faded_by(self, origins: Ints) -> Ints:
        """The last step to hide from each origin. It moves in strides, so that origins can share a reader."""
        stride = step_of(FADING, self._step)
        return np.asarray((origins // stride - 1) * stride * bool(self._long_range.calendar.events))

    def hidden(self, reader: HistoryReader, last: int) -> HistoryReader:
        """With gaps for the events up to a step, so that their days say nothing of ordinary ones.

        Long events stay, or no recent day would be left to show the daily shape.
        """
        pools_of = defaultdict(list)
        for pool, timetable in self._timetables(self._history.index.pools.values()):
            pools_of[timetable.brief].append(pool)

        def read(slots: Ints, steps: Ints) -> Floats:
            cells = reader.read(slots, steps)
            for timetable, pools in pools_of.items():
                is_event = timetable.is_unusual(steps, self._step) & (steps <= last)
                cells = np.where(is_event & np.isin(reader.pool_of(slots), pools), np.float32(np.nan), cells)
            return cells

        return replace(reader, read=read) if pools_of else reader

    def adjust(
        self,
        reader: HistoryReader,
        is_load: bool,
        slots: Ints,
        origins: Ints,
        horizons: Ints,
        median: Floats,
        spread: Floats,
    ) -> Mask:
        """Change in place the forecasts, by row and horizon, that begin or end in an event. Says which."""
        index, changed = self._history.index, np.zeros(median.shape, bool)
        for pool, timetable in self._timetables(set(index.pool_of[slots].tolist())):
            rows = index.pool_of[slots] == pool
            past = Past(reader.read, reader.clock, timetable, slots[rows], origins[rows])
            events = PoolEvents(past, pool, self._long_range.totals[index.names[pool]] if is_load else None)
            median[rows], spread[rows], changed[rows] = events.adjusted(horizons, median[rows], spread[rows])
        return changed

    def _timetables(self, pools: Iterable[int]) -> Iterator[tuple[int, Timetable]]:
        """Of those pools that have events."""
        calendar, names = self._long_range.calendar, self._history.index.names
        for pool in pools if calendar.events else ():
            if timetable := calendar.timetable(names[pool], self._history.newest * self._step):
                yield pool, timetable


@dataclass(frozen=True)
class PoolEvents:
    """The events of one pool, for some of its series."""

    past: Past
    pool: int  # its slot
    totals: Hours | None  # None when the series are not load, so that what is said of load does not hold

    def adjusted(self, horizons: Ints, modelled: Floats, spread: Floats) -> tuple[Floats, Floats, Mask]:
        """The medians and spreads, by row and horizon, and which of them an event has changed."""
        past, step = self.past, self.past.clock.step
        origins, changed = past.origins[:, None], np.zeros(modelled.shape, bool)
        due, (median, upper) = origins + horizons, np.zeros((2, *modelled.shape))
        for occurrence in past.timetable.between((origins.min() - 1) * step, due.max() * step):
            span = Span.of(occurrence, step)
            begins, ends = (span.holds(at) & past.timetable.is_unusual(at, step) for at in (origins, due))
            if len((at := np.nonzero(begins | ends))[0]):
                rows = replace(self, past=replace(past, slots=past.slots[at[0]], origins=past.origins[at[0]]))
                expected, bound = rows._expected(occurrence, due[at], modelled[at], spread[at])
                # Of events that overlap, the one that expects more counts.
                median[at], upper[at] = np.maximum(expected, median[at]), np.maximum(bound, upper[at])
                changed[at] = True
        return np.where(changed, median, modelled), np.where(changed, upper - median, spread), changed

    def _expected(
        self, occurrence: Occurrence, due: Ints, modelled: Floats, spread: Floats
    ) -> tuple[Floats, Floats]:
        """The median and the upper bound."""
        past, span = self.past, Span.of(occurrence, self.past.clock.step)
        is_ahead, is_over, ordinary = past.origins < span.first, due > span.last, past.ordinary(due)
        # Once the event has begun the model follows it, so only earlier days can say what is ordinary.
        usual = np.where(is_ahead, modelled, known_or(ordinary, modelled))
        stated = np.where(is_over, np.nan, self._stated(occurrence, usual))
        learned = ordinary * self._effect(occurrence, due)
        today = past.surprise(past.ordinary(past.origins) * self._effect(occurrence, past.origins))
        is_stated, is_learned = ~np.isnan(stated), ~np.isnan(learned)
        median = np.select(
            [is_stated & is_ahead, is_stated, is_learned, is_over],
            [stated, modelled, learned * today, np.fmax(modelled, ordinary)],
            modelled,
        )
        rush = UNPRECEDENTED_RISE * usual * ~(is_stated | is_learned | is_over)
        # The rush may yet come, however quiet the event has been so far.
        highest = np.fmax(median, known_or(stated, np.where(is_over, median, learned)))
        # What is stated may be a slip, so it never lowers the bound.
        highest = np.where(is_stated, np.fmax(highest, modelled), highest)
        return median, highest + spread + rush + DOUBT * np.abs(highest - modelled)

    def _stated(self, occurrence: Occurrence, usual: Floats) -> Floats:
        """The load that the operator expects, or NaN. A pool's peak is shared out as its load is."""
        event, past = occurrence.event, self.past
        if self.totals is None or event.peak is None:
            return usual * (np.nan if self.totals is None or event.factor is None else event.factor)
        totals = replace(past, slots=np.full_like(past.slots, self.pool)).known(past.origins)
        share = past.known(past.origins) / np.where(totals > 0, totals, np.nan)
        return np.asarray(event.peak * np.where(past.slots == self.pool, 1, share))

    def _effect(self, occurrence: Occurrence, steps: Ints) -> Floats:
        """Precedents that the steps in memory no longer show are read from the pool's hourly totals."""
        past, step = self.past, self.past.clock.step
        precedents = past.timetable.precedents(occurrence.event, occurrence.start)
        effect = past.effect(steps, Span.of(occurrence, step), precedents)
        if self.totals is None or not np.isnan(effect).any():
            return effect
        hourly = Past.hourly(self.totals, past.clock.timezone, past.timetable, past.origins * step // HOUR)
        hours = step_of(steps * step, HOUR)
        return known_or(effect, hourly.effect(hours, Span.of(occurrence, HOUR), precedents))
