"""JSON and JSON Lines, as a table or as labelled series."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.json

from loadsel.errors import InputError
from loadsel_adapters.files.text import tidy

_BETWEEN_VALUES = re.compile(r"(?:[\s,]+|//.*)*")


def is_json(text: str) -> bool:
    return bool(re.match(r'(?:\s|//.*\n)*(\{\s*["}]|\[\s*[\[{\]])', text))


def read_json(text: str) -> pa.Table | list[dict[str, Any]]:
    """A table of rows, or the series of a Prometheus result or a VictoriaMetrics export."""
    if (table := _uniform_lines(text)) is not None:
        return table
    records = [record for value in _values(text) for record in _records(value)]
    if not all(isinstance(record, dict) for record in records):
        raise InputError('give rows as objects, such as {"timestamp": 1772388000, "server": "eu-1", ...}')
    if records and all(isinstance(record.get("metric"), dict) for record in records):
        return records
    rows = [_flat(record) for record in records]
    keys = dict.fromkeys(key for row in rows for key in row)
    return pa.table([_column([row.get(key) for row in rows]) for key in keys], names=list(map(tidy, keys)))


def _uniform_lines(text: str) -> pa.Table | None:
    """The quick way, for flat JSON Lines in which each key keeps its type."""
    try:
        first = json.loads(text[: max(0, text.find("\n"))])
        if not isinstance(first, dict) or any(isinstance(v, dict | list) for v in first.values()):
            return None
        # Declared, or Arrow would turn text into times and forget which had an offset.
        texts = pa.schema({key: pa.string() for key, value in first.items() if isinstance(value, str)})
        table = pyarrow.json.read_json(
            pa.BufferReader(text.encode()), parse_options=pyarrow.json.ParseOptions(explicit_schema=texts)
        )
    except (ValueError, RecursionError):
        return None
    is_flat = set(table.column_names) == set(first) and not any(map(pa.types.is_nested, table.schema.types))
    return table.select(list(first)).rename_columns(list(map(tidy, first))) if is_flat else None


def _values(text: str) -> list[Any]:
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        while (gap := _BETWEEN_VALUES.match(text, at)) and gap.end() < len(text):
            value, at = decoder.raw_decode(text, gap.end())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno} is not valid JSON ({error.msg}); correct or remove it"
        ) from None
    except (ValueError, RecursionError):
        raise InputError("this JSON is nested too deeply or has a huge number; give flat rows") from None
    return values


def _records(value: Any) -> list[Any]:
    """The rows in a value, out of any envelope such as {"data": {"result": [...]}}."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if value.get("status") == "error" and "errorType" in value:
        raise InputError(f"this is a failed query ({value.get('error')!s:.120}); export it again")
    if "metric" in value:
        return [value]
    lengths = {len(cells) if isinstance(cells, list) else 0 for cells in value.values()}
    if len(value) > 1 and len(lengths) == 1 and all(lengths):  # a list for each column
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    for key in ("data", "result", "results", "rows", "records", *(value if len(value) == 1 else ())):
        inner = value.get(key)
        if isinstance(inner, list) or (isinstance(inner, dict) and "result" in inner):
            return _records(inner)
    return [value]


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Inner objects, such as `tags` and `fields`, give their keys to the row."""
    row = {key: value for key, value in record.items() if not isinstance(value, dict)}
    for outer, inner in record.items():
        if isinstance(inner, dict):
            row |= {f"{outer}.{key}" if key in row else key: value for key, value in _flat(inner).items()}
    return row


def _column(cells: list[Any]) -> pa.Array:
    if {type(cell) for cell in cells} <= {int, float, type(None)}:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):
            pass
    texts = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
