"""Loads stored blocks back into memory."""

from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.telemetry.batch import make_batch
from loadsel.telemetry.blocks import Block, namings, row_keys, row_names
from loadsel.telemetry.metric_names import LOAD, QUEUE, is_derived, own_names, peak_of
from loadsel.telemetry.series_index import NONE
from loadsel.telemetry.store import TelemetryStore

_Group: TypeAlias = tuple[Ints, Ints, dict[str, str]]  # rows of a block, their slots, and names by matrix


class _Placed(NamedTuple):
    servers: pa.Array
    pools: pa.Array
    groups: list[_Group]


class BlockLoader:
    """Puts blocks back into a store, newest first. The newest decide which servers are in the fleet."""

    REGISTERING_BLOCKS = 2

    def __init__(self, store: TelemetryStore) -> None:
        self._store, self._blocks = store, 0
        pools = store.settings.every_pool
        every = [own_names(pool, is_pool) for pool in pools for is_pool in (False, True)]
        self._deep = {names[matrix] for names in every for matrix in (LOAD, QUEUE) if matrix in names}
        self._peaks = {peak_of(name) for name in store.watched}
        self._keys = pa.array([], pa.string())
        self._used = np.empty(0, np.int64)
        self._placed: _Placed | None = None

    @property
    def newest(self) -> int:
        return self._store.history.newest

    def metrics_needed(self, end: float) -> Collection[str] | None:
        """Which metrics of a block that ends here the store has room for. None means all."""
        matrices = self._store.matrices
        age = self.newest + 1 - end
        return None if age < matrices.shallow_depth else self._deep if age < matrices.depth else ()

    def add(self, block: Block) -> None:
        store = self._store
        if self._blocks < self.REGISTERING_BLOCKS:
            self._register(block)
        self._blocks += 1
        pastes, loaded, totalled = [], set[int](), set[int]()
        for rows, slots, names in self._groups(block):
            matrices = {name: name for name in block.metrics if not is_derived(name) or name in self._peaks}
            matrices |= {name: matrix for matrix, name in names.items() if name in block.metrics}
            for name, matrix in matrices.items():
                cells = block.metrics[name].take(rows, axis=0)
                if not (empty := np.isnan(cells)).all():
                    pastes.append((matrix, slots, cells))
                    if matrix == LOAD and is_derived(name):
                        totalled.update(slots[~empty.all(axis=1)].tolist())
                    elif matrix == LOAD:
                        loaded.update(np.flatnonzero(np.bincount(store.index.pool_of[slots])).tolist())
        store.matrices.reserve(max(1, len(store.index)), {LOAD, *(matrix for matrix, _, _ in pastes)})
        for matrix, slots, cells in pastes:
            store.matrices.paste(matrix, slots, block.first, cells)
            store.metrics.code(matrix)
        store.totals.fill_later(loaded - totalled, block.first, block.end)

    def _groups(self, block: Block) -> list[_Group]:
        """Where the rows go. A block often has the same rows as the one before it."""
        last, store = self._placed, self._store
        if last and last.servers.equals(block.servers) and last.pools.equals(block.pools):
            return last.groups
        found = np.asarray(pc.index_in(row_keys(block.servers, block.pools), self._keys).fill_null(-1))
        rows = np.flatnonzero(found >= 0)
        slots = self._used[found[rows]]
        groups = [(rows[at], slots[at], names) for at, names in namings(store.index, store.settings, slots)]
        self._placed = _Placed(block.servers, block.pools, groups)
        return groups

    def _register(self, block: Block) -> None:
        """Add the servers to the series index. Those that it has already keep their pools and times."""
        self._read_index()
        is_new = pc.invert(pc.is_in(row_keys(block.servers, block.pools), self._keys))
        servers, pools = block.servers.filter(is_new), block.pools.filter(is_new)
        for step in (block.first, block.end - 1):
            time, values = step * self._store.settings.step, np.zeros(len(pools))
            self._store.index.register(
                make_batch(server=servers, pool=pools, metric=LOAD, time=time, value=values)
            )
        self._read_index()

    def _read_index(self) -> None:
        self._placed = None
        self._used = np.flatnonzero(self._store.index.pool_of != NONE)
        self._keys = row_keys(*row_names(self._store.index, self._used))
