"""Rows from JSON: an array of objects, or objects one after another.

Arrow reads them at speed once it is told the columns, which a few rows suggest. Left to find out for itself,
it would follow nesting until the stack ran out, and give every stray key a column as long as the body.
Rows that do not fit the suggestion, and all faults, go through Python's own parser.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from loadsel.errors import InputError, LimitError, TooLargeError
from loadsel.telemetry.limits import MOST_CELLS, check_table_size
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME, ZONE, row_times

_PROBES = 32
_MOST_OBJECTS = 3_000_000  # more than the largest body has room for, unless they are empty
_FLAT_OBJECT = re.compile(rb"\{[^{}]*+\}")
_ARRAY_START, _SPACE = re.compile(rb"\s*\["), re.compile(r"\s*")
_NULL_ROW = re.compile(rb"null(?<!:null)(?<!: null)")  # a null that follows no key
_TYPES = {bool: pa.bool_(), int: pa.float64(), float: pa.float64(), str: pa.string()}
_LABELS = (SERVER, POOL, ZONE)
_FLAT = "a row is one flat object of names, numbers and text"


class _NeedsPythonError(Exception):
    """These rows are not for Arrow's reader."""


def read_json_rows(body: bytes) -> pa.Table:
    try:
        with suppress(_NeedsPythonError, json.JSONDecodeError, UnicodeError, pa.ArrowException):
            return _read_by_column(body)
        if body.count(b"{") + body.count(b"[") > _MOST_OBJECTS:
            raise TooLargeError(f"body: the limit is {_MOST_OBJECTS:,} rows; send it in parts")
        return _read_by_row(body.decode("utf-8-sig"))
    except RecursionError:
        raise LimitError("nesting", f"body: this is nested too deeply; {_FLAT}") from None


def _read_by_column(body: bytes) -> pa.Table:
    types = _suggested_types(body)
    if len(body) * len(types) > 2 * MOST_CELLS:  # a row takes two bytes at least
        check_table_size(body.count(b"{"), len(types))
    check_table_size(1, len(types))
    schema = pa.schema(types)
    if is_array := _ARRAY_START.match(body):
        if _NULL_ROW.search(body):
            raise _NeedsPythonError("Arrow would give each a cell in every column")
        body, schema = b'{"rows":%b}' % body, pa.schema({"rows": pa.list_(pa.struct(schema))})
    rows = pyarrow.json.read_json(
        pa.BufferReader(body),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(body) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )
    if is_array:
        if len(rows) > 1:
            raise _NeedsPythonError("something follows the array")
        rows = pa.Table.from_struct_array(rows["rows"][0].values)
    rows.validate(full=True)  # Arrow's reader lets bad UTF-8 through
    return rows


def _suggested_types(body: bytes) -> dict[str, pa.DataType]:
    types: dict[str, pa.DataType | None] = {}
    for start in range(0, len(body), max(4096, len(body) // _PROBES)):
        if found := _FLAT_OBJECT.search(body, start, start + 200_000):
            for name, value in json.loads(found[0]).items():
                if name in _LABELS and not isinstance(value, str | None):
                    raise _NeedsPythonError("a float would round a long number")
                types[name] = types.get(name) or _TYPES.get(type(value))
    if not types:
        raise _NeedsPythonError("no row was found")
    return {name: kind or pa.float64() for name, kind in types.items()}


def _read_by_row(text: str) -> pa.Table:
    places: dict[str, list[int]] = defaultdict(list)
    values: dict[str, list[Any]] = defaultdict(list)
    count = 0
    for count, row in enumerate(_rows(text), start=1):
        if not isinstance(row, dict):
            raise InputError(f"body: row {count} is not an object; {_FLAT}")
        for name, value in row.items():
            if value is not None:
                places[name].append(count - 1)
                values[name].append(value)
        check_table_size(count, len(places))
    columns = {SERVER: pa.nulls(count)}
    for name, rows in places.items():
        positions = np.full(count, -1)
        positions[rows] = np.arange(len(rows))
        columns[name] = _column(name, values[name]).take(pa.array(positions, mask=positions < 0))
    return pa.table(columns)


def _rows(text: str) -> Iterator[Any]:
    # A hook in Python lets other threads run during a long array.
    decoder, position = json.JSONDecoder(object_hook=lambda row: row), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield from value if isinstance(value, list) else [value]


def _column(name: str, values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        raise LimitError("nesting", f"{name:.60}: give a number or text, not a list or object; {_FLAT}")
    if kinds == {str} or name in _LABELS:
        return pa.array([value if isinstance(value, str) else json.dumps(value) for value in values])
    if str not in kinds:
        return pa.array(np.array(values, np.float64))
    is_text = np.array([isinstance(value, str) for value in values])
    if name != TIMESTAMP:
        raise InputError(f"{name:.60}: give a number in every row, not {values[is_text.argmax()]!r:.60}")
    times = np.empty(len(values), np.int64)
    for rows in map(np.flatnonzero, (is_text, ~is_text)):
        times[rows] = row_times(_column(name, [values[row] for row in rows]))
    return pa.array(times, UTC_TIME)
