"""Every pool's next two weeks, from one hour. Each part is worked out for its first reader."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.long_range.features import FURTHEST
from loadsel.forecast.long_range.forecaster import HourlyForecaster
from loadsel.times import HOUR, step_of

# Coverage is measured from origins so many hours ago, at targets so far ahead. Neither favours a time of day.
TRIAL_ORIGINS = (26, 52, 78, 104, 130, 180, 230, 304, 378, 452, 526, 600)
TRIAL_AHEAD = np.arange(7, 169, 7)
MIN_HISTORY, MIN_CHECKED = 12, 8  # hours before an origin, and readings


class PoolOutlook(NamedTuple):
    """By hour. NaN where the pool has no past to go by."""

    lower: Floats
    median: Floats
    upper: Floats
    peak: Floats  # the upper bound of the hour's highest step


class Coverage(NamedTuple):
    """The shares of past hours that kept within the bounds which a plan would have given."""

    lower: float
    upper: float
    hours: int


@dataclass(frozen=True, eq=False)
class Outlook:
    """It never changes, so any thread may read it."""

    forecaster: HourlyForecaster
    origin: int  # the number of the last hour that has ended
    pools: tuple[str, ...]

    def of(self, pool: str, hours: Ints) -> PoolOutlook:
        if pool not in self._by_pool:
            return PoolOutlook(*np.full((4, len(hours)), np.nan))
        return PoolOutlook(*self._by_pool[pool][:, hours - self.origin - 1])

    @cached_property
    def _by_pool(self) -> dict[str, Floats]:
        series = list(map(self.forecaster.total, self.pools))
        # The origin is older than the advice by up to a step.
        targets = self.origin + 1 + np.arange(FURTHEST + 2 + step_of(self.forecaster.settings.step, HOUR))
        lower, median, upper = self.forecaster.forecast(series, self.origin, targets)
        peak = upper * self.forecaster.peak_ratios(series, self.origin, targets)
        return dict(zip(self.pools, np.stack([lower, median, upper, peak], axis=1), strict=True))

    @cached_property
    def coverage(self) -> dict[str, Coverage]:
        """Of the pools that have enough history to tell."""
        tallies = {pool: np.zeros(3, int) for pool in self.pools}
        every = list(map(self.forecaster.total, self.pools))
        for ago in TRIAL_ORIGINS:
            origin = self.origin - ago
            series = [each for each in every if each.hours.first + MIN_HISTORY <= origin]
            targets = origin + TRIAL_AHEAD[ago >= TRIAL_AHEAD]
            lowers, _, uppers = self.forecaster.forecast(series, origin, targets)
            for each, lower, upper in zip(series, lowers, uppers, strict=True):
                actual = each.hours.read(targets)
                tallies[each.pool] += np.sum([actual >= lower, actual <= upper, actual + upper >= 0], axis=1)
        return {
            pool: Coverage(float(lower / hours), float(upper / hours), int(hours))
            for pool, (lower, upper, hours) in tallies.items()
            if hours >= MIN_CHECKED
        }

    @property
    def overall_coverage(self) -> float | None:
        """Of the upper bound, over all pools."""
        hours = sum(each.hours for each in self.coverage.values())
        return sum(each.upper * each.hours for each in self.coverage.values()) / hours if hours else None
