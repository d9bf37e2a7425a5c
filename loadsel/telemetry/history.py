"""What the forecaster and the planner may see of the store."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.settings import Settings
from loadsel.telemetry.batch import FACTS
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.metric_names import LOAD, QUEUE, REJECTED_LOAD, is_derived
from loadsel.telemetry.ring_buffer import MetricMatrices
from loadsel.telemetry.series_index import SeriesIndex, SymbolTable


@dataclass(frozen=True)
class History:
    """A live view of the closed steps and the latest readings, for reading only. Missing is NaN."""

    settings: Settings
    index: SeriesIndex
    latest: Latest
    zones: SymbolTable
    _matrices: MetricMatrices

    def __contains__(self, matrix: str) -> bool:
        return matrix in self._matrices

    @property
    def newest(self) -> int:
        """The last closed step, or 0 before any has closed."""
        return self._matrices.newest or 0

    @property
    def length(self) -> int:
        """The steps from the first reading to the newest, as far as memory holds them."""
        oldest = self._matrices.oldest
        return 0 if oldest is None else min(self.newest - oldest, self._matrices.depth)

    @property
    def signals(self) -> list[str]:
        """The metrics, besides load, that a forecast may use."""
        return [m for m in self._matrices.metrics if not is_derived(m) and m not in (*FACTS, REJECTED_LOAD)]

    def read(self, matrix: str, slots: Ints, steps: Ints) -> Floats:
        """The cells at `slots` and `steps`, which broadcast against each other."""
        return self._matrices.read(matrix, slots, steps)

    def demand(self, slots: Ints, steps: Ints) -> Floats:
        """Load and the queue behind it, since a full server hides what players want."""
        load = self.read(LOAD, slots, steps)
        if QUEUE in self:
            load += np.nan_to_num(self.read(QUEUE, slots, steps))
        return load
