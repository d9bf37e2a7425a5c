"""A table, from a Parquet, Arrow, CSV, TSV, JSON or JSON Lines file, a workbook or a SQLite database."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loadsel.arrays import Mask
from loadsel.errors import InputError
from loadsel.telemetry.rows import TIMESTAMP
from loadsel_adapters.files import names
from loadsel_adapters.files.containers import SQLITE, WORKBOOKS, read_database, read_workbook
from loadsel_adapters.files.delimited import read_delimited
from loadsel_adapters.files.json_rows import read_json
from loadsel_adapters.files.json_values import is_json
from loadsel_adapters.files.numbers import NumberReader
from loadsel_adapters.files.settings import DecimalMark
from loadsel_adapters.files.text import decoded, is_text, read_bytes, tidy_names


class RawTable(NamedTuple):
    """A file's table, before any text in it is read as a number or a time."""

    table: pa.Table
    separator: str = ""
    is_typed: bool = False  # the format declares types, so its text is meant as text
    headers: tuple[str, ...] = ()  # as the file has them, where some repeat


def read_table(path: Path, decimal: DecimalMark | None = None, wanted: str | None = None) -> pa.Table:
    """The table, with numbers as numbers. Codes such as `007` stay text."""
    with blaming(path):
        cells = read_raw_table(path, wanted)
        if isinstance(cells, list):
            raise InputError("this holds series, not a table; run it through `loadsel convert` first")
        return (
            cells.table if cells.is_typed else with_numbers(cells, _coded_columns(cells.table), (), decimal)
        )


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except pa.ArrowException as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]:.160}; export it again") from None


def read_raw_table(
    path: Path, wanted: str | None = None, load: str = "players"
) -> RawTable | list[dict[str, Any]]:
    """What a file holds. Its content tells its format, whatever its name.

    Of several tables it is the `wanted` one, or else the one with readings, of the `load` above all.
    """
    if path.is_dir():
        raise InputError("this is a folder; give one file")
    content = read_bytes(path)
    try:
        if content.startswith(b"PAR1"):
            return RawTable(pq.ParquetFile(pa.BufferReader(content)).read(), is_typed=True)
        if content.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            opened = pa.ipc.open_file if content.startswith(b"ARROW1") else pa.ipc.open_stream
            return RawTable(opened(content).read_all(), is_typed=True)
    except (pa.ArrowException, OSError):
        raise InputError("this Parquet or Arrow file is cut short or damaged; copy it again") from None
    if content.startswith(SQLITE):
        return RawTable(read_database(path, wanted, load))
    if content.startswith(WORKBOOKS):
        return _without_blanks(read_workbook(content, wanted, load))
    if content.startswith(b"\x1f\x8b"):
        raise InputError("this is a gzip file; end its name in .gz")
    text = decoded(content)
    del content  # a copy of the whole file
    if not is_json(text):
        return _without_blanks(*read_delimited(text))
    found = read_json(text, wanted, load)
    return found if isinstance(found, list) else RawTable(found)


def with_numbers(
    cells: RawTable,
    labels: Collection[str],
    required: Collection[str] = (),
    decimal: DecimalMark | None = None,
    titles: Mapping[str, str] | None = None,
) -> pa.Table:
    """Text columns as numbers where they hold numbers. `labels` stay text, and `required` may not.

    `titles` are what the file calls the columns that have been renamed.
    """
    headers, columns = cells.table.column_names, cells.table.columns
    others = [column for name, column in zip(headers, columns, strict=True) if name not in labels]
    reader = NumberReader(others, cells.separator, {"point": ".", "comma": ",", None: None}[decimal])

    def read(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        is_name = name in labels and name != TIMESTAMP  # as a server's number is
        if not (is_text(column) or is_name) or (cells.is_typed and name not in required):
            return column
        title = titles.get(name, name) if titles else name
        numbers = None if name in labels else reader.read(title, column.cast(pa.string()), name in required)
        return tidy_names(column) if numbers is None else numbers

    return pa.table(list(map(read, headers, columns)), names=headers)


def _without_blanks(table: pa.Table, separator: str = "") -> RawTable:
    """Spreadsheets leave rows and columns of bare separators, and joined files repeat their header."""
    for cells in ([""] * table.num_columns, table.column_names):
        spare = _rows_equal_to(table, cells)
        table = table.filter(~spare) if spare.any() else table
    headers = table.column_names
    is_named = [bool(name) and not names.is_position(name) for name in headers]
    kept = [at for at in range(len(headers)) if is_named[at] or not _holds(table[at], "").all()]
    # As in pandas, a repeated name gains a number, and so no column hides another.
    seen: Counter[str] = Counter()
    unique = []
    for name in (headers[at] or f"column {at + 1}" for at in kept):
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    repeating = tuple(headers[at] for at in kept) if len(seen) < len(kept) else ()
    return RawTable(table.select(kept).rename_columns(unique), separator, headers=repeating)


def _rows_equal_to(table: pa.Table, cells: list[str]) -> Mask:
    equal = np.ones(table.num_rows, bool)
    for column, cell in zip(table.itercolumns(), cells, strict=True):
        if not equal.any():
            break
        equal &= _holds(column, cell)
    return equal


def _holds(column: pa.ChunkedArray, text: str) -> Mask:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), text))


def _coded_columns(table: pa.Table) -> set[str]:
    """The columns with leading zeros, found in one pass, as a table may have thousands."""
    texts = {name: c for name, c in zip(table.column_names, table.columns, strict=True) if is_text(c)}
    if not texts or not table.num_rows:
        return set()
    cells = pa.chunked_array([chunk for column in texts.values() for chunk in column.chunks])
    coded = np.asarray(pc.match_substring_regex(cells, r"^0\d+$").fill_null(False))
    return {
        name
        for name, found in zip(texts, np.ravel(coded.reshape(len(texts), -1).any(axis=1)), strict=True)
        if found
    }
