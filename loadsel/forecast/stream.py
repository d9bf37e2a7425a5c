"""Forecasts, and the stream that issues them and learns from how its earlier ones fared."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.forecast.calibration import FORECAST_METHODS, Accuracy, Calibration, Scorecard
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.telemetry.history import STALE_STEPS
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


class RawPredictions(NamedTuple):
    """What the model and the baselines expect, by row."""

    slots: Ints
    observed: Floats
    whole: Mask
    medians: Floats  # by row, horizon and each of METHODS
    spread: Floats  # by row and horizon: from the model's median to its bound
    planned: Mask  # by row and horizon: the calendar had a say

    def rows(self, which: slice) -> Self:
        return type(self)(*(column[which] for column in self))


class ForecastStream:
    """The forecasts of one quantity that are still to be scored. Each reading scores them once."""

    def __init__(self, reader: HistoryReader, horizons: Ints) -> None:
        self.reader, self.horizons = reader, horizons
        self.scorecard = Scorecard(len(horizons), memory=max(96, min(1440, DAY // reader.clock.step)))
        self.newest = -1  # the latest origin so far
        self._calibration = Calibration(len(horizons))
        # Each horizon has a ring of the forecasts still to be scored, with room for late samples, and all
        # rings share one array. An entry holds the medians of METHODS, then the median and bound served.
        self._ring_sizes = horizons + STALE_STEPS
        self._pending: Floats = np.empty((0, self._ring_sizes.sum(), len(FORECAST_METHODS) + 2), np.float32)
        self._origins = np.full(self._ring_sizes.sum(), -1)
        self._scored_until: Ints = np.empty(0, np.int64)

    def issue(self, origin: int, raw: RawPredictions) -> Forecast:
        """Score the forecasts that fall due at this step, then calibrate the new ones."""
        slots, step = raw.slots, self.reader.clock.step
        if len(slots) and slots[-1] >= len(self._pending):
            self._reserve(int(slots[-1] * 1.1) + 1)
        self._score(origin, slots, raw.observed)

        corrected, bound = self._calibration.apply(slots, raw.medians[..., 0], raw.spread)
        medians = np.dstack([corrected, raw.medians[..., 1:]])
        method = np.where(raw.planned, 0, self.scorecard.methods_for(slots))  # baselines know no calendar
        served = np.take_along_axis(medians, method[..., None], axis=-1)[..., 0]
        entries = np.dstack([medians, served, np.maximum(served, bound)])
        entries[raw.whole] = np.rint(entries[raw.whole])  # a quantile of head counts is a head count

        ring = self._ring(origin)
        self._pending[:, ring], self._origins[ring], self.newest = np.nan, origin, origin
        self._pending[slots[:, None], ring] = entries
        median, upper, accuracy = entries[..., -2], entries[..., -1], self.scorecard.accuracy()
        return Forecast(origin * step, self.horizons * step, slots, raw.observed, median, upper, accuracy)

    def rewind(self, newest: int) -> None:
        """History has changed further back than late samples reach, and now ends at `newest`."""
        self.reader.autoregressions.forget()
        self._scored_until[self._scored_until > newest] = -1  # the clock was set back

    def clear(self, slots: Ints) -> None:
        if len(slots := slots[slots < len(self._pending)]):
            self._pending[slots], self._scored_until[slots] = np.nan, -1
            self._calibration.clear(slots)
            self.scorecard.clear(slots)
            self.reader.autoregressions.forget(slots)

    def state(self) -> State:
        return {
            "horizons": self.horizons * self.reader.clock.step,
            "width": self._calibration.fleet_width,
            "sums": self.scorecard.sums,
        }

    def restore(self, state: State) -> None:
        """Each horizon that the state has too takes up its scores."""
        horizons = self.horizons * self.reader.clock.step
        _, own, stored = np.intersect1d(horizons, state["horizons"], return_indices=True)
        self._calibration.fleet_width[own] = state["width"][stored]
        self.scorecard.sums[..., own] = state["sums"][..., stored]

    def _reserve(self, slots: int) -> None:
        self._pending = grown(self._pending, slots, np.nan)
        self._scored_until = grown(self._scored_until, slots, -1)
        self._calibration.reserve(slots)
        self.scorecard.reserve(slots)

    def _ring(self, origins: Ints | int) -> Ints:
        return np.asarray(np.cumsum(self._ring_sizes) - self._ring_sizes + origins % self._ring_sizes)

    def _score(self, step: int, slots: Ints, observed: Floats) -> None:
        """Each reading counts once, though a late sample or a new model brings its step round again."""
        is_new = ~np.isnan(observed) & (self._scored_until[slots] < step)
        slots, observed = slots[is_new], observed[is_new, None]
        self._scored_until[slots] = step
        ring = self._ring(step - self.horizons)
        *medians, bound = self._pending[slots[:, None], ring].transpose(2, 0, 1)
        misses, covered = observed - np.array(medians), observed <= bound
        scored = ~np.isnan(bound) & (self._origins[ring] == step - self.horizons)
        self.scorecard.add(slots, np.abs(misses), covered, scored)
        # A bound that sits on the median, as an empty server's does, says nothing about width.
        spread = np.where(scored, bound - medians[-1], 0)
        self._calibration.learn(slots, spread, covered, side=np.sign(np.where(scored, misses[0], 0)))


@dataclass(frozen=True)
class Forecasts:
    """Everything forecast from one origin."""

    servers: Forecast
    pools: Forecast
    peaks: dict[str, Forecast] = field(default_factory=dict)  # of each matrix that has a limit


def by_slot(forecast: Forecast, slots: int) -> tuple[Floats, Floats, Floats]:
    """The readings, medians and upper bounds, with a row for every slot; NaN for one with no forecast."""
    observed, (median, upper) = np.full(slots, np.nan), np.full((2, slots, len(forecast.horizons)), np.nan)
    rows = forecast.slots
    observed[rows], median[rows], upper[rows] = forecast.observed, forecast.median, forecast.upper
    return observed, median, upper


def growth(forecast: Forecast, slots: int, window: int) -> Floats:
    """By slot, the change that is forecast over a window. Added to a newer reading, it allows for news."""
    observed, median, _ = by_slot(forecast, slots)
    nearest = int(np.abs(forecast.horizons - window).argmin())
    change = median[:, nearest] - observed
    return np.where(np.isfinite(change), change * min(1, window / forecast.horizons[nearest]), 0)
