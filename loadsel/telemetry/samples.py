"""Samples inside the buffer, where names have become numbers."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from loadsel.arrays import Floats, Ints, Mask, run_ends, run_starts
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
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> Self:
        return cls(*map(np.asarray, batch.columns))

    def to_arrow(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(list(self), self._fields)

    @property
    def size(self) -> int:
        return len(self.time)

    def rows(self, which: Ints | Mask) -> Self:
        return type(self)(*(column[which] for column in self))

    def in_order(self) -> Self:
        """Sorted by metric, slot, zone and time. Of repeated samples, the last to arrive remains."""
        if not self.size:
            return self
        keys = (self.metric, self.slot, self.zone, self.time)
        offsets = [key - key.min() for key in keys]
        try:
            order = np.argsort(np.ravel_multi_index(offsets, [o.max() + 1 for o in offsets]), kind="stable")
        except ValueError:  # the keys do not fit one 64-bit number, so sort the slow way
            order = np.lexsort(keys[::-1])
        starts = run_starts(*(key[order] for key in keys))
        return self.rows(order[run_ends(starts, self.size)])


class Vocabulary:
    """Numbers names in the order they first appear."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._codes: dict[str, int] = {}

    def code(self, name: str) -> int:
        if name not in self._codes:
            self._codes[name] = len(self.names)
            self.names.append(name)
        return self._codes[name]

    def codes(self, names: pa.DictionaryArray) -> Ints:
        """The number of each row's name, or -1 for null."""
        return np.array([*map(self.code, names.dictionary.to_pylist()), -1], np.int32)[name_codes(names)]
