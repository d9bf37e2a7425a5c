"""Trace rows, one for each server and time, as a sample batch."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.errors import InputError
from loadsel.settings import Settings
from loadsel.telemetry.batch import (
    CAPACITY,
    COUNTER,
    GAUGE,
    STATE,
    STATES,
    Batch,
    as_names,
    make_batch,
    name_codes,
)
from loadsel.times import SECOND

TIMESTAMP, SERVER, POOL, ZONE = "timestamp", "server", "pool", "zone"
UTC_TIME = pa.timestamp("ms", "UTC")
_FLOAT = pa.float64()
_LAST_SECOND = 10**11  # the year 5138: anything larger is in a finer unit


def batch_from_rows(rows: pa.Table, settings: Settings, now: int | None = None) -> Batch:
    """Each numeric cell as a sample. Rows with no timestamp get `now`, or are refused without it."""
    if len(set(rows.column_names)) < rows.num_columns:
        twice = next(name for name in rows.column_names if rows.column_names.count(name) > 1)
        raise InputError(f"{twice}: two columns have this name; rename one")
    server = _label(rows, SERVER)
    if server is None or server.null_count:
        raise InputError(f'{SERVER}: every row needs the name of its server, as in "server": "eu-1"')
    times = row_times(rows, now)
    metrics = _metrics(rows, settings)
    if (pool := _pools(rows, settings.pool_by)) is not None:
        _check_one_pool_each(server, pool, times)

    values = pa.chunked_array(
        [chunk for column in metrics.values() for chunk in column.chunks], pa.float64()
    ).to_numpy()
    known = ~np.isnan(values)
    cells = slice(None) if known.all() else known
    metric = np.arange(len(metrics), dtype=np.int32).repeat(len(rows))[cells]
    kinds = np.array([COUNTER if name in settings.counter else GAUGE for name in metrics], np.int8)

    def for_each_sample(label: pa.ChunkedArray | None) -> pa.DictionaryArray | None:
        if label is None:
            return None
        names = as_names(label, len(rows))
        codes = np.tile(name_codes(names), len(metrics))[cells]
        indices = pa.array(codes, mask=codes < 0 if names.null_count else None)
        return pa.DictionaryArray.from_arrays(indices, names.dictionary, safe=False)

    return make_batch(
        server=for_each_sample(server),
        metric=pa.DictionaryArray.from_arrays(metric, pa.array(list(metrics), pa.string()), safe=False),
        time=np.tile(times, len(metrics))[cells],
        value=values[cells],
        kind=kinds.repeat(len(rows))[cells],
        pool=for_each_sample(pool),
        zone=for_each_sample(_label(rows, ZONE)),
    )


def row_times(rows: pa.Table, now: int | None = None) -> Ints:
    """The time of each row, from timestamps, Unix seconds or RFC 3339 text."""
    column = rows[TIMESTAMP] if _has(rows, TIMESTAMP) else pa.nulls(len(rows))
    advice = "give Unix seconds, or RFC 3339 as in 2026-03-01T18:00:00Z"
    if _is_number(column.type):
        seconds = column.cast(_FLOAT, safe=False).to_numpy()
        missing = column.is_null().to_numpy() if column.null_count else None
        seconds = seconds if missing is None else np.where(missing, 0, seconds)
        if not (is_sane := np.abs(seconds) < _LAST_SECOND).all():
            raise InputError(f"{TIMESTAMP}: {seconds[is_sane.argmin()]:.15g} is not in seconds; {advice}")
        times = pa.array(np.rint(seconds * SECOND).astype(np.int64), mask=missing)
    else:
        try:
            if not pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("ns", "UTC"))
            times = pc.ceil_temporal(column, unit="millisecond").cast(UTC_TIME).cast(pa.int64())
        except pa.ArrowException:
            raise InputError(f"{TIMESTAMP}: some values are not times; {advice}") from None
    if times.null_count and now is None:
        raise InputError(f"{TIMESTAMP}: every row needs one; {advice}")
    return np.asarray(times.fill_null(now) if times.null_count else times)


def _has(rows: pa.Table, name: str) -> bool:
    return bool(rows.schema.get_all_field_indices(name))  # listing the names costs more with each column


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _label(rows: pa.Table, name: str) -> pa.ChunkedArray | None:
    """A column as text, with null for empty cells."""
    if not _has(rows, name):
        return None
    try:
        text = rows[name].cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"{name}: give text, not {rows[name].type}") from None
    is_given = pc.binary_length(text).cast(pa.bool_())
    return text if pc.all(is_given).as_py() else pc.if_else(is_given, text, pa.scalar(None, pa.string()))


def _pools(rows: pa.Table, pool_by: tuple[str, ...]) -> pa.ChunkedArray | None:
    if not pool_by:
        return _label(rows, POOL)
    labels = [_label(rows, name) for name in pool_by]
    if any(label is None for label in labels):
        missing = next(name for name in pool_by if name not in rows.column_names)
        raise InputError(f"{missing}: pools are named by this label, so add it to the rows or change pool_by")
    return pc.binary_join_element_wise(*labels, "/")


def _check_one_pool_each(server: pa.ChunkedArray, pool: pa.ChunkedArray, times: Ints) -> None:
    """Two pools that each have a `lobby-1` would otherwise overwrite each other's readings."""
    rows = pa.table({SERVER: server, POOL: pool, TIMESTAMP: times}).drop_null()
    for keys in ([SERVER], [SERVER, TIMESTAMP]):  # the first pass is cheap, and usually clears the rows
        pools = rows.group_by(keys, use_threads=False).aggregate([(POOL, "count_distinct")])
        shared = pools.filter(pc.greater(pools["pool_count_distinct"], 1))
        if not shared.num_rows:
            return
    name = shared[SERVER][0].as_py()
    raise InputError(f"{SERVER}: {name!r:.60} is in two pools at once; give each server a name of its own")


def _metrics(rows: pa.Table, settings: Settings) -> dict[str, pa.ChunkedArray]:
    labels = {TIMESTAMP, SERVER, POOL, ZONE, STATE, *settings.pool_by}
    numbers = {CAPACITY, *settings.counter} | {n for p in settings.every_pool for n in (p.load, p.queue)}
    metrics = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if name in labels:
            continue
        if column.type == _FLOAT:
            metrics[name] = column
        elif _is_number(column.type) or pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
            metrics[name] = column.cast(pa.float64(), safe=False)
        elif name in numbers or pa.types.is_nested(column.type):
            raise InputError(f"{name}: give a number, not {column.drop_null()[:1].to_pylist()!r:.60}")
    if (state := _label(rows, STATE)) is not None:
        codes = pc.index_in(pc.utf8_lower(state), pa.array(STATES))
        if codes.null_count > state.null_count:
            unknown = state.filter(codes.is_null()).drop_null()[0].as_py()
            raise InputError(f"{STATE}: give one of {', '.join(STATES)}, not {unknown!r:.60}")
        metrics[STATE] = codes.cast(pa.float64())
    if not metrics:
        raise InputError(f'{settings.load}: the rows hold no numbers; add one, as in "{settings.load}": 120')
    return metrics
