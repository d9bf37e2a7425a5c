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
    lower: Floats
    median: Floats
    upper: Floats
    accuracy: Accuracy


class RawPredictions(NamedTuple):
    """What the model and the baselines expect, by row."""

    slots: Ints
    observed: Floats
    whole: Mask
    medians: Floats  # by row, horizon and each of METHODS
    above: Floats  # by row and horizon: from the model's median to its upper bound
    below: Floats  # likewise, to its lower bound
    planned: Mask  # likewise: the calendar had a say

    @classmethod
    def empty(cls, slots: Ints, observed: Floats, horizons: int) -> Self:
        shape = (len(slots), horizons)
        whole, medians = np.empty(len(slots), bool), np.empty((*shape, len(FORECAST_METHODS)))
        return cls(slots, observed, whole, medians, np.empty(shape), np.empty(shape), np.zeros(shape, bool))

    def rows(self, which: Ints | slice) -> Self:
        return type(self)(*(column[which] for column in self))

    def put(self, rows: Ints, part: Self) -> None:
        for column, values in zip(self, part, strict=True):
            column[rows] = values


class ForecastStream:
    """The forecasts of one quantity that are still to be scored. Each reading scores them once."""

    def __init__(self, reader: HistoryReader, horizons: Ints, is_long: Mask) -> None:
        """Long-range forecasts are scored but not corrected, as their errors come too late to steer by."""
        self.reader, self.horizons, self.is_long = reader, horizons, is_long
        self.scorecard = Scorecard(~is_long, memory=max(96, min(1440, DAY // reader.clock.step)))
        self.newest = -1  # the latest origin so far
        self._calibration = Calibration(len(horizons))
        # Each horizon has a ring of the forecasts still to be scored, with room for late samples, and all
        # rings share one array. An entry holds the medians of METHODS, the median and both bounds that were
        # served, and whether it is to correct later ones.
        self._ring_sizes = horizons + STALE_STEPS
        self._pending: Floats = np.empty((0, self._ring_sizes.sum(), len(FORECAST_METHODS) + 4), np.float32)
        self._origins = np.full(self._ring_sizes.sum(), -1)
        self._scored_until: Ints = np.empty(0, np.int64)

    def issue(self, origin: int, raw: RawPredictions) -> Forecast:
        """Score the forecasts that fall due at this step, then calibrate the new ones."""
        slots, step = raw.slots, self.reader.clock.step
        if len(slots) and slots[-1] >= len(self._pending):
            self._reserve(int(slots[-1] * 1.1) + 1)
        self._score(origin, slots, raw.observed)

        lower, corrected, upper = self._calibration.apply(
            slots, raw.medians[..., 0], raw.above, raw.below, raw.planned
        )
        medians = np.dstack([corrected, raw.medians[..., 1:]])
        method = np.where(raw.planned, 0, self.scorecard.methods_for(slots))  # baselines know no calendar
        served = np.take_along_axis(medians, method[..., None], axis=-1)[..., 0]
        bounds = np.minimum(served, lower), np.maximum(served, upper)
        entries = np.dstack([medians, served, *bounds, ~(raw.planned | self.is_long)])
        entries[raw.whole] = np.rint(entries[raw.whole])  # a quantile of head counts is a head count

        ring = self._ring(origin)
        self._pending[:, ring], self._origins[ring], self.newest = np.nan, origin, origin
        self._pending[slots[:, None], ring] = entries
        *_, median, lower, upper, _ = entries.transpose(2, 0, 1)
        accuracy, horizons = self.scorecard.accuracy(), self.horizons * step
        return Forecast(origin * step, horizons, slots, raw.observed, lower, median, upper, accuracy)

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
            "width": self._calibration.above.fleet,
            "lower_width": self._calibration.below.fleet,
            "sums": self.scorecard.sums,
        }

    def restore(self, state: State) -> None:
        """Each horizon that the state has too takes up its scores."""
        horizons = self.horizons * self.reader.clock.step
        _, own, stored = np.intersect1d(horizons, state["horizons"], return_indices=True)
        for width, name in ((self._calibration.above, "width"), (self._calibration.below, "lower_width")):
            width.fleet[own] = state[name][stored] * ~self.is_long[own] if name in state else 0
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
        *medians, lower, upper, corrects = self._pending[slots[:, None], ring].transpose(2, 0, 1)
        misses = observed - np.array(medians)
        scored = ~np.isnan(upper) & (self._origins[ring] == step - self.horizons)
        self.scorecard.add(slots, np.abs(misses), observed <= upper, scored)
        corrects = scored & (corrects > 0)
        self._calibration.above.learn(slots, np.where(corrects, upper - medians[-1], 0), observed <= upper)
        self._calibration.below.learn(slots, np.where(corrects, medians[-1] - lower, 0), observed >= lower)
        self._calibration.learn_shift(slots, np.sign(np.where(corrects, misses[0], 0)))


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
