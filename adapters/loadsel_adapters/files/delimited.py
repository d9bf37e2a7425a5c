"""CSV and TSV, as a table of text."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from loadsel.errors import InputError
from loadsel_adapters.files.headers import SAMPLE_ROWS, Sample, find_header, usual_width
from loadsel_adapters.files.text import note

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = ";,\t|"  # of two that split equally well, the first wins
_CELLS_AT_ONCE = 1 << 14
csv.field_size_limit(1 << 26)


def read_delimited(text: str) -> tuple[pa.Table, str]:
    """The cells, untouched, and the separator. Titles above the header are skipped with a note."""
    declared = re.match(r'"?sep=(.)"?.*\n', text)
    text = text[declared.end() :] if declared else text
    head = text[: 1 << 22].split("\n", 4 * SAMPLE_ROWS)[: 4 * SAMPLE_ROWS]
    try:
        separator = declared[1] if declared else max(SEPARATORS, key=lambda mark: _fit(_sample(head, mark)))
        header = find_header(_sample(head, separator))
        start = sum(len(line) + 1 for line in head[: header.lines])
        columns = _columns(text[start:].encode(), separator, len(header.names), header.lines + bool(declared))
    except csv.Error as error:
        raise InputError(f"this is not a table ({error}); check for a quote that is never closed") from None
    if header.remark:
        note(header.remark)
    return pa.table(columns, names=header.names), separator


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    # Arrow's reader takes neither a space before a quote nor spare separators.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _sample(lines: list[str], separator: str) -> Sample:
    reader = _reader((f"{line}\n" for line in lines), separator)
    return dict(islice(((reader.line_num, row) for row in reader if "".join(row).strip()), SAMPLE_ROWS))


def _fit(rows: Sample) -> tuple[bool, int, int]:
    count, width = usual_width(rows)
    return width > 1, count, width


def _columns(body: bytes, separator: str, width: int, lines_above: int) -> list[pa.ChunkedArray]:
    # With an empty line at the end, even a quote left open in the last row spans lines.
    reader = _reader(chain(io.TextIOWrapper(io.BytesIO(body), "utf-8"), ["\n"]), separator)
    cells: list[str] = []
    chunks = []  # Arrow's text takes a fraction of the memory of Python's
    for count, row in enumerate(reader, 1):  # noqa: B007
        if len(row) != width:
            if not "".join(row).strip():
                continue
            if len(row) < width or "".join(row[width:]).strip():
                _check_quotes(body, separator, lines_above)
                raise InputError(
                    f"line {lines_above + reader.line_num} has {len(row)} cells and the header has {width}; "
                    f"complete or remove it, and put quotes around cells that hold {separator!r}"
                )
            del row[width:]
        cells += row
        if len(cells) >= _CELLS_AT_ONCE:
            chunks.append(pa.array(cells, pa.string()))
            cells = []
    if reader.line_num > count:
        _check_quotes(body, separator, lines_above)
    by_row = pa.concat_arrays([*chunks, pa.array(cells, pa.string())])
    return [pa.chunked_array([by_row.take(np.arange(first, len(by_row), width))]) for first in range(width)]


def _check_quotes(body: bytes, separator: str, lines_above: int) -> None:
    """Refuse an unclosed quote. Its cell spans rows, and ends at the file's end or at an opening quote."""
    mark = separator.encode()
    quoted = rb'(?m)(?:^|%s) *"((?:[^"]|"")*+)(?:"(?=(.?)))?' % re.escape(mark)
    for cell in re.finditer(quoted, body):
        inside, after = cell.groups()
        if after is None or (b"\n" in inside and mark in inside and after.strip() not in mark):
            line = lines_above + body.count(b"\n", 0, cell.start()) + 1
            raise InputError(f"line {line} has a quote that is never closed; close or remove it")
