"""How a stream of forecasts has lately fared, beside the baselines."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown

METHODS = ("model", "last_value", "yesterday")
FEWEST_STEPS = 12  # of evidence, before a baseline may take over
MARGIN = 0.98  # a baseline must be clearly better, or the two would take turns by chance


@dataclass(frozen=True)
class Accuracy:
    """By horizon. NaN until a forecast has been checked."""

    errors: dict[str, Floats]  # mean absolute errors, of what was served and of each of METHODS
    coverage: Floats  # the share of readings at or under their bound
    serving: list[str]  # which of METHODS gives the median


class Scorecard:
    def __init__(self, horizons: int, memory: int) -> None:
        """Older results fade over `memory` steps."""
        self._fading = np.array([1 - 1 / memory, 1 - 8 / memory])[:, None, None]
        # Over a long and a short time, by horizon: the errors of METHODS and of what was served,
        # each baseline's steps won less steps lost, the covered readings, all readings, and the steps.
        self.sums = np.zeros((2, 2 * len(METHODS) + 3, horizons))
        self._own_errors: Floats = np.empty((0, horizons, len(METHODS)))  # of each series, over the long time

    def add(self, slots: Ints, errors: Floats, covered: Mask, judged: Mask) -> None:
        """`errors` is by method, series and horizon; what was served comes last."""
        errors = np.where(judged, errors, 0)
        self._own_errors[slots] = self._own_errors[slots] * self._fading[0] + errors[:-1].transpose(1, 2, 0)
        counts, totals = judged.sum(axis=0), errors.sum(axis=1)
        leads = np.sign(totals[0] - totals[1:-1])
        tally = [*totals, *leads, (covered & judged).sum(axis=0), counts, counts > 0]
        self.sums = self.sums * np.where(counts, self._fading, 1) + tally

    def best(self) -> Ints:
        """The method to serve at each horizon. A baseline must also win most steps, not just one outage."""
        errors, leads, steps = (
            self.sums[0, : len(METHODS)],
            self.sums[0, len(METHODS) + 1 : -3],
            self.sums[0, -1],
        )
        is_better = (errors[1:] < MARGIN * errors[0]) & (leads > 0) & (steps >= FEWEST_STEPS)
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
        return bool(self.sums[0, -1].max() >= 4 * FEWEST_STEPS and lately > 1.5 * usual)

    def accuracy(self) -> Accuracy:
        errors, (covered, readings) = self.sums[0, : len(METHODS) + 1], self.sums[0, -3:-1]
        readings = np.where(readings, readings, np.nan)
        named = {name: error / readings for name, error in zip((*METHODS, "served"), errors, strict=True)}
        return Accuracy(named, covered / readings, [METHODS[method] for method in self.best()])
