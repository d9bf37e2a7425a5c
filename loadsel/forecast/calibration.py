"""Online correction of the model's forecasts from their recent errors."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown
from loadsel.forecast.network import UPPER

FLEET_RATE, FLEET_RANGE = 0.02, (-0.15, 1.5)
OWN_RATE, OWN_FADING, OWN_RANGE = 0.01, 0.999, (-0.4, 1.5)
SHIFT_RATE, SHIFT_FADING = 0.002, 0.99
LARGEST_SURPRISE = 1.5  # when a whole fleet misses at once, that is one event and not many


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
            self.fleet_width + FLEET_RATE * np.minimum(fleet, LARGEST_SURPRISE), *FLEET_RANGE
        )
        self._own_width[slots] = np.clip(
            OWN_FADING * self._own_width[slots] + OWN_RATE * surprise, *OWN_RANGE
        )
        self._shift[slots] = SHIFT_FADING * self._shift[slots] + SHIFT_RATE * side

    def reserve(self, slots: int) -> None:
        self._own_width, self._shift = grown(self._own_width, slots, 0), grown(self._shift, slots, 0)

    def clear(self, slots: Ints) -> None:
        self._own_width[slots] = self._shift[slots] = 0
