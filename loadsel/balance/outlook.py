"""The forecasts that a plan is made from."""

from dataclasses import dataclass, field

import numpy as np

from loadsel.arrays import Floats
from loadsel.forecast.track import Forecast


@dataclass(frozen=True)
class Outlook:
    """Everything forecast from one origin."""

    servers: Forecast
    pools: Forecast
    peaks: dict[str, Forecast] = field(default_factory=dict)  # of each plane that has a limit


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
