"""Online correction: recent errors adjust the model's forecasts, and say when a baseline should serve."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown
from loadsel.forecast.network import UPPER

FORECAST_METHODS = ("model", "last_value", "yesterday")
MIN_STEPS = 12  # of evidence, before a baseline may take over
TAKEOVER_RATIO = 0.98  # a baseline must be clearly better, or the two would take turns by chance

FLEET_RATE, FLEET_RANGE = 0.02, (-0.15, 1.5)
OWN_RATE, OWN_FADING, OWN_RANGE = 0.01, 0.999, (-0.4, 1.5)
SHIFT_RATE, SHIFT_FADING = 0.002, 0.99
MAX_SURPRISE = 1.5  # when a whole fleet misses at once, that is one event and not many


@dataclass(frozen=True)
class Accuracy:
    """By horizon. NaN until a forecast has been checked."""

    errors: dict[str, Floats]  # mean absolute errors, of what was served and of each of METHODS
    coverage: Floats  # the share of readings at or under their bound
    serving: list[str]  # which of METHODS gives the median


class Scorecard:
    """Running errors of the model and its baselines, which decide the one that is served."""

    def __init__(self, horizons: int, memory: int) -> None:
        """Older results fade over `memory` steps."""
        self._fading = np.array([1 - 1 / memory, 1 - 8 / memory])[:, None, None]
        # Over a long and a short time, by horizon: the errors of METHODS and of what was served,
        # each baseline's steps won less steps lost, the covered readings, all readings, and the steps.
        self.sums = np.zeros((2, 2 * len(FORECAST_METHODS) + 3, horizons))
        self._own_errors: Floats = np.empty(
            (0, horizons, len(FORECAST_METHODS))
        )  # of each series, over the long time

    def add(self, slots: Ints, errors: Floats, covered: Mask, scored: Mask) -> None:
        """`errors` is by method, series and horizon; what was served comes last."""
        errors = np.where(scored, errors, 0)
        self._own_errors[slots] = self._own_errors[slots] * self._fading[0] + errors[:-1].transpose(1, 2, 0)
        counts, totals = scored.sum(axis=0), errors.sum(axis=1)
        leads = np.sign(totals[0] - totals[1:-1])
        tally = [*totals, *leads, (covered & scored).sum(axis=0), counts, counts > 0]
        self.sums = self.sums * np.where(counts, self._fading, 1) + tally

    def best(self) -> Ints:
        """The method to serve at each horizon. A baseline must also win most steps, not just one outage."""
        errors = self.sums[0, : len(FORECAST_METHODS)]
        leads = self.sums[0, len(FORECAST_METHODS) + 1 : -3]
        steps = self.sums[0, -1]
        is_better = (errors[1:] < TAKEOVER_RATIO * errors[0]) & (leads > 0) & (steps >= MIN_STEPS)
        return np.asarray(np.vstack([errors[0], np.where(is_better, errors[1:], np.inf)]).argmin(axis=0))

    def methods_for(self, slots: Ints) -> Ints:
        """By series and horizon. Large series sway the fleet, so each keeps the model if it suits it."""
        best, own = self.best(), self._own_errors[slots]
        return np.where(own[:, np.arange(len(best)), best] < own[..., 0], best, 0)

    def reserve(self, slots: int) -> None:
        self._own_errors = grown(self._own_errors, slots, 0)

    def clear(self, slots: Ints) -> None:
        self._own_errors[slots] = 0

    def has_drifted(self) -> bool:
        """Whether the model has just lost much of its usual lead over the last value."""
        usual, lately = self.sums[:, 0].sum(axis=1) / (self.sums[:, 1].sum(axis=1) + 1e-30)
        return bool(self.sums[0, -1].max() >= 4 * MIN_STEPS and lately > 1.5 * usual)

    def accuracy(self) -> Accuracy:
        errors, (covered, readings) = self.sums[0, : len(FORECAST_METHODS) + 1], self.sums[0, -3:-1]
        readings = np.where(readings, readings, np.nan)
        named = {
            name: error / readings for name, error in zip((*FORECAST_METHODS, "served"), errors, strict=True)
        }
        return Accuracy(named, covered / readings, [FORECAST_METHODS[method] for method in self.best()])


class Calibration:
    """Each miss widens the bounds and each hit narrows them, in steps that balance at the wanted coverage.

    Widths are logarithms of a factor on the model's spread: one for the fleet, and one for each series.
    """

    def __init__(self, horizons: int) -> None:
        self.fleet_width = np.zeros(horizons)
        self._own_width: Floats = np.empty((0, horizons))
        self._shift: Floats = np.empty((0, horizons))  # of each series' median, in spreads

    def apply(self, slots: Ints, median: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """The corrected median and its bound."""
        median = np.maximum(median + self._shift[slots] * spread, 0)
        return median, median + spread * np.exp(self.fleet_width + self._own_width[slots])

    def learn(self, slots: Ints, spread: Floats, covered: Mask, side: Floats) -> None:
        """`spread` is 0 where nothing is to be learned, and `side` is the sign of the median's error."""
        surprise = np.where(spread > 0, UPPER - covered, 0)
        weight = np.sqrt(spread)
        fleet = (weight * surprise).sum(axis=0) / np.sqrt(spread.sum(axis=0) + 1e-30)
        self.fleet_width = np.clip(
            self.fleet_width + FLEET_RATE * np.minimum(fleet, MAX_SURPRISE), *FLEET_RANGE
        )
        self._own_width[slots] = np.clip(
            OWN_FADING * self._own_width[slots] + OWN_RATE * surprise, *OWN_RANGE
        )
        self._shift[slots] = SHIFT_FADING * self._shift[slots] + SHIFT_RATE * side

    def reserve(self, slots: int) -> None:
        self._own_width, self._shift = grown(self._own_width, slots, 0), grown(self._shift, slots, 0)

    def clear(self, slots: Ints) -> None:
        self._own_width[slots] = self._shift[slots] = 0
