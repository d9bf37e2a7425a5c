"""Exports the store's history as a trace, ready to be replayed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.settings import Settings
from loadsel.telemetry.batch import STATE, STATES
from loadsel.telemetry.blocks import Block, block_from_matrices, usual_width
from loadsel.telemetry.metric_names import LOAD, PHASE, QUEUE, is_derived, own_names
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME
from loadsel.telemetry.series_index import NONE
from loadsel.telemetry.store import TelemetryStore


def held_blocks(store: TelemetryStore) -> Iterator[Block]:
    """The downsampled readings that are in memory, oldest first."""
    matrices, index = store.matrices, store.index
    if matrices.newest is None or matrices.oldest is None:
        return
    names = [
        matrix for matrix in matrices.metrics if matrix in (LOAD, QUEUE, PHASE) or not is_derived(matrix)
    ]
    width = usual_width(len(index) * len(names), store.settings.step)
    oldest = max(matrices.oldest, matrices.newest - matrices.depth + 1)
    for first in range(oldest, matrices.newest + 1, width):
        slots = np.flatnonzero(index.pool_of[: matrices.slots] != NONE)
        cells = {name: matrices.read(name, slots[:, None], np.arange(first, first + width)) for name in names}
        if block := block_from_matrices(cells, slots, first, index, store.settings).cut(-np.inf, np.inf):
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
    """A pool that reports only its whole load, as an Agones Fleet does, becomes a server of its own name.

    Only a reported load has a phase. A total without one was added up from servers, wherever they are now.
    """
    is_server = block.servers.is_valid()
    is_lone = ~np.asarray(pc.is_in(block.pools, block.pools.filter(is_server)))
    servers, metrics = block.servers, dict(block.metrics)
    for total, load in _loads_by_total(settings).items():
        if total in metrics and (phase := metrics.get(f"{PHASE}:{load}")) is not None:
            reported = is_lone[:, None] & ~np.isnan(phase) & ~np.isnan(metrics[total])
            metrics[load] = np.where(reported, metrics[total], metrics.get(load, np.float32(np.nan)))
            servers = pc.if_else(reported.any(axis=1), block.pools, servers)
    return replace(block, servers=servers, metrics=metrics)
