"""Trace rows, one for each server and time, as a sample batch."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints, Mask, run_starts
from loadsel.errors import InputError, LimitError
from loadsel.settings import Settings
from loadsel.telemetry.batch import (
    CAPACITY,
    COUNTER,
    GAUGE,
    STATE,
    STATES,
    Batch,
    as_names,
    as_type,
    empty_batch,
    make_batch,
    name_codes,
)
from loadsel.telemetry.metric_names import is_derived
from loadsel.times import DAY, SECOND

TIMESTAMP, SERVER, POOL, ZONE = "timestamp", "server", "pool", "zone"
UTC_TIME = pa.timestamp("ms", "UTC")
_FLOAT = pa.float64()
_LAST_SECOND = 10**11  # the year 5138: anything larger is in a finer unit
_END_OF_1970 = 365 * DAY  # where a time lands that was read in too fine a unit
_BAD_CAST = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)  # and not a lack of memory
_TIME_ADVICE = "give Unix seconds, or RFC 3339 as in 2026-03-01T18:00:00Z"

FLAT_ROWS = "a row is one flat object of names, numbers and text"

Columns = dict[str, pa.ChunkedArray]
_Reader = Callable[[list[Any]], pa.Array]
Rows: TypeAlias = Any  # a list of dicts, or whatever Arrow can make a table of


def as_batch(rows: Rows, settings: Settings) -> Batch:
    """A program's own rows as samples."""
    try:
        table = table_from_dicts(rows) if isinstance(rows, list | tuple) else pa.table(rows)
    except InputError:
        raise
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        forms = "an Arrow table, a pandas or Polars frame, or a list of dicts"
        raise InputError(f"rows: give {forms}, with one type in each column ({error!s:.160})") from None
    if name := next(filter(is_derived, table.column_names), None):
        raise InputError(f"{name:.60}: names that begin with a colon are loadsel's own; rename it")
    unnamed_index = [name for name in table.column_names if name.startswith("__index_level_")]
    batch = batch_from_rows(table.drop_columns(unnamed_index), settings) if len(table) else empty_batch()
    _check_time_unit(np.asarray(batch["time"]))
    return batch


def _check_time_unit(times: Ints) -> None:
    """There is no clock to compare the times with, so only an implausible year reveals a wrong unit."""
    if (is_wrong := (times < _END_OF_1970) | (times >= _LAST_SECOND * SECOND)).any():
        year = np.datetime64(int(times[is_wrong.argmax()]), "ms").astype("datetime64[Y]")
        raise InputError(f"{TIMESTAMP}: a time is in the year {year}, so its unit is wrong; {_TIME_ADVICE}")


def table_from_dicts(rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    """A column for each field that any row has. Only the cells that are given are held meanwhile."""
    cells: dict[str, tuple[list[int], list[Any]]] = {}
    count = 0
    for count, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f"rows: row {count} is not an object; {FLAT_ROWS}")
        for name, value in row.items():
            places, values = cells.get(name) or cells.setdefault(name, ([], []))
            if value is not None:
                places.append(count - 1)
                values.append(value)
    columns = {SERVER: pa.nulls(count)}
    for name, (places, values) in cells.items():
        columns[name] = _column(name, values) if values else pa.nulls(count)
        if 0 < len(places) < count:
            columns[name] = _spread(columns[name], places, count)
    return pa.table(columns)


