"""What the forecaster and the planner may see of the store."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.clock import Clock
from loadsel.settings import Settings
from loadsel.telemetry.batch import CAPACITY, FACTS
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.metric_names import INFERRED, LOAD, QUEUE, REJECTED_LOAD, is_derived
from loadsel.telemetry.outliers import plausible_capacities
from loadsel.telemetry.ring_buffer import MetricMatrices
from loadsel.telemetry.series_index import SeriesIndex, SymbolTable

STALE_STEPS = 3  # how long a series that has gone quiet is still forecast and shown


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

    def clock(self, pool: int) -> Clock:
        return Clock(self.settings.step, self.settings.pool(self.index.names[pool]).timezone)

    def by_clock(self, slots: Ints) -> dict[Clock, Mask]:
        """Which of these series live by each clock."""
        pools, pool_of = np.unique(self.index.pool_of[slots], return_inverse=True)
        clocks = [self.clock(pool) for pool in pools.tolist()]
        return {clock: np.array([own == clock for own in clocks])[pool_of] for clock in dict.fromkeys(clocks)}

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

    def estimated(self, slots: Ints, steps: Ints) -> Floats:
        """As `demand`, but through an outage a pool has the demand that was expected of it."""
        demand = self.demand(slots, steps)
        return np.where(self.read(INFERRED, slots, steps) > demand, self.read(INFERRED, slots, steps), demand)

    def measured(self, slots: Ints, steps: Ints) -> Floats:
        """As `demand`, but NaN where it was inferred, so that nothing learns from a guess."""
        return np.where(self.read(INFERRED, slots, steps) > 0, np.float32(np.nan), self.demand(slots, steps))

    def capacities(self, pool: int, servers: Ints, reported: Floats | None = None) -> Floats:
        """Each server's own setting, else what it reported then or last, else the pool's setting, else NaN.

        `reported` is by server and step.
        """
        last, names = self.latest.value[CAPACITY], self.index.names
        last = np.append(last, np.nan)[np.minimum(servers, len(last))]
        given = last if reported is None else np.where(np.isnan(reported), last[:, None], reported)
        capacities = plausible_capacities(given, self.settings.pool(names[pool]).capacity or np.nan)
        for at, slot in enumerate(servers.tolist() if self.settings.capacities else ()):
            capacities[at] = self.settings.capacities.get(names[slot], capacities[at])
        return capacities
