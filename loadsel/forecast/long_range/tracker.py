"""Keeps the hourly load up to date with the store, and forecasts from it."""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.calendar import Calendar
from loadsel.forecast.long_range.features import WINDOW
from loadsel.forecast.long_range.forecaster import HourlyForecaster, Series
from loadsel.forecast.long_range.outlook import Outlook
from loadsel.settings import Settings
from loadsel.telemetry.history import History
from loadsel.telemetry.hourly import HourlyLoad
from loadsel.times import DAY, HOUR, YEAR

LONG_RANGE = DAY


def is_long(horizons: Ints, settings: Settings) -> Ints:
    """Which of these horizons, in steps, are forecast from hours. A longer step has no hours to go by."""
    return (horizons * settings.step >= LONG_RANGE) & (settings.step <= HOUR)


class LongRange:
    def __init__(self, history: History) -> None:
        self.totals, self.calendar = HourlyLoad(), Calendar(history.settings)
        self._history, self._settings = history, history.settings
        self._keeps_servers = is_long(np.array(self._settings.horizon_steps), self._settings).any()
        self._servers = HourlyLoad()
        self._seen = 0  # the steps up to this one have been taken in, if their hour has ended
        self._outlook: Outlook | None = None

    def take_in(self, changed: int | None) -> None:
        """Add the hours that have ended, and redo those from a step that has changed."""
        history, index = self._history, self._history.index
        first = self._seen + 1 if changed is None else min(self._seen + 1, changed)
        self._seen = history.newest
        self.totals = self.totals.updated(history, index.pools, first, keep=YEAR // HOUR)
        if self._keeps_servers:
            kept = {name: hours for name, hours in self._servers.by_name.items() if name in index.servers}
            self._servers = HourlyLoad(kept).updated(history, index.servers, first, keep=WINDOW + 24)

    def start_again(self) -> None:
        """Have the next `take_in` read all of history."""
        self._seen = 0

    def outlook(self) -> Outlook:
        """The same one for as long as nothing changes, so that its work is done once."""
        origin = self._history.newest * self._settings.step // HOUR
        pools = tuple(sorted({*self._history.index.pools, *self.calendar.pools}))
        last = self._outlook
        made_of = last and (last.origin, last.pools, last.forecaster.totals, last.forecaster.calendar)
        if last is None or made_of != (origin, pools, self.totals, self.calendar):
            self._outlook = last = Outlook(self._forecaster(), origin, pools)
        return last

    def forecast(self, slots: Ints, origins: Ints, horizons: Ints) -> Floats:
        """The lower bound, median and upper bound of single steps, by row and horizon."""
        step, forecaster = self._settings.step, self._forecaster()
        found, hours = np.empty((3, len(slots), len(horizons))), origins * step // HOUR
        for hour in np.unique(hours).tolist():
            rows = np.flatnonzero(hours == hour)
            distinct, of = np.unique(slots[rows], return_inverse=True)
            series = list(map(self._series, distinct.tolist()))
            # An hour's mean stands for its middle, and a step lies between two of those.
            places = ((2 * (origins[rows, None] + horizons) - 1) * step + HOUR) / (2 * HOUR)
            targets, ends = np.unique([np.floor(places), np.ceil(places)], return_inverse=True)
            targets, ends = targets.astype(np.int64), ends.reshape(2, *places.shape)
            lower, median, upper = forecaster.forecast(series, hour, targets)
            within = median * (forecaster.peak_ratios(series, hour, targets) - 1)  # steps vary about the mean
            lower, upper = (
                median - np.hypot(median - lower, within),
                median + np.hypot(upper - median, within),
            )
            before, after = (np.array([lower, median, upper])[:, of[:, None], end] for end in ends)
            found[:, rows] = before + (after - before) * (places % 1)
        return np.maximum(found, 0)

    def _forecaster(self) -> HourlyForecaster:
        return HourlyForecaster(self._settings, self.calendar, self.totals)

    def _series(self, slot: int) -> Series:
        index = self._history.index
        pool = int(index.pool_of[slot])
        hours = (self.totals if pool == slot else self._servers)[index.names[slot]]
        return Series(hours, index.names[pool], is_total=pool == slot)
