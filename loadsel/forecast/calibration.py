"""Online correction: recent errors adjust the model's forecasts, and say when a baseline should serve."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown
from loadsel.forecast.network import UPPER

FORECAST_METHODS = ("model", "last_value", "yesterday")
MIN_STEPS = 12  # of evidence, before a baseline may take over
TAKEOVER_RATIO = 0.98  # a baseline must be clearly better, or the two would take turns by chance

FLEET_RATE, UPPER_RANGE = 0.01, (0, 1.5)
LOWER_RANGE = (-1.5, 1.5)  # the model gives one spread, and load jumps up more than down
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

    def __init__(self, contested: Mask, memory: int) -> None:
        """A baseline may take over the `contested` horizons. Older results fade over `memory` steps."""
        self._contested, horizons = contested, len(contested)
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
        is_better &= self._contested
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


class Width:
    """Each miss widens a bound and each hit narrows it, in steps that balance at the wanted coverage.

    Widths are logarithms of a factor on the model's spread: one for the fleet, and one for each series.
    """

    def __init__(self, horizons: int, fleet_range: tuple[float, float]) -> None:
        self.fleet, self._fleet_range = np.zeros(horizons), fleet_range
        self.own: Floats = np.empty((0, horizons))

    def factor(self, slots: Ints) -> Floats:
        return np.asarray(np.exp(self.fleet + self.own[slots]))

    def learn(self, slots: Ints, spread: Floats, covered: Mask) -> None:
        """A bound with no `spread` from its median, as an empty server's, says nothing about width."""
        surprise = np.where(spread > 0, UPPER - covered, 0)
        fleet = (np.sqrt(spread) * surprise).sum(axis=0) / np.sqrt(spread.sum(axis=0) + 1e-30)
        self.fleet = np.clip(self.fleet + FLEET_RATE * np.minimum(fleet, MAX_SURPRISE), *self._fleet_range)
        self.own[slots] = np.clip(OWN_FADING * self.own[slots] + OWN_RATE * surprise, *OWN_RANGE)


class Calibration:
    """The corrections to one stream's medians and bounds."""

    def __init__(self, horizons: int) -> None:
        self.above, self.below = Width(horizons, UPPER_RANGE), Width(horizons, LOWER_RANGE)
        self._shift: Floats = np.empty((0, horizons))  # of each series' median, in spreads

    def apply(
        self, slots: Ints, median: Floats, above: Floats, below: Floats, planned: Mask
    ) -> tuple[Floats, Floats, Floats]:
        """The lower bound, median and upper bound. What is allowed for an event is never cut."""
        median = np.maximum(median + self._shift[slots] * above * ~planned, 0)
        lower = np.maximum(median - below * self.below.factor(slots), 0)
        return lower, median, median + above * np.maximum(self.above.factor(slots), planned)

    def learn_shift(self, slots: Ints, side: Floats) -> None:
        """`side` is the sign of the median's error."""
        self._shift[slots] = SHIFT_FADING * self._shift[slots] + SHIFT_RATE * side

    def reserve(self, slots: int) -> None:
        self._shift = grown(self._shift, slots, 0)
        for width in (self.above, self.below):
            width.own = grown(width.own, slots, 0)

    def clear(self, slots: Ints) -> None:
        self.above.own[slots] = self.below.own[slots] = self._shift[slots] = 0
