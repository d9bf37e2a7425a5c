"""The body of `POST /v1/samples`: a JSON array, JSON Lines or an Arrow stream."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from loadsel.errors import InputError, LimitError, TooLargeError
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME, ZONE, row_times
from loadsel.telemetry.validation import MAX_CELLS, check_table_size
from loadsel_adapters.push.arrow import ARROW_STARTS, read_arrow_rows

ARROW_STREAM = "application/vnd.apache.arrow.stream"
_ADVICE = 'send JSON, JSON Lines or an Arrow stream of rows such as {"server": "eu-1", "players": 120}'


def read_pushed_rows(body: bytes, content_type: str) -> pa.Table:
    is_arrow = content_type == ARROW_STREAM or body.startswith(ARROW_STARTS)
    try:
        return read_arrow_rows(body) if is_arrow else read_json_rows(body)
    except InputError:
        raise
    except (pa.ArrowException, OSError, EOFError, ValueError, OverflowError) as error:
        raise InputError(f"body: {' '.join(str(error).split()):.160}; {_ADVICE}") from None


_PROBES = (1, 32)  # the first row usually has every field
_PIECE = 1 << 19  # bytes; no other thread runs while one is read
_MAX_OBJECTS = 3_000_000  # more than the largest body has room for, unless they are empty
_FLAT_OBJECT = re.compile(rb"\{[^{}]*+\}")
# Only an opening quote can have a letter after it, so this never matches within a text.
_BETWEEN_ROWS = re.compile(rb'\}\s*+(,?)\s*+(?=\{\s*+"\w)')
_SPACE = re.compile(r"\s*")
_LABELS = (SERVER, POOL, ZONE)
_FLAT = "a row is one flat object of names, numbers and text"

_Fields = tuple[tuple[str, type], ...]
_KINDS: dict[type, type] = {bool: bool, int: float, float: float, str: str}
_COLUMNS = {bool: pa.bool_(), float: pa.float64(), str: pa.string()}


def read_json_rows(body: bytes) -> pa.Table:
    try:
        for probes in _PROBES:
            try:
                return _read_typed(body, _suggested_fields(body, probes))
            except LimitError:
                raise
            except (ValueError, msgspec.DecodeError):
                continue
        if body.count(b"{") + body.count(b"[") > _MAX_OBJECTS:
            raise TooLargeError(f"body: the limit is {_MAX_OBJECTS:,} rows; send it in parts")
        return _read_by_row(body.decode("utf-8-sig"))
    except RecursionError:
        raise LimitError("nesting", f"body: this is nested too deeply; {_FLAT}") from None


def _suggested_fields(body: bytes, probes: int) -> _Fields:
    kinds: dict[str, type | None] = {SERVER: str}
    for start in range(0, len(body), max(4096, len(body) // probes + 1)):
        if found := _FLAT_OBJECT.search(body, start, start + 200_000):
            for name, value in json.loads(found[0]).items():
                kinds[name] = str if name in _LABELS else kinds.get(name) or _KINDS.get(type(value))
    check_table_size(1, len(kinds))
    return tuple((name, kind or float) for name, kind in kinds.items())


def _read_typed(body: bytes, fields: _Fields) -> pa.Table:
    (decoder, row_type), parts, count = _decoder(fields), [], 0
    for piece in _pieces(body):
        if (count + len(piece) // 2) * len(fields) > MAX_CELLS:  # a row takes two bytes at least
            check_table_size(count + piece.count(b"{"), len(fields))
        values = decoder.decode_lines(piece)
        rows = [row for value in values for row in (value if type(value) is list else (value,))]
        parts.append(pa.array([*map(msgspec.structs.astuple, rows)], row_type))
        count += len(rows)
    return pa.Table.from_batches(map(pa.RecordBatch.from_struct_array, parts))


@lru_cache(16)
def _decoder(fields: _Fields) -> tuple[msgspec.json.Decoder[Any], pa.StructType]:
    names = {f"field_{number}": name for number, (name, _) in enumerate(fields)}
    optional = [(own, kind | None, None) for own, (_, kind) in zip(names, fields, strict=True)]
    row: Any = msgspec.defstruct("Row", optional, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row | list[row]), pa.struct((name, _COLUMNS[kind]) for name, kind in fields)


def _pieces(body: bytes) -> Iterator[bytes]:
    """The body, cut between rows. An array that is cut is closed, and opened again."""
    start, opening = 0, b""
    while cut := _BETWEEN_ROWS.search(body, start + _PIECE):
        yield opening + body[start : cut.start() + 1] + (b"]" if cut[1] else b"")
        start, opening = cut.end(), b"[" if cut[1] else b""
    yield opening + body[start:]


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
