"""History leaves the buffer as a trace, ready to be replayed, and returns to it from sheets."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.settings import Settings
from loadsel.telemetry.batch import STATE, STATES, make_batch
from loadsel.telemetry.blocks import Block, block_from_matrices, namings, row_keys, row_names, usual_width
from loadsel.telemetry.metric_names import LOAD, QUEUE, is_derived, own_names, peak_of
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME
from loadsel.telemetry.series_index import FREE
from loadsel.telemetry.store import TelemetryStore


def held_sheets(buffer: TelemetryStore) -> Iterator[Block]:
    """The folded readings that are in memory, oldest first."""
    matrices, index = buffer.matrices, buffer.index
    if matrices.newest is None or matrices.oldest is None:
        return
    names = [matrix for matrix in matrices.metrics if matrix in (LOAD, QUEUE) or not is_derived(matrix)]
    width = usual_width(len(index) * len(names), buffer.settings.step)
    for first in range(
        max(matrices.oldest, matrices.newest - matrices.depth + 1), matrices.newest + 1, width
    ):
        slots, steps = (
            np.flatnonzero(index.pool_of[: matrices.slots] != FREE),
            np.arange(first, first + width),
        )
        cells_by_matrix = {matrix: matrices.read(matrix, slots[:, None], steps) for matrix in names}
        if block := block_from_matrices(cells_by_matrix, slots, first, index, buffer.settings).cut(
            -np.inf, np.inf
        ):
            yield block


def trace_schema(metrics: Iterable[str], settings: Settings) -> pa.Schema:
    loads = _loads_by_total(settings)
    names = sorted({loads.get(name, name) for name in metrics if name in loads or not is_derived(name)})
    columns = [(name, pa.string() if name == STATE else pa.float32()) for name in names]
    return pa.schema([(TIMESTAMP, UTC_TIME), (SERVER, pa.string()), (POOL, pa.string()), *columns])


def trace_of(block: Block, schema: pa.Schema, settings: Settings) -> pa.RecordBatch:
    block = _with_lone_pools(block, settings)
    metrics = {name: cells.T for name, cells in block.metrics.items() if name in schema.names}
    heard = np.zeros((block.end - block.first, len(block.pools)), bool)
    for cells in metrics.values():
        heard |= ~np.isnan(cells)
    heard &= np.asarray(block.servers.is_valid())
    steps, rows = np.nonzero(heard)
    columns = {name: pa.array(cells[heard], from_pandas=True) for name, cells in metrics.items()}
    if STATE in columns:  # other sources may have a metric of this name, with any value
        columns[STATE] = pa.array(STATES).take(
            pc.index_in(columns[STATE], pa.array(range(len(STATES)), pa.float32()))
        )
    columns[TIMESTAMP] = pa.array((block.first + steps) * settings.step, UTC_TIME)
    columns[SERVER], columns[POOL] = block.servers.take(rows), block.pools.take(rows)
    arrays = [columns[f.name] if f.name in columns else pa.nulls(len(rows), f.type) for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _loads_by_total(settings: Settings) -> dict[str, str]:
    return {own_names(pool, is_pool=True)[LOAD]: pool.load for pool in settings.every_pool}


def _with_lone_pools(block: Block, settings: Settings) -> Block:
    """A pool that reports only its whole load, as an Agones Fleet does, becomes a server of its own name."""
    is_server = block.servers.is_valid()
    is_lone = ~np.asarray(pc.is_in(block.pools, block.pools.filter(is_server)))
    servers, metrics = block.servers, dict(block.metrics)
    for total, load in _loads_by_total(settings).items():
        if total in metrics and (rows := is_lone & ~np.isnan(metrics[total]).all(axis=1)).any():
            metrics[load] = np.where(rows[:, None], metrics[total], metrics.get(load, np.float32(np.nan)))
            servers = pc.if_else(rows, block.pools, servers)
    return replace(block, servers=servers, metrics=metrics)


_Group: TypeAlias = tuple[Ints, Ints, dict[str, str]]  # rows of a sheet, their slots, and names by plane


class _Placed(NamedTuple):
    servers: pa.Array
    pools: pa.Array
    groups: list[_Group]


class BlockLoader:
    """Puts sheets back into a buffer, newest first. The newest say who is in the fleet."""

    REGISTERING_BLOCKS = 2

    def __init__(self, buffer: TelemetryStore) -> None:
        self._buffer, self._sheets = buffer, 0
        pools = buffer.settings.every_pool
        every = [own_names(pool, is_pool) for pool in pools for is_pool in (False, True)]
        self._deep = {names[matrix] for names in every for matrix in (LOAD, QUEUE) if matrix in names}
        self._peaks = {peak_of(name) for name in buffer.watched}
        self._keys = pa.array([], pa.string())
        self._used = np.empty(0, np.int64)
        self._placed: _Placed | None = None

    def metrics_needed(self, end: float) -> Collection[str] | None:
        """Which metrics of a sheet that ends here the buffer has room for. None is all."""
        matrices = self._buffer.matrices
        assert matrices.newest is not None
        age = matrices.newest + 1 - end
        return None if age < matrices.shallow_depth else self._deep if age < matrices.depth else ()

    def add(self, block: Block) -> None:
        buffer = self._buffer
        if self._sheets < self.REGISTERING_BLOCKS:
            self._register(block)
        self._sheets += 1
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
                        loaded.update(np.flatnonzero(np.bincount(buffer.index.pool_of[slots])).tolist())
        buffer.matrices.reserve(max(1, len(buffer.index)), {LOAD, *(matrix for matrix, _, _ in pastes)})
        for matrix, slots, cells in pastes:
            buffer.matrices.paste(matrix, slots, block.first, cells)
            buffer.metrics.code(matrix)
        buffer.totals.fill_later(loaded - totalled, block.first, block.end)

    def _groups(self, block: Block) -> list[_Group]:
        """Where the rows go. A sheet often has the same rows as the one before it."""
        last, buffer = self._placed, self._buffer
        if last and last.servers.equals(block.servers) and last.pools.equals(block.pools):
            return last.groups
        found = np.asarray(pc.index_in(row_keys(block.servers, block.pools), self._keys).fill_null(-1))
        rows = np.flatnonzero(found >= 0)
        slots = self._used[found[rows]]
        groups = [(rows[at], slots[at], names) for at, names in namings(buffer.index, buffer.settings, slots)]
        self._placed = _Placed(block.servers, block.pools, groups)
        return groups

    def _register(self, block: Block) -> None:
        """Those that the roster knows keep their pools and times."""
        self._read_index()
        is_new = pc.invert(pc.is_in(row_keys(block.servers, block.pools), self._keys))
        servers, pools = block.servers.filter(is_new), block.pools.filter(is_new)
        for step in (block.first, block.end - 1):
            time, values = step * self._buffer.settings.step, np.zeros(len(pools))
            self._buffer.index.register(
                make_batch(server=servers, pool=pools, metric=LOAD, time=time, value=values)
            )
        self._read_index()

    def _read_index(self) -> None:
        self._placed = None
        self._used = np.flatnonzero(self._buffer.index.pool_of != FREE)
        self._keys = row_keys(*row_names(self._buffer.index, self._used))
