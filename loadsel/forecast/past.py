"""The past of a set of series, as features see it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loadsel.arrays import Floats, Ints
from loadsel.forecast.cells import Reader
from loadsel.forecast.clock import Clock
from loadsel.forecast.rhythms import Rhythms
from loadsel.telemetry.ring import unknown


@dataclass(frozen=True)
class Past:
    read: Reader
    clock: Clock
    pool_of: Callable[[Ints], Ints]
    phase: Reader = unknown  # how far through each step its samples came
    lead: Reader = unknown  # each step's last sample, less its mean
    stagger: Callable[[Ints], Ints] = np.zeros_like  # any number that stays with each series
    rhythms: Rhythms = field(default_factory=Rhythms)

    def windows(self, slots: Ints, origins: Ints, length: int) -> Floats:
        """Each row's last `length` cells. Rows that overlap, as in a replay, are read once."""
        first, last = origins.min(), origins.max()
        if not 0 < last - first <= length:
            return self.read(slots[:, None], origins[:, None] + np.arange(1 - length, 1))
        series, series_of = np.unique(slots, return_inverse=True)
        cells = self.read(series[:, None], np.arange(first + 1 - length, last + 1))
        return np.asarray(sliding_window_view(cells, length, axis=1)[series_of, origins - first])
