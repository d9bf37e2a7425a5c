"""Numbers as dashboards and spreadsheets write them. Times become seconds, sizes bytes, percents shares."""

import math
import re
import unicodedata
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel_adapters.files.text import cell_error, is_text, note, tidy

MISSING = ("", "-", "–", "—", "na", "n/a", "nan", "null", "none", "nil", "undefined", "no data", r"\n")  # noqa: RUF001
_FAILED = re.compile(r"#[a-z/0]+[!?]?|[-+]?(∞|inf|infinity)")  # a spreadsheet's error, or a division by zero
_SWITCHES = {"true": 1.0, "false": 0.0}

_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_UNITS = (
    {"%": 0.01, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "°C": 1, "players": 1}
    | {"ns": 1e-9, "μs": 1e-6, "us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "mins": 60}
    | {"h": 3600, "hour": 3600, "hours": 3600, "day": 86_400, "days": 86_400, "week": 604_800}
    | {"weeks": 604_800}
    | {prefix + unit: size for prefix, size in _PREFIXES.items() for unit in ("", "B", "Hz")}
    | {prefix + unit: size for prefix, size in _PREFIXES.items() for unit in ("p", "c", "req", "ops", "io")}
    | {f"{prefix}b": size / 8 for prefix, size in _PREFIXES.items()}
    | {f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGTP", 1)}
    | {f"{prefix}ib": 1024**power / 8 for power, prefix in enumerate("KMGTP", 1)}
)
# Beside `48 ms` or `2 GB`, a bare 50 could be in any unit. Beside `1.2 K` it could not.
_SCALED = re.compile(r"\d ?(%|[nμum]s|mins?|h|(hour|day|week)s?|[kKMGTP]i?[Bb](/s)?)$")
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"([-+]?(?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+|(?=[{mark}]\d))"  # noqa: RUF001
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?) ?(\D*)",
        re.ASCII,
    )
    for mark, other in _OTHER.items()
}


class NumberReader:
    """Reads a file's text columns. One that leaves its decimal mark in doubt follows the others."""

    def __init__(self, columns: list[pa.ChunkedArray], separator: str, decimal: str | None) -> None:
        self._columns, self._decimal = columns, decimal
        self._commas_likely = separator == ";"

    def read(self, name: str, column: pa.ChunkedArray, required: bool = False) -> pa.ChunkedArray | None:
        """The column as numbers, or None if it is mostly text and is not `required` to be numbers."""
        numbers = None if self._decimal == "," else _plain_numbers(column)
        if numbers is not None and not (self._commas_likely and _could_be_thousands(numbers)):
            return numbers
        encoded = pc.dictionary_encode(column.combine_chunks().fill_null(""))
        cells = encoded.dictionary.to_pylist()
        texts = list(map(_normal, cells))
        if not required and _mostly_text(texts[:1000]):
            return None
        readings = {mark: [_number(text, mark) for text in texts] for mark in self._decimal or _OTHER}
        values = readings[self._mark(name, column, cells, readings)]
        if None in values:
            problem = "is not a number; correct it, or leave it empty"
            raise cell_error(name, column, cells[values.index(None)], problem)
        if scaled := next(filter(_SCALED.search, texts), None):
            for cell, text, value in zip(cells, texts, values, strict=True):
                if text[-1:].isdigit() and abs(value or 0) > 0:
                    problem = f"has no unit, but {scaled!r:.20} has; write them all alike"
                    raise cell_error(name, column, cell, problem)
        if failed := [text for text in texts if _FAILED.fullmatch(text.casefold())]:
            note("%s: cells that hold %s count as missing.", name, failed[0])
        return pa.chunked_array([pa.array(values, pa.float64(), from_pandas=True).take(encoded.indices)])

    def _mark(
        self, name: str, column: pa.ChunkedArray, cells: list[str], readings: dict[str, list[float | None]]
    ) -> str:
        if mark := self._decimal or _better_mark(readings):
            return mark
        both = zip(cells, readings["."], readings[","], strict=True)
        doubtful = next(
            (cell for cell, point, comma in both if point and comma and abs(point - comma) > 0), ""
        )
        if not doubtful:
            return "."
        if self._file_mark:
            return self._file_mark
        if "," not in doubtful and not self._commas_likely:
            return "."
        problem = "could have thousands or decimals; say which with --decimal point or --decimal comma"
        raise cell_error(name, column, doubtful, problem)

    @cached_property
    def _file_mark(self) -> str | None:
        marks = set()
        for column in filter(is_text, self._columns[:200]):
            texts = [_normal(cell or "") for cell in column[:10_000].unique().to_pylist()]
            if not _mostly_text(texts):
                marks.add(_better_mark({mark: [_number(text, mark) for text in texts] for mark in _OTHER}))
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None


def is_number(cell: str) -> bool:
    value = _either(_normal(cell))
    return value is not None and not math.isnan(value)


def _plain_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The quick way, for a column that a program wrote."""
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    column = pc.ascii_trim_whitespace(column)
    try:
        is_missing = pc.is_in(pc.ascii_lower(column), pa.array(MISSING))
        return pc.if_else(is_missing, None, column).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _could_be_thousands(numbers: pa.ChunkedArray) -> bool:
    values = np.abs(np.asarray(numbers.drop_null()))
    fractions = values[np.isfinite(values) & (values != np.floor(values))]
    return bool(
        len(fractions) and ((fractions > 1) & (fractions < 1000) & (fractions == fractions.round(3))).all()
    )


def _normal(cell: str) -> str:
    return unicodedata.normalize("NFKC", tidy(cell)).replace("\N{MINUS SIGN}", "-")


def _number(text: str, mark: str) -> float | None:
    """The value, NaN if it is missing, or None if this is no number."""
    if (word := text.casefold()) in MISSING or _FAILED.fullmatch(word):
        return math.nan
    if not (match := _NUMBER[mark].fullmatch(text)):
        return _SWITCHES.get(word)
    size = _UNITS.get(match[2].replace(" ", "").removesuffix("/s"))
    digits = re.sub(rf"[^-+\deE{mark}]", "", match[1]).replace(",", ".")
    return None if size is None else float(f"{float(digits) * size:.15g}" if size != 1 else digits)


def _mostly_text(texts: list[str]) -> bool:
    values = list(map(_either, texts))
    words = values.count(None)
    return words > sum(value is not None and not math.isnan(value) for value in values)


def _either(text: str) -> float | None:
    return value if (value := _number(text, ".")) is not None else _number(text, ",")


def _better_mark(readings: dict[str, list[float | None]]) -> str | None:
    point, comma = (readings[mark].count(None) for mark in ".,")
    return None if point == comma else "." if point < comma else ","
