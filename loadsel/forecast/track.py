"""A running stream of forecasts for one quantity, which learns from how its earlier ones fared."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.forecast.network import UPPER
from loadsel.forecast.past import Past
from loadsel.forecast.scorecard import METHODS, Accuracy, Scorecard
from loadsel.times import DAY

FLEET_WIDENING, OWN_WIDENING, OWN_FADING = 0.03, 0.06, 0.998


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
        # Bounds are the model's, widened for the fleet and then for each series. These are logarithms.
        self._fleet_width = np.zeros(len(horizons))
        self._own_width: Floats = np.empty((0, len(horizons)))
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
            self._own_width = grown(self._own_width, len(self._pending), 0)
        ring = self._ring_starts + origin % self.horizons
        self._judge(slots, guesses.observed, ring, is_due=self._origins[ring] == origin - self.horizons)

        median = guesses.medians[:, np.arange(len(ring)), self.scorecard.best()]
        bound = guesses.medians[..., 0] + guesses.spread * np.exp(self._fleet_width + self._own_width[slots])
        entries = np.dstack([guesses.medians, median, np.maximum(median, bound)])
        entries[guesses.whole] = np.rint(entries[guesses.whole])  # a quantile of head counts is a head count
        self._pending[:, ring], self._origins[ring], self.newest = np.nan, origin, origin
        self._pending[slots[:, None], ring] = entries
        median, upper = entries[..., -2], entries[..., -1]
        accuracy = self.scorecard.accuracy()
        return Forecast(origin * step, self.horizons * step, slots, guesses.observed, median, upper, accuracy)

    def clear(self, slots: Ints) -> None:
        if len(slots := slots[slots < len(self._pending)]):
            self._pending[slots], self._own_width[slots] = np.nan, 0
            self.past.rhythms.forget(slots)

    def state(self) -> State:
        return {
            "horizons": self.horizons * self.past.clock.step,
            "width": self._fleet_width,
            "sums": self.scorecard.sums,
        }

    def restore(self, state: State) -> None:
        if np.array_equal(state["horizons"], self.horizons * self.past.clock.step):
            self._fleet_width, self.scorecard.sums = state["width"], state["sums"]

    def _judge(self, slots: Ints, observed: Floats, ring: Ints, is_due: Mask) -> None:
        pending = np.moveaxis(self._pending[slots[:, None], ring], -1, 0)
        misses = observed[:, None] - pending
        judged, covered = ~np.isnan(misses[-1]) & is_due, misses[-1] <= 0
        self.scorecard.add(np.abs(misses[:-1]), covered, judged)

        # A bound on the median cannot be narrowed, so it must not narrow those of busier series.
        telling = judged & ((pending[-1] > pending[-2] + 1e-12) | ~covered)
        surprise = np.where(telling, UPPER - covered, 0)
        fleet = FLEET_WIDENING * surprise.sum(axis=0) / np.sqrt(np.maximum(telling.sum(axis=0), 1))
        self._fleet_width = np.clip(self._fleet_width + fleet, -0.3, 1.5)
        self._own_width[slots] = np.clip(
            OWN_FADING * self._own_width[slots] + OWN_WIDENING * surprise, -0.7, 1.5
        )
