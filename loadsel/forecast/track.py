"""A running stream of forecasts for one quantity, which learns from how its earlier ones fared."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.forecast.calibration import Calibration
from loadsel.forecast.past import Past
from loadsel.forecast.scorecard import METHODS, Accuracy, Scorecard
from loadsel.telemetry.totals import CARRY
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
    planned: Mask  # by row and horizon: the calendar had a say

    def rows(self, which: slice) -> Self:
        return type(self)(*(column[which] for column in self))


class Track:
    def __init__(self, past: Past, horizons: Ints) -> None:
        self.past, self.horizons = past, horizons
        self.scorecard = Scorecard(len(horizons), memory=max(96, min(1440, DAY // past.clock.step)))
        self.newest = -1  # the latest origin so far
        self._calibration = Calibration(len(horizons))
        # Each horizon has a ring of the forecasts still to be judged, with room for late samples, and all
        # rings share one array. An entry holds the medians of METHODS, then the median and bound served.
        self._ring_sizes = horizons + CARRY
        self._pending: Floats = np.empty((0, self._ring_sizes.sum(), len(METHODS) + 2), np.float32)
        self._origins = np.full(self._ring_sizes.sum(), -1)
        self._judged_until: Ints = np.empty(0, np.int64)

    def issue(self, origin: int, guesses: Guesses) -> Forecast:
        """Judge the forecasts that fall due at this step, then calibrate the new ones."""
        slots, step = guesses.slots, self.past.clock.step
        if len(slots) and slots[-1] >= len(self._pending):
            self._reserve(int(slots[-1] * 1.1) + 1)
        self._judge(origin, slots, guesses.observed)

        corrected, bound = self._calibration.apply(slots, guesses.medians[..., 0], guesses.spread)
        medians = np.dstack([corrected, guesses.medians[..., 1:]])
        method = np.where(guesses.planned, 0, self.scorecard.methods_for(slots))  # baselines know no calendar
        served = np.take_along_axis(medians, method[..., None], axis=-1)[..., 0]
        entries = np.dstack([medians, served, np.maximum(served, bound)])
        entries[guesses.whole] = np.rint(entries[guesses.whole])  # a quantile of head counts is a head count

        ring = self._ring(origin)
        self._pending[:, ring], self._origins[ring], self.newest = np.nan, origin, origin
        self._pending[slots[:, None], ring] = entries
        median, upper, accuracy = entries[..., -2], entries[..., -1], self.scorecard.accuracy()
        return Forecast(origin * step, self.horizons * step, slots, guesses.observed, median, upper, accuracy)

    def rewind(self, newest: int) -> None:
        """History has changed further back than late samples reach, and now ends at `newest`."""
        self.past.rhythms.forget()
        self._judged_until[self._judged_until > newest] = -1  # the clock was set back

    def clear(self, slots: Ints) -> None:
        if len(slots := slots[slots < len(self._pending)]):
            self._pending[slots], self._judged_until[slots] = np.nan, -1
            self._calibration.clear(slots)
            self.scorecard.clear(slots)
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

    def _reserve(self, slots: int) -> None:
        self._pending, self._judged_until = (
            grown(self._pending, slots, np.nan),
            grown(self._judged_until, slots, -1),
        )
        self._calibration.reserve(slots)
        self.scorecard.reserve(slots)

    def _ring(self, origins: Ints | int) -> Ints:
        return np.asarray(np.cumsum(self._ring_sizes) - self._ring_sizes + origins % self._ring_sizes)

    def _judge(self, step: int, slots: Ints, observed: Floats) -> None:
        """Each reading counts once, though a late sample or a new model brings its step round again."""
        is_new = ~np.isnan(observed) & (self._judged_until[slots] < step)
        slots, observed = slots[is_new], observed[is_new, None]
        self._judged_until[slots] = step
        ring = self._ring(step - self.horizons)
        *medians, bound = self._pending[slots[:, None], ring].transpose(2, 0, 1)
        misses, covered = observed - np.array(medians), observed <= bound
        judged = ~np.isnan(bound) & (self._origins[ring] == step - self.horizons)
        self.scorecard.add(slots, np.abs(misses), covered, judged)
        # A bound that sits on the median, as an empty server's does, says nothing about width.
        spread = np.where(judged, bound - medians[-1], 0)
        self._calibration.learn(slots, spread, covered, side=np.sign(np.where(judged, misses[0], 0)))
