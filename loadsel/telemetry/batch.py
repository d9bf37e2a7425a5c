"""The sample batch: the one form in which telemetry enters the engine."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array, Ints, Mask

Batch: TypeAlias = pa.RecordBatch
Names: TypeAlias = pa.Array | pa.ChunkedArray | list[str] | list[str | None] | str | None

GAUGE, COUNTER = 0, 1

# Metrics that state a fact about a server. A cell keeps their last value, and no model sees them.
CAPACITY, STATE = "capacity", "state"
FACTS = (CAPACITY, STATE)
STATES = ("ready", "booting", "draining", "pinned")  # the `state` metric is a position in this list

NAME = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [
        ("server", NAME),  # null for a signal of the pool as a whole
        ("metric", NAME),
        ("time", pa.int64()),
        ("value", pa.float64()),
        ("kind", pa.int8()),
        ("pool", NAME),  # null leaves the server where it is; a new one joins the default pool
        ("zone", NAME),  # null for a reading of the whole server
    ]
)


def make_batch(
    *,
    server: Names,
    metric: Names,
    time: Array | int,
    value: Array | list[float],
    kind: Array | int = GAUGE,
    pool: Names = None,
    zone: Names = None,
) -> Batch:
    """A batch with one sample for each value. A single name, time or kind holds for all of them."""
    count = len(value)
    columns = [
        as_names(server, count),
        as_names(metric, count),
        _for_each(np.asarray(time, np.int64), count),
        np.asarray(value, np.float64),
        _for_each(np.asarray(kind, np.int8), count),
        as_names(pool, count),
        as_names(zone, count),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def empty_batch() -> Batch:
    return make_batch(server=None, metric=None, time=0, value=[])


def _for_each(column: Array, count: int) -> Array:
    return column if column.shape == (count,) else np.full(count, column)


def as_names(names: Names, count: int) -> pa.DictionaryArray:
    """Any way of giving names, as a dictionary column of `count` rows."""
    if names is None:
        return pa.nulls(count, NAME)
    if isinstance(names, str):
        return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), pa.array([names]))
    column = pa.array(names, pa.string()) if isinstance(names, list) else names
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return column if column.type == NAME else as_type(column, pa.string()).dictionary_encode()


def as_type(column: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> Any:
    """Arrow's own cast takes time even when there is nothing to do."""
    return column if column.type == kind else column.cast(kind)


def name_codes(names: pa.DictionaryArray) -> Ints:
    """Each row's position in the column's dictionary, or -1 for null."""
    indices = names.indices
    if indices.null_count == len(indices):
        return np.full(len(indices), -1, np.int32)
    return np.asarray(indices.fill_null(pa.scalar(-1, indices.type)) if indices.null_count else indices)


def used_names(names: pa.DictionaryArray) -> Mask:
    """Which entries of the column's dictionary some row has."""
    used = np.zeros(len(names.dictionary) + 1, bool)
    if len(used) > 1:
        used[name_codes(names).astype(np.intp)] = True
    return used[:-1]


def trimmed(batch: Batch) -> Batch:
    """The batch without the names that none of its samples has."""
    for index, column in enumerate(batch.columns):
        if isinstance(column, pa.DictionaryArray) and not (used := used_names(column)).all():
            indices = pa.array(np.cumsum(used, dtype=np.int32) - np.int32(1)).take(column.indices)
            names = pa.DictionaryArray.from_arrays(indices, column.dictionary.filter(used))
            batch = batch.set_column(index, SCHEMA.field(index), names)
    return batch
