"""Weeks of hourly load, taken apart into a level for each day and a shape within the week.

Load is in units of the series' mean. The small amounts that are added to it keep ratios of near zeros tame.
"""

import numpy as np

from loadsel.arrays import Floats, known_or
from loadsel.forecast.long_range.statistics import blurred, mean, median, ratio

WEEKS = 8
DAYS_AGO = np.arange(7 * WEEKS, dtype=np.float32)
# By day, the week around it. Each day is set against that, so that growth does not pass for a weekly habit.
AROUND = (np.abs(DAYS_AGO - np.clip(DAYS_AGO, 3, len(DAYS_AGO) - 4)[:, None]) <= 3).astype(np.float32)


class Decomposition:
    """The latest day or week comes first, and ends with the origin's hour. All arrays are by row first."""

    def __init__(self, window: Floats) -> None:
        self.hours = window
        self.days = np.ascontiguousarray(window.reshape(len(window), -1, 24)[:, ::-1])
        self.usual_day = known_or(mean(self.days, fading(14)[:, None]), 1) + np.float32(1e-4)
        self.level = ratio(self.days, self.usual_day[:, None])  # by day
        self.residual = self.days - self.level[..., None] * self.usual_day[:, None]

        week_level = mean(self.level[:, None], AROUND, axis=2) + 0.02
        of_week = (self.level / week_level).reshape(-1, WEEKS, 7)
        typical = (median(of_week) + mean(of_week, fading(28)[::7, None])) / 2
        weekday = np.tile(np.maximum(known_or(typical, 1), 0.1), WEEKS)
        self.weekday = weekday / weekday.mean(axis=1, keepdims=True)  # by day: how such a day compares
        self.steady = self.level / self.weekday  # the level, as if every weekday were alike

        shapes = self.days / ((self.steady + week_level) / 2)[..., None]
        self.day_shapes, self.week_shapes = shapes / self.weekday[..., None], by_week(shapes)
        self.daily = known_or(mean(self.day_shapes, fading(14)[:, None]), self.usual_day)
        alike = (self.weekday[:, 6::-1, None] * self.daily[:, None]).reshape(-1, 168)
        self.weekly = known_or(mean(self.week_shapes, fading(28)[::7, None]), alike)

    def smooth_weekly(self, across_days: bool = False) -> Floats:
        """What sets a weekday apart from any day changes slowly, so its neighbours average out noise."""
        any_day = np.tile(self.daily, 7) + 0.05
        apart = blurred(blurred((self.weekly + 0.05) / any_day))
        return np.asarray((blurred(apart, 24) if across_days else apart) * any_day - 0.05)

    def levels(self) -> dict[str, Floats]:
        """Estimates of the level over shorter and longer times, each as a column."""
        steady, lately, usual = self.steady, self.days[:, 0], self.weekly + 0.02
        month = known_or(mean(steady, fading(14)), 1)
        week = known_or(mean(steady[:, :7]), month)
        levels = {
            "month": month,
            "month_median": known_or(median(steady[:, :28]), month),
            "week": week,
            "week_median": median(steady[:, :7]),
            "days": mean(steady, fading(1.5)),
            "day": steady[:, 0],
            "hours": ratio(lately[:, -6:], usual[:, -6:]),
            "hour": ratio(lately[:, -1:], usual[:, -1:]),
            "week_before": mean(steady[:, 7:14]),
            "two_weeks_before": known_or(mean(steady[:, 14:21]), month),
            "plain_day": self.level[:, 0],
        }
        return {name: known_or(level, week)[:, None] for name, level in levels.items()}

    def growth(self, hours: int) -> Floats:
        """Of the last hours, on the same ones of the week before, as a column."""
        lately, before = self.hours[:, -hours:], self.hours[:, -hours - 168 : -168]
        return known_or(ratio(lately + 0.02, before + 0.02), 1)[:, None]


def by_week(days: Floats) -> Floats:
    """By row, week and hour of the week, whose first hour is the one after the origin's."""
    return days.reshape(len(days), WEEKS, 7, 24)[:, :, ::-1].reshape(len(days), WEEKS, 168)


def fading(half_life: float) -> Floats:
    """Weights, by day."""
    return np.asarray(0.5 ** (DAYS_AGO / half_life), np.float32)
