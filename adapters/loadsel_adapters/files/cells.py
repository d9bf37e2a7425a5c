"""Columns of Python values, as JSON and SQLite give them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from loadsel_adapters.files.numbers import is_number
from loadsel_adapters.files.text import tidy
from loadsel_adapters.files.timestamps import find_time

Columns = dict[str, list[Any]]


def first_cells(columns: Columns) -> dict[str, Any]:
    """Each column's first cell that holds anything."""
    return {name: next((c for c in cells if c not in (None, "")), None) for name, cells in columns.items()}


def is_numeric(cell: Any) -> bool:
    return is_number(cell) if isinstance(cell, str) else isinstance(cell, int | float)


def holds_readings(row: Mapping[str, Any]) -> bool:
    time = find_time(row)
    return bool(time) and any(is_numeric(cell) for name, cell in row.items() if name != time)


def table_of(columns: Columns) -> pa.Table:
    return pa.table(list(map(_array, columns.values())), names=list(map(tidy, columns)))


def _array(cells: list[Any]) -> pa.Array:
    """A column of one type keeps it, and any other is text."""
    if (kinds := set(map(type, cells)) - {type(None)}) <= {int, float} or kinds in ({str}, {bool}):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(cells)
    texts = [c if c is None or isinstance(c, str) else json.dumps(c, default=bytes.hex) for c in cells]
    return pa.array([text and text.encode(errors="replace") for text in texts], pa.string())
