"""The store's own names for metrics. Their leading colon keeps them apart from users' metrics."""

import numpy as np

from loadsel.arrays import Ints
from loadsel.settings import PoolSettings, Settings
from loadsel.telemetry.series_index import SeriesIndex, SymbolTable

LOAD = ":load"  # whichever metric the pool calls load; in a pool's slot, its total demand
QUEUE = ":queue"
LAST = ":last"  # the step's last reading of load
PHASE = ":phase"  # how far through the step its samples of load came, from 0 to 1
INFERRED = ":inferred"  # a pool's demand, where its load does not show it; else 0 or NaN
HELD = ":held"  # for how many seconds demand has been inferred because of silence or an outage
INVERSE = ":inverse:"
REJECTED_LOAD = "doubted_load"  # history keeps an outlier under this name, and nothing else uses it


def peak_of(metric: str) -> str:
    """The matrix of a watched metric's highest reading in each step."""
    return f":peak:{metric}"


def inverse_of(metric: str) -> str:
    """The matrix of 1 / metric, which turns a lower limit into an upper one, as from TPS to tick time."""
    return f"{INVERSE}{metric}"


def is_derived(matrix: str) -> bool:
    return matrix.startswith(":")


def own_names(pool: PoolSettings, is_pool: bool) -> dict[str, str]:
    """What stored history calls the matrices whose meaning depends on the settings."""
    names = {LAST: f"{LAST}:{pool.load}", PHASE: f"{PHASE}:{pool.load}"}
    for matrix, metric in ((LOAD, pool.load), (QUEUE, pool.queue)):
        if metric:
            names |= {matrix: metric, peak_of(matrix): peak_of(metric)}
    if is_pool:
        demand = f"{pool.load}+{pool.queue}" if pool.queue else pool.load
        names[LOAD] = f":sessions:{demand}" if pool.counts_sessions else f":total:{demand}"
        names |= {matrix: f"{matrix}{names[LOAD]}" for matrix in (INFERRED, HELD)}
    return names


ByPool = dict[str, str | None]  # the empty name stands for all other pools


class Roles:
    def __init__(self, settings: Settings, index: SeriesIndex, metrics: SymbolTable) -> None:
        self._index, self._metrics = index, metrics
        pools = dict(zip(["", *settings.pools], settings.every_pool, strict=True))
        self.names: dict[str, ByPool] = {
            LOAD: {name: pool.load for name, pool in pools.items()},
            QUEUE: {name: pool.queue for name, pool in pools.items()},
        }

    def given(self, metrics: Ints, slots: Ints) -> Ints:
        """Codes of metrics, with each pool's load and queue under their common names."""
        codes, code = metrics.copy(), self._metrics.code
        for matrix, names in self.names.items():
            if len(set(names.values())) > 1:
                codes[metrics == self._code_by_slot(names).take(slots)] = code(matrix)
            elif name := names[""]:
                codes[metrics == code(name)] = code(matrix)
        return codes

    def undone(self, metrics: Ints, slots: Ints, names_then: dict[str, ByPool]) -> Ints:
        """The reverse of `given`, under the names that earlier settings used."""
        codes = metrics.copy()
        for matrix, names in names_then.items():
            rows = np.flatnonzero(metrics == self._metrics.code(matrix))
            codes[rows] = self._code_by_slot(names)[slots[rows]]
        return codes

    def _code_by_slot(self, names: ByPool) -> Ints:
        codes = {pool: -1 if name is None else self._metrics.code(name) for pool, name in names.items()}
        by_pool = np.full(len(self._index), codes[""], np.int32)
        for pool in codes.keys() & self._index.pools.keys():
            by_pool[self._index.pools[pool]] = codes[pool]
        return np.asarray(by_pool[self._index.pool_of])
