"""The history of a set of series, as features see it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loadsel.arrays import Floats, Ints, Mask, ReadCells
from loadsel.clock import Clock
from loadsel.forecast.features.autoregression import AutoregressionCache
from loadsel.telemetry.ring_buffer import unknown
from loadsel.times import DAY, step_of


@dataclass(frozen=True)
class HistoryReader:
    read: ReadCells
    clock: Clock
    pool_of: Callable[[Ints], Ints]
    phase: ReadCells = unknown  # how far through each step its samples came
    lead: ReadCells = unknown  # each step's last sample, less its mean
    stagger: Callable[[Ints], Ints] = np.zeros_like  # any number that stays with each series
    clocks: Callable[[Ints], dict[Clock, Mask]] | None = None  # if pools may differ from `clock`
    autoregressions: AutoregressionCache = field(default_factory=AutoregressionCache)

    def by_clock(self, slots: Ints) -> list[tuple["HistoryReader", Mask]]:
        """A reader for each clock, and which of the series live by it."""
        clocks = self.clocks(slots) if self.clocks else {self.clock: np.ones(len(slots), bool)}
        return [(replace(self, clock=clock), is_its) for clock, is_its in clocks.items()]

    def windows(self, slots: Ints, origins: Ints, length: int) -> Floats:
        """Each row's last `length` cells. Rows that overlap, as in a replay, are read once."""
        first, last = origins.min(), origins.max()
        if first == last:
            return self.read(slots[:, None], np.arange(first + 1 - length, first + 1))
        series, series_of = np.unique(slots, return_inverse=True)
        if len(series) * (last - first + length) > len(slots) * length:
            return self.read(slots[:, None], origins[:, None] + np.arange(1 - length, 1))
        cells = self.read(series[:, None], np.arange(first + 1 - length, last + 1))
        return np.asarray(sliding_window_view(cells, length, axis=1)[series_of, origins - first])


def yesterday(
    read: ReadCells, clock: Clock, slots: Ints, origins: Ints, horizons: Ints, last: Floats
) -> Floats:
    """The reading a day before each target. For a gap or an outage: the day before, or the last value."""
    ahead = horizons[:, None]
    days = step_of(ahead * clock.step, DAY) + np.arange(2)[:, None, None]
    nearest, before = read(slots, np.minimum(clock.days_before(origins + ahead, days), origins))
    before = np.where(np.isnan(before), last, before)
    return np.where(nearest >= np.minimum(before, last) / 2, nearest, before)
