"""How far above its forecast a pool must be sized, learned from the pool's own errors."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.settings import PoolSettings

# Candidate margins, in spreads. A spread is the distance from a forecast's median to its upper bound.
# Shortage beyond the widest comes from sudden jumps, which a margin could cover only at many times the cost.
TRIED = np.linspace(0, 6, 97)
LEAST_MARGIN = 0.05  # of the forecast, or one spread if that is less
CAUTIOUS = 2.5  # the margin, in spreads, until enough forecasts have been scored
MIN_SCORED = 12  # scored forecasts, below which a pool is still learning
CEILING = 1.5  # times the higher of the forecast and the recent peak, as spreads stay wide after a jump
KEPT = 1 - 1 / 2048  # the share of the running sums and of the peak that survives each step
_STORED_AS = ("unserved", "demand", "judged", "record")


@dataclass
class Margin:
    """The least margin that would have kept the pool's shortage within its share of demand."""

    unserved: Floats = field(default_factory=lambda: np.zeros(len(TRIED)))  # under each candidate margin
    demand: float = 0
    scored: int = 0
    record: float = 0  # the recent peak: the highest total, slowly decaying

    @classmethod
    def restored(cls, state: State) -> Self:
        return cls(*(state[key] for key in _STORED_AS if key in state))

    def state(self) -> State:
        return dict(zip(_STORED_AS, vars(self).values(), strict=True))

    def see(self, actual: float) -> None:
        self.record = float(np.fmax(KEPT * self.record, actual))

    def score(self, actual: float, median: float, spread: float, capacity: float | None) -> None:
        """Add up each candidate's shortage. Rounding up to whole servers gives a small pool free margin."""
        if not (actual >= 0 and median >= 0 and 0 <= spread < np.inf):
            return
        supply = median + TRIED * spread
        if capacity:
            supply = np.ceil(supply / capacity) * capacity

        self.unserved = KEPT * self.unserved + np.maximum(min(actual, supply[-1]) - supply, 0)
        self.demand = KEPT * self.demand + actual
        self.scored += 1

    def spreads(self, shortage: float) -> float:
        allowed = shortage * self.demand
        learned = np.interp(-allowed, -self.unserved, TRIED) if self.unserved[0] > allowed else 0
        trust = self.scored / (self.scored + 2 * MIN_SCORED)
        return float(trust * learned + (1 - trust) * CAUTIOUS)

    def covering(self, median: Floats, spread: Floats, settings: PoolSettings) -> float:
        """The load to provide for, given a forecast for each step ahead."""
        margin = self.spreads(settings.shortage) * spread
        if settings.hides_demand_when_full:  # its errors understate a shortage, so keep a minimum
            margin = np.maximum(margin, np.minimum(spread, LEAST_MARGIN * median))
        covered = (median + margin).max()
        return float(np.minimum(covered, CEILING * max(median.max(), self.record)))
