"""What a pool's load was expected to be: its last trusted level, adjusted by its usual daily pattern.

It is read from the stored totals alone, so it is the same after a restart, in a backfill and in a replay.
"""

import math
from functools import cached_property

import numpy as np

from loadsel.arrays import Floats, Ints, lower_median, nan_to_zero
from loadsel.telemetry.demand import NOTABLE_DROP, Estimate, Expectation, Report, estimate
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import HELD, INFERRED, LOAD
from loadsel.times import DAY, HOUR, SECOND, WEEK, step_of

DAYS = np.arange(1, 8)[:, None, None]
MIN_WINDOW, MAX_WINDOW = 3, 60  # steps, in the hour that sets the level
MAX_SEARCH = 6000  # steps, for the last total
MAX_DAILY_RISE = 3
NEAR_ZERO = 0.05  # share of the peak added to both sides of a ratio, as ratios of small loads are noisy
ERROR_POINTS, ERROR_QUANTILE = 168, 0.9
CHANCE = 4  # standard deviations of a head count


def window_steps(step: int) -> int:
    return min(max(HOUR // step, MIN_WINDOW), MAX_WINDOW)


def expected_load(history: History, pool: int, steps: Ints, trusted: Ints) -> tuple[Floats, Floats]:
    """For each step, the load that its last trusted step suggests, and the median of the hour before that."""
    slot, window = np.array(pool), trusted - np.arange(window_steps(history.settings.step))[:, None]
    is_older = np.logical_or.accumulate(history.read(HELD, slot, window) > 0)  # than the last incident
    totals = np.where(is_older, np.nan, history.read(LOAD, slot, window))
    usual = _usual_days(history, slot, np.vstack([steps, window]))
    usual += NEAR_ZERO * np.fmax.reduce(usual, axis=1, keepdims=True) + 1e-30
    # A ratio of 1 joins the median as an extra day, so that a single odd day cannot raise the expectation.
    change = lower_median(np.vstack([usual[:, :1] / usual[:, 1:], np.ones((1, *window.shape))]))
    guesses = totals * np.clip(change * (1 + NEAR_ZERO) - NEAR_ZERO, 0, MAX_DAILY_RISE)
    return guesses[0], lower_median(guesses)


def _usual_days(history: History, slot: Ints, steps: Ints) -> Floats:
    """Demand at these times on earlier days. An outage is filled in only if load was back an hour later."""
    earlier = history.clock(int(slot)).days_before(steps, DAYS)
    usual = history.demand(slot, earlier)
    if (is_held := (inferred := history.read(INFERRED, slot, earlier)) > usual).any():
        later = history.demand(slot, earlier[is_held] + step_of(HOUR, history.settings.step))
        usual[is_held] = np.fmax(usual[is_held], np.minimum(inferred[is_held], later))
    return usual


class Baseline:
    """The load that a pool is expected to have at `step`, judged by the steps before it."""

    def __init__(self, history: History, pool: int, step: int) -> None:
        self._history, self._pool, self._step = history, pool, step
        self._settings = history.settings.pool(history.index.names[pool])
        length, slot = history.settings.step, np.array(pool)
        earlier = step - 1 - np.arange(min(2 * DAY // length, MAX_SEARCH))
        last = earlier[(~np.isnan(history.read(LOAD, slot, earlier))).argmax()]
        held = float(nan_to_zero(history.read(HELD, slot, last))) * SECOND
        self.trusted = int(last) - round(held / length)  # the last step whose demand was not held
        self._total = float(history.read(LOAD, slot, np.array(self.trusted)))
        self.recent, self.settled = (
            float(load[0])
            for load in expected_load(history, pool, np.array([step]), np.array([self.trusted]))
        )
        self._is_held = held > 0

    def estimate(self, load: float, occupancy: float, now: Floats, then: Floats, is_whole: bool) -> Estimate:
        """`now` and `then` are the loads of the reporting servers, at present and at the last trusted step.

        `is_whole` says that no part of the pool can be silent, as a match that stops reporting has ended.
        """
        silent = 0 if is_whole or not self._total > 0 else max(0, 1 - float(np.nansum(then)) / self._total)
        report = Report(load, len(now), occupancy, silent, float(now[np.isnan(then)].sum()))
        is_in_doubt = self._is_held or silent > 0 or load < (1 - NOTABLE_DROP) * self.settled
        # Chance is judged as for a head count. Load may have another unit, so it is capped at two servers.
        carried = math.inf if self._settings.counts_sessions else 2 * (self._settings.capacity or math.inf)
        expected = Expectation(
            recent=self.recent,
            settled=self.settled,
            age=(self._step - self.trusted) * self._history.settings.step,
            is_held=self._is_held,
            usual_error=self._usual_error if is_in_doubt else 0,
            least_drop=min(CHANCE * self.settled**0.5, carried),
        )
        return estimate(report, expected, self._settings.max_hold)

    @cached_property
    def _usual_error(self) -> float:
        """The expectation's usual relative error, over the week before the trusted step."""
        history = self._history
        spacing = max(1, WEEK // history.settings.step // ERROR_POINTS - 1)
        back = np.union1d(np.arange(ERROR_POINTS) * spacing, np.arange(0, 24 * spacing, max(1, spacing // 4)))
        steps = self.trusted - back
        _, expected = expected_load(history, self._pool, steps, steps - 1)
        actual = history.read(LOAD, np.array(self._pool), steps)
        known = (expected > 0) & (actual >= 0)
        errors = np.abs(actual[known] / expected[known] - 1)
        return float(np.quantile(errors, ERROR_QUANTILE, method="lower")) if len(errors) else 0
