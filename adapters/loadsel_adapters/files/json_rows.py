"""JSON and JSON Lines, as a table or as labelled series."""

import json
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa

from loadsel.errors import InputError
from loadsel_adapters.files.text import tidy

_BETWEEN_VALUES = re.compile(r"(?:[\s,]+|//.*)*")


def is_json(text: str) -> bool:
    return bool(re.match(r'(?:\s|//.*\n)*(\{\s*["}]|\[\s*[\[{\]])', text))


def read_json(text: str) -> pa.Table | list[dict[str, Any]]:
    """A table of rows, or the series of a Prometheus result or a VictoriaMetrics export."""
    records = [record for value in _values(text) for record in _records(value)]
    if not all(isinstance(record, dict) for record in records):
        raise InputError('give rows as objects, such as {"timestamp": 1772388000, "server": "eu-1", ...}')
    if records and all(isinstance(record.get("metric"), dict) for record in records):
        return records
    rows = [_flat(record) for record in records]
    keys = dict.fromkeys(key for row in rows for key in row)
    return pa.table([_column([row.get(key) for row in rows]) for key in keys], names=list(map(tidy, keys)))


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
    if "metric" in value or {list, dict}.isdisjoint(map(type, value.values())):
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
    if dict not in map(type, record.values()):
        return record
    row = {key: value for key, value in record.items() if not isinstance(value, dict)}
    for outer, inner in record.items():
        if isinstance(inner, dict):
            row |= {f"{outer}.{key}" if key in row else key: value for key, value in _flat(inner).items()}
    return row


def _column(cells: list[Any]) -> pa.Array:
    if (kinds := set(map(type, cells)) - {type(None)}) <= {int, float} or kinds in ({str}, {bool}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(cells)
    texts = [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
