"""Planned events. One is expected to change load as the earlier ones of its kind did."""

from collections.abc import Callable
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, trimmed_mean
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.settings import Event, Settings
from loadsel.times import SECOND, step_of

ORDINARY_DAYS = np.arange(1, 4)[:, None]
PRECEDENTS = 3
UNPRECEDENTED_RISE = 0.5  # of the median: what the bound allows for the first event of a kind


class Span(NamedTuple):
    """The steps of an event."""

    first: int
    last: int

    def holds(self, steps: Ints) -> Mask:
        return (self.first <= steps) & (steps <= self.last)

    def twin(self, steps: Ints, other: "Span") -> Ints:
        """The steps that lie as far before, through or after the other event."""
        within = np.clip(steps, *self)
        return np.asarray(np.rint(np.interp(within, self, other)).astype(np.int64) + steps - within)


class Calendar:
    def __init__(self, settings: Settings, in_pool: Callable[[Ints, str], Mask]) -> None:
        zone, self._in_pool = ZoneInfo(settings.timezone), in_pool
        self._events: list[tuple[Span, Event]] = []
        for event in settings.events:
            start = round(event.start.replace(tzinfo=event.start.tzinfo or zone).timestamp() * SECOND)
            first = start // settings.step + 1
            self._events.append((Span(first, max(first, step_of(start + event.lasts, settings.step))), event))
        self._events.sort(key=lambda entry: entry[0])

    def adjust(
        self,
        reader: HistoryReader,
        slots: Ints,
        origins: Ints,
        horizons: Ints,
        median: Floats,
        spread: Floats,
    ) -> Mask:
        """Change in place the forecasts, by horizon and row, that begin or end in an event. Says which."""
        changed, due = np.zeros(median.shape, bool), origins + horizons[:, None]
        for span, event in self._events:
            if span.first > due.max() or span.last < origins.min():
                continue
            in_pool = event.pool is None or self._in_pool(slots, event.pool)
            at = np.nonzero((span.holds(origins) | span.holds(due)) & in_pool)
            earlier = [old for old, other in self._events if old.last < span.first and _alike(other, event)]
            rows = _Rows(reader, slots[at[1]], origins[at[1]])
            expected, modelled = rows.expected(due[at], span, earlier[-PRECEDENTS:]), median[at]
            # With no precedent, expect at least an ordinary day afterwards, and allow for a rush meanwhile.
            is_new, is_over = np.isnan(expected), due[at] > span.last
            unprecedented = np.where(is_over, np.fmax(modelled, rows.ordinary(due[at])), modelled)
            median[at] = np.where(is_new, unprecedented, expected)
            rush = UNPRECEDENTED_RISE * modelled * (is_new & (rows.origins < span.first))
            spread[at] += rush + np.abs(median[at] - modelled) / 3
            changed[at] = True
        return changed


def _alike(one: Event, other: Event) -> bool:
    return one.kind == other.kind and one.pool in (None, other.pool)


class _Rows(NamedTuple):
    reader: HistoryReader
    slots: Ints
    origins: Ints

    def known(self, steps: Ints) -> Floats:
        return np.where(steps <= self.origins, self.reader.read(self.slots, steps), np.nan)

    def ordinary(self, steps: Ints) -> Floats:
        return trimmed_mean(self.known(self.reader.clock.days_before(steps, ORDINARY_DAYS))) + 1e-9

    def expected(self, due: Ints, span: Span, precedents: list[Span]) -> Floats:
        """Load at `due`: that of an ordinary day, times what precedents made of theirs. NaN if unknown."""
        if not precedents:
            return np.full(len(due), np.nan)

        def usual_in_event(steps: Ints) -> Floats:
            twins = (span.twin(steps, precedent) for precedent in precedents)
            effects = np.stack([self.known(twin) / self.ordinary(twin) for twin in twins])
            return np.asarray(self.ordinary(steps) * np.minimum(trimmed_mean(effects), 20))

        # Today may run above or below the precedents; the slack keeps near-empty servers from saying much.
        slack = 0.1 * self.ordinary(self.origins)
        today = (self.known(self.origins) + slack) / (usual_in_event(self.origins) + slack)
        return np.asarray(usual_in_event(due) * np.clip(np.nan_to_num(today, nan=1), 0.25, 4))
