"""A running stream of forecasts for one quantity, which learns from how its earlier ones fared."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.forecast.calibration import Calibration
from loadsel.forecast.past import Past
from loadsel.forecast.scorecard import METHODS, Accuracy, Scorecard
from loadsel.times import DAY


@dataclass(frozen=True)
class Forecast:
    """Forecasts from one origin, by slot and horizon."""

    origin: int
    horizons: Ints  # durations
    slots: Ints  # in rising order
    observed: Floats  # at the origin; NaN for a series that missed that step
    median: Floats
    upper: Floats
    accuracy: Accuracy


class Guesses(NamedTuple):
    """What the model and the baselines expect, by row."""

    slots: Ints
    observed: Floats
    whole: Mask
    medians: Floats  # by row, horizon and each of METHODS
    spread: Floats  # by row and horizon: from the model's median to its bound

    def rows(self, which: slice) -> Self:
        return type(self)(*(column[which] for column in self))


class Track:
    def __init__(self, past: Past, horizons: Ints) -> None:
        self.past, self.horizons = past, horizons
        self.scorecard = Scorecard(len(horizons), memory=max(96, min(1440, DAY // past.clock.step)))
        self.newest = -1  # the latest origin so far
        self._calibration = Calibration(len(horizons))
        # Each horizon has a ring of the forecasts still to be judged, and all the rings share one array.
        # An entry holds the medians of METHODS, then the median and the bound that were served.
        self._ring_starts = np.cumsum(horizons) - horizons
        self._pending: Floats = np.empty((0, horizons.sum(), len(METHODS) + 2), np.float32)
        self._origins = np.full(horizons.sum(), -1)

    def issue(self, origin: int, guesses: Guesses) -> Forecast:
        """Judge the forecasts that fall due at this step, then calibrate the new ones."""
        slots, step = guesses.slots, self.past.clock.step
        if len(slots) and slots[-1] >= len(self._pending):
            self._pending = grown(self._pending, int(slots[-1] * 1.1) + 1, np.nan)
            self._calibration.reserve(len(self._pending))
        ring = self._ring_starts + origin % self.horizons
        self._judge(slots, guesses.observed, ring, is_due=self._origins[ring] == origin - self.horizons)

        corrected, bound = self._calibration.apply(slots, guesses.medians[..., 0], guesses.spread)
        medians = np.dstack([corrected, guesses.medians[..., 1:]])
        served = medians[:, np.arange(len(ring)), self.scorecard.best()]
        entries = np.dstack([medians, served, np.maximum(served, bound)])
        entries[guesses.whole] = np.rint(entries[guesses.whole])  # a quantile of head counts is a head count
        self._pending[:, ring], self._origins[ring], self.newest = np.nan, origin, origin
        self._pending[slots[:, None], ring] = entries
        median, upper = entries[..., -2], entries[..., -1]
        accuracy = self.scorecard.accuracy()
        return Forecast(origin * step, self.horizons * step, slots, guesses.observed, median, upper, accuracy)

    def clear(self, slots: Ints) -> None:
        if len(slots := slots[slots < len(self._pending)]):
            self._pending[slots] = np.nan
            self._calibration.clear(slots)
            self.past.rhythms.forget(slots)

    def state(self) -> State:
        return {
            "horizons": self.horizons * self.past.clock.step,
            "width": self._calibration.fleet_width,
            "sums": self.scorecard.sums,
        }

    def restore(self, state: State) -> None:
        if np.array_equal(state["horizons"], self.horizons * self.past.clock.step):
            self._calibration.fleet_width, self.scorecard.sums = state["width"], state["sums"]

    def _judge(self, slots: Ints, observed: Floats, ring: Ints, is_due: Mask) -> None:
        *medians, bound = self._pending[slots[:, None], ring].transpose(2, 0, 1)
        misses = observed[:, None] - np.array(medians)
        judged, covered = ~np.isnan(misses[-1]) & is_due, observed[:, None] <= bound
        self.scorecard.add(np.abs(misses), covered, judged)
        # A bound that sits on the median, as an empty server's does, says nothing about width.
        spread = np.where(judged, bound - medians[-1], 0)
        self._calibration.learn(slots, spread, covered, side=np.sign(np.where(judged, misses[0], 0)))
