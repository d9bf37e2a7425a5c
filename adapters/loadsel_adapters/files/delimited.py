"""CSV and TSV, as a table of text."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa

from loadsel.errors import InputError
from loadsel_adapters.files import names
from loadsel_adapters.files.text import note, tidy

SEPARATORS = ";,\t|"  # of two that split equally well, the first wins
_SAMPLE_ROWS = 40
_CELLS_AT_ONCE = 1 << 16
csv.field_size_limit(1 << 26)


def read_delimited(text: str) -> tuple[pa.Table, str]:
    """The cells, untouched, and the separator. Titles above the header are skipped with a note."""
    declared = re.match(r'"?sep=(.)"?.*\n', text)
    text = text[declared.end() :] if declared else text
    head = text[: 1 << 22].split("\n", 4 * _SAMPLE_ROWS)[: 4 * _SAMPLE_ROWS]
    try:
        separator = declared[1] if declared else max(SEPARATORS, key=lambda mark: _fit(_sample(head, mark)))
        header, lines = _header(_sample(head, separator))
        start = sum(len(line) + 1 for line in head[:lines])
        columns = _columns(text[start:], separator, len(header), lines + bool(declared))
    except csv.Error as error:
        raise InputError(f"this is not a table ({error}); check for a quote that is never closed") from None
    return pa.table(columns, names=[tidy(name) for name in header]), separator


def _sample(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The first rows that hold anything, by the number of their last line."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    return dict(islice(((reader.line_num, row) for row in reader if "".join(row).strip()), _SAMPLE_ROWS))


def _usual_width(rows: dict[int, list[str]]) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    return max(((count, width) for width, count in Counter(map(len, rows.values())).items()), default=(0, 0))


def _fit(rows: dict[int, list[str]]) -> tuple[bool, int, int]:
    count, width = _usual_width(rows)
    return width > 1, count, width


def _header(rows: dict[int, list[str]]) -> tuple[list[str], int]:
    if not rows:
        raise InputError("this is empty; export it again")
    _, width = _usual_width(rows)
    full = [line for line, row in rows.items() if 2 * sum(map(bool, row)) > width] or list(rows)
    line = next((line for line in full[:10] if names.find(rows[line][:50], names.TIME)), full[0])
    if line != min(rows):
        note("Skipped the lines above the header, which is on line %d.", line)
    header = rows[line]
    has_row_names = len(header) == width - 1 and not names.find(header, names.TIME)  # as R writes them
    return [""] * has_row_names + header, line


def _columns(body: str, separator: str, width: int, lines_above: int) -> list[pa.ChunkedArray]:
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    chunks = []  # Arrow's text takes a fraction of the memory of Python's
    for row in reader:
        if len(row) != width:
            if not "".join(row).strip():
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise InputError(
                    f"line {lines_above + reader.line_num} has {len(row)} cells and the header has {width}; "
                    f"complete or remove it, and put quotes around cells that hold {separator!r}"
                )
            del row[width:]
        cells += row
        if len(cells) >= _CELLS_AT_ONCE:
            chunks.append(pa.array(cells, pa.string()))
            cells = []
    by_row = pa.concat_arrays([*chunks, pa.array(cells, pa.string())])
    return [pa.chunked_array([by_row.take(np.arange(first, len(by_row), width))]) for first in range(width)]
