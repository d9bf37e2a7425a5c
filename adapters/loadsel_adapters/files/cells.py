"""Columns of Python values, as JSON and SQLite give them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import is_not
from typing import Any

import pyarrow as pa

from loadsel_adapters.files.numbers import MISSING, is_number
from loadsel_adapters.files.text import tidy
from loadsel_adapters.files.timestamps import find_time

Columns = dict[str, list[Any]]
_ARROW_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.null(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({bool}): pa.bool_(),
    frozenset({str}): pa.string(),
}


def first_cells(columns: Columns) -> dict[str, Any]:
    """Each column's first cell that holds anything."""
    return {name: next(_given(cells), None) for name, cells in columns.items()}


def _given(cells: list[Any]) -> Iterator[Any]:
    present = filter(partial(is_not, None), cells)
    return (cell for cell in present if not isinstance(cell, str) or cell.strip().casefold() not in MISSING)


def is_nested(cells: Iterable[Any]) -> bool:
    return not {list, dict}.isdisjoint(map(type, cells))


def is_numeric(cell: Any) -> bool:
    return is_number(cell) if isinstance(cell, str) else isinstance(cell, int | float)


def holds_readings(row: Mapping[str, Any]) -> bool:
    time = find_time(row)
    return bool(time) and any(is_numeric(cell) for name, cell in row.items() if name != time)


def table_of(columns: Columns) -> pa.Table:
    return pa.table(list(map(_array, columns.values())), names=list(map(tidy, columns)))


def _array(cells: list[Any]) -> pa.Array:
    """A column of numbers stays one, and any other is text."""
    if kind := _ARROW_TYPES.get(frozenset(map(type, cells)) - {type(None)}):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells, kind).cast(pa.string() if kind == pa.bool_() else kind)
    texts = [c if c is None or isinstance(c, str) else json.dumps(c, default=bytes.hex) for c in cells]
    return pa.array(texts, pa.string())