def _column(name: str, values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        raise LimitError("nesting", f"{name:.60}: give a number or text, not a list or object; {FLAT_ROWS}")
    if name in (SERVER, POOL, ZONE):
        return pa.array([v if isinstance(v, str) else _as_name(v) for v in values], pa.string())
    if name == TIMESTAMP and bool in kinds:
        raise InputError(f"{TIMESTAMP}: give a time, not true or false")
    if kinds in ({str}, {bool}):
        return pa.array(values)
    if kinds <= {int, float, bool}:
        return _numbers(values)
    readers = {kind: _reader_of(kind) for kind in kinds}
    places: defaultdict[_Reader, list[int]] = defaultdict(list)
    for place, value in enumerate(values):
        if not _is_missing(value):
            places[readers[type(value)]].append(place)
    parts = [read([values[place] for place in own]) for read, own in places.items()]
    if name == TIMESTAMP:
        parts = [pa.array(row_times(part), UTC_TIME) for part in parts]
    elif len(parts) > 1:
        other = next(values[own[0]] for read, own in places.items() if read is not _numbers)
        raise InputError(f"{name:.60}: give a number in every row, not {other!r:.60}")
    return _spread(pa.concat_arrays(parts or [pa.nulls(0)]), list(chain(*places.values())), len(values))


def _spread(cells: pa.Array, places: list[int], length: int) -> pa.Array:
    """A column with these cells at these places, and null elsewhere."""
    positions = np.full(length, -1)
    positions[places] = np.arange(len(places))
    return cells.take(pa.array(positions, mask=positions < 0))


def _is_missing(value: Any) -> bool:
    """NaN and NaT differ from themselves. Comparing pandas' NA gives neither true nor false."""
    try:
        return bool(value != value)
    except TypeError:
        return True


def _as_name(value: Any) -> str | None:
    return None if _is_missing(value) else json.dumps(value, default=int)


def _reader_of(kind: type) -> _Reader:
    """numpy would take its own times and durations for numbers, in whatever unit they have."""
    if issubclass(kind, str):
        return pa.array  # type: ignore[no-any-return]
    if issubclass(kind, datetime):
        return _datetimes
    if issubclass(kind, date | np.datetime64):
        return _dates
    return _durations if issubclass(kind, timedelta | np.timedelta64) else _numbers


def _numbers(values: list[Any]) -> pa.Array:
    return pa.array(np.array(values, np.float64))


def _datetimes(values: list[Any]) -> pa.Array:
    return pa.array(values, pa.timestamp("us", "UTC"))


def _dates(values: list[Any]) -> pa.Array:
    return pa.array(np.array(values, "datetime64[us]"))


def _durations(values: list[Any]) -> pa.Array:
    return pa.array(np.array(values, "timedelta64[us]"))


def batch_from_rows(rows: pa.Table, settings: Settings, now: Ints | int | None = None) -> Batch:
    """Each numeric cell as a sample. Rows with no timestamp get `now`, or are refused without it."""
    return batch_and_cells(rows, settings, now)[0]


def batch_and_cells(rows: pa.Table, settings: Settings, now: Ints | int | None) -> tuple[Batch, Mask]:
    """As `batch_from_rows`, with the cells that became its samples, by metric and row."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    if len(columns) < rows.num_columns:
        twice = next(name for name in rows.column_names if rows.column_names.count(name) > 1)
        raise InputError(f"{twice}: two columns have this name; rename one")
    server = _label(columns, SERVER)
    if server is None or server.null_count:
        raise InputError(f'{SERVER}: every row needs the name of its server, as in "server": "eu-1"')
    times = row_times(columns[TIMESTAMP] if TIMESTAMP in columns else pa.nulls(len(rows)), now)
    metrics = _metrics(columns, settings)
    if (pool := _pools(columns, settings.pool_by)) is not None:
        _check_one_pool_each(server, pool, times)

    chunks = [chunk for column in metrics.values() for chunk in column.chunks]
    values = pa.concat_arrays(chunks or [pa.nulls(0, _FLOAT)]).to_numpy(zero_copy_only=False)
    known = ~np.isnan(values)
    cells = slice(None) if known.all() else known
    metric = np.arange(len(metrics), dtype=np.int32).repeat(len(rows))[cells]
    kinds = np.array([COUNTER if name in settings.counter else GAUGE for name in metrics], np.int8)

    def for_each_sample(names: pa.DictionaryArray | None) -> pa.DictionaryArray | None:
        if names is None:
            return None
        codes = np.tile(name_codes(names), len(metrics))[cells]
        indices = pa.array(codes, mask=codes < 0 if names.null_count else None)
        return pa.DictionaryArray.from_arrays(indices, names.dictionary, safe=False)

    batch = make_batch(
        server=for_each_sample(server),
        metric=pa.DictionaryArray.from_arrays(metric, pa.array(list(metrics), pa.string()), safe=False),
        time=np.tile(times, len(metrics))[cells],
        value=values[cells],
        kind=kinds.repeat(len(rows))[cells],
        pool=for_each_sample(pool),
        zone=for_each_sample(_label(columns, ZONE)),
    )
    return batch, known.reshape(len(metrics), len(rows))


def row_times(column: pa.Array | pa.ChunkedArray, now: Ints | int | None = None) -> Ints:
    """The time of each row, from timestamps, Unix seconds or RFC 3339 text."""
    if column.null_count:
        if now is None:
            raise InputError(f"{TIMESTAMP}: every row needs one; {_TIME_ADVICE}")
        times = np.full(len(column), now)
        if column.null_count < len(column):
            times[np.asarray(column.is_valid())] = row_times(column.drop_null())
        return times
    if _is_number(column.type):
        seconds = np.asarray(column).astype(np.float64)
        if not (is_sane := np.abs(seconds) < _LAST_SECOND).all():
            raise InputError(
                f"{TIMESTAMP}: {seconds[is_sane.argmin()]:.15g} is not in seconds; {_TIME_ADVICE}"
            )
        return np.asarray(np.rint(seconds * SECOND), np.int64)
    try:
        if pa.types.is_dictionary(column.type) or pa.types.is_string_view(column.type):
            return row_times(_decoded(column))
        if not pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("ns", "UTC"))
        # Rounding is done in local time, in which an hour of each autumn comes twice.
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
        return np.asarray(pc.ceil_temporal(column, unit="millisecond").cast(UTC_TIME).cast(pa.int64()))
    except _BAD_CAST:
        raise InputError(f"{TIMESTAMP}: some values are not times; {_TIME_ADVICE}") from None


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _label(columns: Columns, name: str) -> pa.DictionaryArray | None:
    """A column as names, with null for empty cells."""
    if name not in columns:
        return None
    column = columns[name]
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        text = as_type(_decoded(column), pa.string())
    except _BAD_CAST:
        raise InputError(f"{name}: give text, not {column.type}") from None
    names = as_names(text, len(text))
    if "" in names.dictionary.to_pylist():
        return as_names(pc.if_else(pc.equal(text, ""), None, text), len(text))
    return names


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without dictionary or string views. Polars gives those, and Arrow can cast them to little else."""
    is_coded = pa.types.is_dictionary(column.type)
    kind = column.type.value_type if is_coded else column.type
    kind = pa.string() if pa.types.is_string_view(kind) else kind
    return (column.cast(pa.dictionary(column.type.index_type, kind)) if is_coded else column).cast(kind)


def _pools(columns: Columns, pool_by: tuple[str, ...]) -> pa.DictionaryArray | None:
    labels = []
    for name in pool_by:
        if (label := _label(columns, name)) is None:
            raise InputError(
                f"{name}: pools are named by this label, so add it to the rows or change pool_by"
            )
        labels.append(label.dictionary_decode())
    return pc.binary_join_element_wise(*labels, "/").dictionary_encode() if labels else _label(columns, POOL)


def _check_one_pool_each(server: pa.DictionaryArray, pool: pa.DictionaryArray, times: Ints) -> None:
    """Two pools that each have a `lobby-1` would otherwise overwrite each other's readings."""
    servers, pools = name_codes(server), name_codes(pool)
    some_pool = np.full(len(server.dictionary), -1, pools.dtype)
    np.maximum.at(some_pool, servers, pools)
    movers = servers[(pools >= 0) & (pools != some_pool[servers])]
    if not len(movers):
        return
    rows = np.flatnonzero((pools >= 0) & np.isin(servers, movers))
    rows = rows[np.lexsort((times[rows], servers[rows]))]
    moments = run_starts(servers[rows], times[rows])
    if len(clashes := np.setdiff1d(run_starts(servers[rows], times[rows], pools[rows]), moments)):
        name = server[rows[clashes[0]]].as_py()
        raise InputError(
            f"{SERVER}: {name!r:.60} is in two pools at once; give each server a name of its own"
        )


def _metrics(columns: Columns, settings: Settings) -> Columns:
    labels = {TIMESTAMP, SERVER, POOL, ZONE, STATE, *settings.pool_by}
    named = (name for pool in settings.every_pool for name in (pool.load, pool.queue, *pool.limits))
    numbers = {CAPACITY, *settings.counter, *named}
    metrics = {}
    for name, column in columns.items():
        if name in labels:
            continue
        if column.type == _FLOAT:
            metrics[name] = column
        elif _is_number(column.type) or pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
            metrics[name] = column.cast(pa.float64(), safe=False)
        elif name in numbers or pa.types.is_nested(column.type):
            raise InputError(f"{name}: give a number, not {column.drop_null()[:1].to_pylist()!r:.60}")
    if (state := _label(columns, STATE)) is not None:
        codes = pc.index_in(pc.utf8_lower(state.dictionary), pa.array(STATES)).take(state.indices)
        if codes.null_count > state.null_count:
            unknown = state.filter(codes.is_null()).drop_null()[0].as_py()
            raise InputError(f"{STATE}: give one of {', '.join(STATES)}, not {unknown!r:.60}")
        metrics[STATE] = pa.chunked_array([codes.cast(_FLOAT)])
    if not metrics:
        raise InputError(f'{settings.load}: the rows hold no numbers; add one, as in "{settings.load}": 120')
    return metrics
