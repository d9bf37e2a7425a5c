"""How a stream of forecasts has lately fared, beside the baselines."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask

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
        # then the readings that were covered, the readings, and the steps.
        self.sums = np.zeros((2, len(METHODS) + 4, horizons))

    def add(self, errors: Floats, covered: Mask, judged: Mask) -> None:
        """`errors` is by method, series and horizon; what was served comes last."""
        counts = judged.sum(axis=0)
        tally = [*np.where(judged, errors, 0).sum(axis=1), (covered & judged).sum(axis=0), counts, counts > 0]
        self.sums = self.sums * np.where(counts, self._fading, 1) + tally

    def best(self) -> Ints:
        """The method to serve at each horizon."""
        errors, steps = self.sums[0, : len(METHODS)], self.sums[0, -1]
        baseline = 1 + errors[1:].argmin(axis=0)
        return np.where((errors[1:].min(axis=0) < MARGIN * errors[0]) & (steps >= FEWEST_STEPS), baseline, 0)

    def has_drifted(self) -> bool:
        """Whether the model has just lost much of its usual lead over the last value."""
        usual, lately = self.sums[:, 0].sum(axis=1) / (self.sums[:, 1].sum(axis=1) + 1e-30)
        return bool(self.sums[0, -1].max() >= 4 * FEWEST_STEPS and lately > 1.5 * usual)

    def accuracy(self) -> Accuracy:
        *errors, covered, readings, _ = self.sums[0]
        readings = np.where(readings, readings, np.nan)
        named = {name: error / readings for name, error in zip((*METHODS, "served"), errors, strict=True)}
        return Accuracy(named, covered / readings, [METHODS[method] for method in self.best()])
