"""Samples inside the buffer, where names have become numbers."""

from itertools import filterfalse
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array, Floats, Ints, Mask, constant, is_constant, run_ends, run_starts
from loadsel.telemetry.batch import name_codes

NO_ZONE = -1


class Samples(NamedTuple):
    metric: Ints
    slot: Ints
    zone: Ints
    time: Ints
    value: Floats
    kind: Ints

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if not parts:
            return cls(*(np.empty(0, dtype) for dtype in ("i4", "i4", "i4", "i8", "f8", "i1")))
        return parts[0] if len(parts) == 1 else cls(*map(_joined, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.time)

    def rows(self, which: Ints | Mask) -> Self:
        if which.dtype == bool:
            if which.all():
                return self
            which = np.flatnonzero(which)
        return type(self)(*(_taken(column, which) for column in self))

    def without(self, slots: Ints) -> Self:
        return self.rows(~np.isin(self.slot, slots)) if self.size else self

    def until(self, time: int) -> Self:
        return self.rows(self.time <= time)

    def in_order(self) -> Self:
        """Sorted by metric, slot, zone and time. Of repeated samples, the last to arrive remains."""
        if not self.size:
            return self
        keys = (self.metric, self.slot, self.zone, self.time)
        row_bits = self.size.bit_length()
        if (packed := _packed(keys, row_bits)) is None:
            order = np.lexsort(keys[::-1])
            return self.rows(order[run_ends(run_starts(*(key[order] for key in keys)), self.size)])
        packed.sort()  # several times faster than an argsort, as numpy vectorises it
        if (repeats := packed[1:] ^ packed[:-1] < 1 << row_bits).any():
            packed = packed[np.append(~repeats, True)]
        packed &= (1 << row_bits) - 1
        return self.rows(packed)


def _joined(columns: tuple[Array, ...]) -> Array:
    if all(map(is_constant, columns)) and len({column.item(0) for column in columns}) == 1:
        return constant(columns[0], sum(map(len, columns)))
    return np.concatenate(columns)


def _taken(column: Array, rows: Ints) -> Array:
    if is_constant(column):
        return column[: len(rows)] if len(rows) <= len(column) else constant(column, len(rows))
    return column.take(rows, mode="wrap")  # which skips the check of bounds


def _packed(keys: tuple[Ints, ...], row_bits: int) -> Ints | None:
    """The keys and the number of each row as one integer, if they fit."""
    packed, place, digits = np.arange(len(keys[0])), 1 << row_bits, np.empty(len(keys[0]), np.int64)
    for key in filterfalse(is_constant, reversed(keys)):
        least, most = int(key.min()), int(key.max())
        if place * (most - least + 1) >= 1 << 63:
            return None
        if most > least:
            packed += np.multiply(np.subtract(key, least, out=digits), place, out=digits)
            place *= most - least + 1
    return packed


class Vocabulary:
    """Numbers names in the order they first appear, and reuses the numbers of those it has let go."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.known: dict[str, int] = {}
        self._free: list[int] = []

    def code(self, name: str) -> int:
        if name not in self.known:
            if not self._free:
                self._free.append(len(self.names))
                self.names.append(name)
            code = self.known[name] = self._free.pop()
            self.names[code] = name
        return self.known[name]

    def table(self, names: list[str]) -> Ints:
        """The number of each name, then -1, which a position of -1 therefore finds."""
        return np.array([*map(self.code, names), -1], np.int32)

    def codes(self, names: pa.DictionaryArray) -> Ints:
        """The number of each row's name, or -1 for null."""
        table = self.table(names.dictionary.to_pylist())
        return table.take(name_codes(names)) if len(table) > 1 else constant(table, len(names))

    def keep_only(self, codes: set[int]) -> None:
        self._free += [code for code in self.known.values() if code not in codes]
        self.known = {name: code for name, code in self.known.items() if code in codes}
