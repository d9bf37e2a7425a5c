"""A running stream of forecasts for one quantity, whose bounds learn from how earlier ones fared."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, grown
from loadsel.forecast.features import Reader
from loadsel.forecast.network import UPPER

WIDENING = 0.05


@dataclass(frozen=True)
class Forecast:
    """Forecasts from one origin, by slot and horizon."""

    origin: int
    horizons: Ints  # durations
    slots: Ints  # in rising order
    observed: Floats  # at the origin; NaN for a series that missed that step
    median: Floats
    upper: Floats


class Track:
    def __init__(self, read: Reader, horizons: Ints, step: int) -> None:
        self.read, self.horizons, self._step = read, horizons, step
        self._log_width = np.zeros(len(horizons))
        # Each horizon has a ring of the bounds still to be judged, and all the rings share one array.
        self._ring_starts = np.cumsum(horizons) - horizons
        self._bounds: Floats = np.empty((0, horizons.sum()), np.float32)
        self._origins = np.full(horizons.sum(), -1)

    def issue(self, origin: int, slots: Ints, observed: Floats, median: Floats, spread: Floats) -> Forecast:
        """Judge the bounds that fall due at this step, then calibrate the model's new forecasts."""
        self._bounds = grown(self._bounds, int(slots.max(initial=-1)) + 1, np.nan)
        ring = self._ring_starts + origin % self.horizons
        bounds = self._bounds[slots[:, None], ring]
        judged = ~np.isnan(bounds + observed[:, None]) & (self._origins[ring] == origin - self.horizons)
        surprise = np.where(judged, (observed[:, None] > bounds) - (1 - UPPER), 0)
        self._log_width += WIDENING * surprise.sum(axis=0) / np.sqrt(np.maximum(judged.sum(axis=0), 1))
        self._log_width = np.clip(self._log_width, -0.25, 2)

        upper = median + spread * np.exp(self._log_width)
        self._bounds[:, ring], self._origins[ring] = np.nan, origin
        self._bounds[slots[:, None], ring] = upper
        return Forecast(origin * self._step, self.horizons * self._step, slots, observed, median, upper)

    def clear(self, slots: Ints) -> None:
        self._bounds[slots[slots < len(self._bounds)]] = np.nan
