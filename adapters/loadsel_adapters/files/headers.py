"""Which of a table's first rows name its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from loadsel.errors import InputError
from loadsel_adapters.files import names
from loadsel_adapters.files.numbers import is_number
from loadsel_adapters.files.text import tidy
from loadsel_adapters.files.timestamps import looks_like_time

SAMPLE_ROWS = 40
_SEARCHED_CELLS = 50
Sample = dict[int, list[str]]  # the first rows that hold anything, by the number of their last line


class Header(NamedTuple):
    names: list[str]
    lines: int  # how many come before the data
    remark: str = ""  # what the user should be told


def usual_width(rows: Sample) -> tuple[int, int]:
    """How many rows have the commonest width, and that width."""
    return max(((count, width) for width, count in Counter(map(len, rows.values())).items()), default=(0, 0))


def find_header(rows: Sample) -> Header:
    """The row that names a column of times; or else one of those above the first reading, if any is."""
    if not rows:
        raise InputError("this is empty; export it again")
    _, width = usual_width(rows)
    full = [line for line, row in rows.items() if 2 * sum(map(bool, row)) > width] or list(rows)
    line = next((at for at in full[:10] if names.find(rows[at][:_SEARCHED_CELLS], names.TIME)), None)
    end = line or full[0]
    first = _first_reading(rows)
    if first and not line:
        above = [at for at in full if at < first]
        if not above:
            remark = "There is no header, so the columns are named by position, from 'column 1'."
            return Header(names.by_position(width), first - 1, remark)
        side = next(at for at, cell in enumerate(rows[first]) if looks_like_time(cell))
        if all(_could_head(rows[at], side) for at in above[1:]):
            line = max(reversed(above), key=lambda at: _fitness(rows[at], side))
            end = max(at for at in rows if at < first)
    line = line or end
    header = [tidy(name) for name in rows[line]]
    if earlier := [at for at in rows if at < line]:
        header = _grouped(header, rows[earlier[-1]])
    below = [at for at in rows if end < at < (first or 0)]
    if below and all(_is_subheader(rows[at]) for at in below):  # such as units, or each server's metrics
        header, end = _subdivided(header, rows[below[0]]), below[-1]
    has_row_names = len(header) == width - 1 and not names.find(header, names.TIME)  # as R writes them
    remark = f"Skipped the other lines above the data; the header is on line {line}."
    return Header([""] * has_row_names + header, end, remark if earlier or end > line else "")


def _first_reading(rows: Sample) -> int | None:
    """The first row that has a time where the row after it has one too."""
    timed = [
        {at for at, cell in enumerate(row[:_SEARCHED_CELLS]) if looks_like_time(cell)}
        for row in rows.values()
    ]
    following = [*timed[1:], timed[-1]]
    return next((line for line, own, after in zip(rows, timed, following, strict=True) if own & after), None)


def _fitness(row: list[str], side: int) -> tuple[int, bool]:
    """Ranks header rows: by their distinct names, and then by whether their title says they hold names."""
    return len(set(filter(None, row[:side] + row[side + 1 :]))), _says_it_names(row, side)


def _says_it_names(row: list[str], side: int) -> bool:
    """Whether the row's title, which stands above the times in column `side`, is one such as `Label`."""
    return bool(names.find(row[side : side + 1], (*names.LEGEND[:-1], *names.SERVER)))


def _could_head(row: list[str], side: int) -> bool:
    return _says_it_names(row, side) or not any(map(is_number, row))


def _is_subheader(row: list[str]) -> bool:
    return not any(is_number(cell) or re.search(r"\d\d", cell) for cell in row)


def _subdivided(header: list[str], below: Sequence[str]) -> list[str]:
    """Names that repeat, or span several columns, are told apart by the row below."""
    if len(below) != len(header):
        return header
    spans = _spread(header)
    counts = Counter(spans)
    return [
        f"{span} {tidy(part)}".strip() if counts[span] > 1 and tidy(part) else name
        for name, span, part in zip(header, spans, below, strict=True)
    ]


def _spread(row: Sequence[str]) -> list[str]:
    """A merged cell has its text in its first column only."""
    cells = list(map(tidy, row))
    for at in range(1, len(cells)):
        cells[at] = cells[at] or cells[at - 1]
    return cells


def _grouped(header: list[str], above: Sequence[str]) -> list[str]:
    """Names that repeat are told apart by the row above, whose cells may each span several columns."""
    if len(set(header)) == len(header) or len(above) != len(header):
        return header
    groups = _spread(above)
    counts = Counter(header)
    joined = [
        f"{g} {name}" if g and counts[name] > 1 else name for g, name in zip(groups, header, strict=True)
    ]
    return joined if len(set(joined)) == len(joined) else header
