"""Planned events. One is expected to change load as the earlier ones of its kind did."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.forecast.cells import middle
from loadsel.forecast.past import Past
from loadsel.settings import Event, Settings
from loadsel.times import SECOND, step_of

ORDINARY_DAYS = np.arange(1, 4)[:, None]
PRECEDENTS = 3
UNPRECEDENTED_RISE = 0.5  # of the median: what the bound allows for the first event of a kind


class Calendar:
    def __init__(self, settings: Settings, in_pool: Callable[[Ints, str], Mask]) -> None:
        zone, self._in_pool = ZoneInfo(settings.timezone), in_pool
        self._events: list[tuple[int, int, Event]] = []  # first step, last step, event
        for event in settings.events:
            start = round(event.start.replace(tzinfo=event.start.tzinfo or zone).timestamp() * SECOND)
            self._events.append(
                (start // settings.step + 1, step_of(start + event.lasts, settings.step), event)
            )
        self._events.sort(key=lambda entry: entry[0])

    def adjust(
        self, past: Past, slots: Ints, origins: Ints, horizons: Ints, median: Floats, spread: Floats
    ) -> None:
        """Change in place the forecasts, by horizon and row, that reach into an event from before it."""
        for first, last, event in self._events:
            if first > origins.max() + horizons.max() or last < origins.min():
                continue
            due = origins + horizons[:, None]
            # Once an event is under way the model sees it in load, but still cannot see its end.
            crosses = ((origins < first) & (due >= first) & (due <= last)) | (
                (origins >= first) & (origins <= last)
            )
            horizon, row = np.nonzero(crosses & (event.pool is None or self._in_pool(slots, event.pool)))
            if not len(row):
                continue
            earlier = [
                start - first for start, end, other in self._events if end < first and _alike(other, event)
            ]
            expected = _expected(past, slots[row], origins[row], due[horizon, row], earlier[-PRECEDENTS:])
            modelled, is_new = median[horizon, row], np.isnan(expected)
            median[horizon, row] = np.where(is_new, modelled, expected)
            doubt = np.where(
                is_new, UNPRECEDENTED_RISE * modelled * (origins[row] < first), abs(expected - modelled) / 3
            )
            spread[horizon, row] += doubt


def _alike(one: Event, other: Event) -> bool:
    return one.kind == other.kind and one.pool in (None, other.pool)


def _expected(past: Past, slots: Ints, origins: Ints, due: Ints, shifts: list[int]) -> Floats:
    """Load at `due`: that of an ordinary day, times what earlier events made of theirs. NaN if unknown."""
    if not shifts:
        return np.full(len(slots), np.nan)

    def known(steps: Ints) -> Floats:
        return np.where(steps <= origins, past.read(slots, steps), np.nan)

    def ordinary(steps: Ints) -> Floats:
        return middle(known(past.clock.days_before(steps, ORDINARY_DAYS))) + 1e-9

    def usual_in_event(steps: Ints) -> Floats:
        effects = np.stack([known(steps + shift) / ordinary(steps + shift) for shift in shifts])
        return np.asarray(ordinary(steps) * np.minimum(middle(effects), 20))

    # Today may run above or below the precedents; the slack keeps near-empty servers from saying much.
    slack = 0.1 * ordinary(origins)
    today = (known(origins) + slack) / (usual_in_event(origins) + slack)
    return np.asarray(usual_in_event(due) * np.clip(np.nan_to_num(today, nan=1), 0.25, 4))
