"""The table of readings in a SQLite database or a workbook."""

import io
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from loadsel.errors import InputError
from loadsel_adapters.files import names
from loadsel_adapters.files.cells import Columns, first_cells, holds_readings, table_of
from loadsel_adapters.files.headers import SAMPLE_ROWS, Header, find_header
from loadsel_adapters.files.text import note

SQLITE = b"SQLite format 3\0"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_database(path: Path, wanted: str | None, load: str) -> pa.Table:
    """The file is opened to read only, in place, so that rows still in its write-ahead log count."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            listing = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE TABLE%' OR name = ?"
            tables = [name for (name,) in database.execute(listing, [wanted]) if name[:7] != "sqlite_"]
            headers = {table: _fields(database, table) for table in tables}

            def rows(table: str, most: int = -1) -> Columns:
                query = f"SELECT {', '.join(map(_quoted, headers[table]))} FROM {_quoted(table)} LIMIT ?"
                return _columns(headers[table], database.execute(query, [most]).fetchall())

            return table_of(rows(_chosen(headers, lambda table: rows(table, SAMPLE_ROWS), wanted, load)))
    except sqlite3.Error as error:
        raise InputError(f"this database cannot be read ({error}); give a whole copy, unzipped") from None


def read_workbook(content: bytes, wanted: str | None, load: str) -> pa.Table:
    """A sheet as text, to be read as its CSV would be."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False)
            for name in book.sheet_names
        }
    except CalamineError:
        raise InputError(
            "this is an archive, or a damaged or locked workbook; unpack it, or save it as CSV"
        ) from None
    headers = {name: header for name, rows in sheets.items() if (header := _sheet_header(rows))}

    def peek(sheet: str) -> Columns:
        header = headers[sheet]
        return _columns(header.names, [*map(_texts, sheets[sheet][header.lines :][:SAMPLE_ROWS])])

    sheet = _chosen({name: header.names for name, header in headers.items()}, peek, wanted, load)
    header = headers[sheet]
    if header.remark:
        note(header.remark)
    columns = list(zip(*sheets[sheet][header.lines :], strict=True)) or [()] * len(header.names)
    return pa.table([pa.array(_texts(cells), pa.string()) for cells in columns], names=header.names)


def _chosen(
    headers: Mapping[str, list[str]], peek: Callable[[str], Columns], wanted: str | None, load: str
) -> str:
    """The only table with times and numbers. If one of those has the load, no other is looked into."""
    if wanted:
        return names.require(headers, wanted, "--table", "table")
    if not headers:
        raise InputError("this is empty; export it again")
    if len(headers) == 1:
        return next(iter(headers))
    with_load = [table for table, header in headers.items() if names.find_load(header, load)]
    for tables in (with_load, list(headers)):
        if found := [table for table in tables if holds_readings(first_cells(peek(table)))]:
            break
    if len(found) != 1:
        raise InputError(
            f"{len(found) or 'no'} tables have times and numbers; "
            f"pick one of {names.choices(found or headers)} with --table"
        )
    note("Read %r, of %d tables; --table picks another.", found[0], len(headers))
    return found[0]


def _fields(database: sqlite3.Connection, table: str) -> list[str]:
    """A table's columns, less a key that only numbers its rows."""
    found = database.execute("SELECT name, pk FROM pragma_table_info(?)", [table]).fetchall()
    keys = [name for name, is_key in found if is_key]
    is_numbered = len(found) > 1 and [key.lower() for key in keys] == ["id"]
    return [name for name, is_key in found if not (is_key and is_numbered)]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _columns(header: list[str], rows: Sequence[Sequence[Any]]) -> Columns:
    return {name: [row[at] for row in rows] for at, name in enumerate(header)}


def _sheet_header(rows: Sequence[Sequence[Any]]) -> Header | None:
    """The header, found without the empty columns around it, which would make every row look like a title."""
    filled = ((line, texts) for line, row in enumerate(rows, 1) if any(texts := _texts(row)))
    if not (sample := dict(islice(filled, SAMPLE_ROWS))):
        return None
    used = [at for at, cells in enumerate(zip(*sample.values(), strict=True)) if any(cells)]
    header = find_header({line: [row[at] for at in used] for line, row in sample.items()})
    named = dict(zip(used, header.names, strict=True))
    return header._replace(names=[named.get(at, "") for at in range(len(rows[0]))])


def _texts(cells: Sequence[Any]) -> list[str]:
    """A workbook has no integers, and its server 7 must not become 7.0."""
    return [
        cell.isoformat()
        if isinstance(cell, date | time)
        else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        for cell in cells
    ]
