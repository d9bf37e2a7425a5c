"""The bodies of `POST /v1/samples`: Arrow, or JSON as an array of objects or objects one after another.

msgspec reads long JSON at speed once it is told the fields, which a few rows suggest. Short bodies, rows
that do not fit the suggestion, NaN, and all faults go through Python's own parser.
"""

import json
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from loadsel.arrays import Ints
from loadsel.errors import InputError, LimitError, TooLargeError
from loadsel.settings import Settings
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.rows import FLAT_ROWS, POOL, SERVER, ZONE, batch_and_cells, table_from_dicts
from loadsel.telemetry.validation import MAX_CELLS, check_table_size
from loadsel_adapters.push import Push
from loadsel_adapters.push.arrow import ARROW_STARTS, read_arrow_rows

_ADVICE = 'send JSON, JSON Lines or an Arrow stream of rows such as {"server": "eu-1", "players": 120}'
_SHORT = 4096  # bytes; the rows of such bodies are put into columns together
_PROBES = (1, 32)  # the first row usually has every field
_PIECE = 1 << 19  # bytes; no other thread runs while one is read
_MAX_ROW = 1 << 20  # characters
_MAX_OBJECTS = 3_000_000  # more than the largest body has room for, unless they are empty
_FLAT_OBJECT = re.compile(rb"\{[^{}]*+\}")
# Only an opening quote can have a letter after it, so this never matches within a text.
_BETWEEN_ROWS = re.compile(rb'\}\s*+(,?)\s*+(?=\{\s*+"\w)')
_FLAT_ROW = re.compile(r'\{(?:[^][{}"]++|"(?:[^"\\]++|\\.)*+")*+\}')
_NEXT_VALUE = re.compile(r"(?:\s|\[\s*+\])*+(?:(?P<end>\Z)|(?P<array>\[)?\s*+)")
_NEXT_ELEMENT = re.compile(r"\s*+(?:(?P<end>\])|,\s*+)")
_DECODER = json.JSONDecoder()
_LABELS = (SERVER, POOL, ZONE)


_Fields = tuple[tuple[str, type], ...]
_KINDS: dict[type, type] = {bool: bool, int: float, float: float, str: str}
_COLUMNS = {bool: pa.bool_(), float: pa.float64(), str: pa.string()}


def read_rows(pushes: list[Push], settings: Settings) -> Batch:
    """The samples of all the pushes. Those of each metric are in order of arrival."""
    times, batches, origins = np.array([push.time for push in pushes]), [], []
    tables = read_tables(pushes)
    for table, push_of in tables:
        batch, cells = batch_and_cells(table, settings, times[push_of])
        if len(tables) == 1:
            return batch
        batches.append(batch)
        origins.append(push_of[cells.nonzero()[1]])
    if not batches:
        return empty_batch()
    return pa.concat_batches(batches).take(np.argsort(np.concatenate(origins), kind="stable"))


def read_tables(pushes: list[Push]) -> list[tuple[pa.Table, Ints]]:
    """A table for the pushes of each shape, and the push that each of its rows came in."""
    alike: defaultdict[Hashable, list[tuple[Any, int]]] = defaultdict(list)
    try:
        for number, push in enumerate(pushes):
            if len(rows := _parsed(push.body, len(pushes))):
                alike[_shape(rows)].append((rows, number))
        return [_joined(*zip(*parts, strict=True)) for parts in alike.values()]
    except (InputError, MemoryError):  # Arrow's is an ArrowException too, and no fault of the body
        raise
    except RecursionError:
        raise LimitError("nesting", f"body: this is nested too deeply; {FLAT_ROWS}") from None
    except (pa.ArrowException, OSError, EOFError, ValueError, OverflowError) as error:
        raise InputError(f"body: {' '.join(str(error).split()):.160}; {_ADVICE}") from None


def _parsed(body: bytes, company: int) -> pa.Table | list[dict[str, Any]]:
    if body.startswith(ARROW_STARTS):
        return read_arrow_rows(body, company)
    if len(body) <= _SHORT:
        return list(_objects(body))
    if len(body) > _MAX_OBJECTS and body.count(b"{") + body.count(b"[") > _MAX_OBJECTS:
        raise TooLargeError(f"body: the limit is {_MAX_OBJECTS:,} rows; send it in parts")
    for probes in _PROBES:
        try:
            return _read_typed(body, _suggested_fields(body, probes))
        except LimitError:
            raise
        except (ValueError, msgspec.DecodeError):
            continue
    return table_from_dicts(_objects(body))


def _shape(rows: pa.Table | list[dict[str, Any]]) -> Hashable:
    """Only bodies with the same fields of the same kinds are joined, so each reads as it would alone."""
    if isinstance(rows, list):
        return frozenset((name, _KINDS.get(type(value))) for row in rows for name, value in row.items())
    return bytes(rows.schema.serialize())


def _joined(parts: tuple[Any, ...], numbers: tuple[int, ...]) -> tuple[pa.Table, Ints]:
    is_json = isinstance(parts[0], list)
    table = table_from_dicts(row for rows in parts for row in rows) if is_json else pa.concat_tables(parts)
    return table, np.repeat(numbers, list(map(len, parts)))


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


def _objects(body: bytes) -> Iterator[dict[str, Any]]:
    fields = set[str]()
    for count, row in enumerate(_values(body.decode("utf-8-sig")), start=1):
        if not isinstance(row, dict):
            raise InputError(f"body: row {count} is not an object; {FLAT_ROWS}")
        fields.update(row)
        check_table_size(count, len(fields))
        yield row


def _values(text: str) -> Iterator[Any]:
    """Each value, or each element of one that is an array. No other thread runs while one is read."""
    position, in_array = 0, False
    while gap := (_NEXT_ELEMENT if in_array else _NEXT_VALUE).match(text, position):
        position = gap.end()
        if gap["end"] is not None:
            if not in_array:
                return
            in_array = False
            continue
        in_array = in_array or gap["array"] is not None
        if len(text) - position > _MAX_ROW and not _FLAT_ROW.match(text, position, position + _MAX_ROW):
            raise LimitError("nesting", f"body: the row at character {position:,} is unreadable; {FLAT_ROWS}")
        value, position = _DECODER.raw_decode(text, position)
        yield value
    raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
