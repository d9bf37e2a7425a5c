"""Samples whose names have become numbers, and those of them whose steps are still open."""

from collections.abc import Iterator
from itertools import filterfalse, pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array, Floats, Ints, Mask, constant, is_constant, run_ends, run_starts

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


SAMPLES_AT_ONCE = 1 << 19  # bounds the memory for sorting
SMALL, MAX_SMALL = 4096, 64  # a batch has a fixed cost, so runs of small ones are joined


class _Part(NamedTuple):
    batch: pa.RecordBatch
    constants: dict[str, Array]  # the columns that have one value throughout, as most reports' times do
    first: int
    last: int

    @classmethod
    def of(cls, samples: Samples) -> "_Part":
        columns = samples._asdict()
        constants = {
            name: constant(column, samples.size)
            for name in ("zone", "time", "kind")
            if is_constant(column := columns[name]) or (column == column[0]).all()
        }
        batch = pa.RecordBatch.from_pydict({name: columns[name] for name in columns if name not in constants})
        times = samples.time[:1] if "time" in constants else samples.time
        return cls(batch, constants, int(times.min()), int(times.max()))

    @property
    def samples(self) -> Samples:
        columns = zip(self.batch.column_names, map(np.asarray, self.batch.columns), strict=True)
        return Samples(**dict(columns), **self.constants)


class OpenSamples:
    def __init__(self) -> None:
        self.size = 0
        self._parts: list[_Part] = []
        self._small: list[Samples] = []  # the last to arrive

    @property
    def parts(self) -> list[Samples]:
        return [part.samples for part in self._parts] + self._small

    def size_until(self, time: int) -> int:
        """At least as many as the samples up to this time."""
        return self.size - sum(part.batch.num_rows for part in self._parts if part.first > time)

    def add(self, samples: Samples) -> None:
        if not samples.size:
            return
        self.size += samples.size
        if samples.size >= SMALL:
            self._join_small()
            self._parts.append(_Part.of(samples))
        else:
            self._small.append(samples)
            if len(self._small) == MAX_SMALL:
                self._join_small()

    def take_until(self, time: int) -> list[Samples]:
        self._join_small()
        taken, left = [], []
        for part in self._parts:
            if part.first > time:
                left.append(part)
            elif part.last <= time:
                taken.append(part.samples)
            else:
                samples = part.samples
                taken.append(samples.until(time))
                left.append(_Part.of(samples.rows(samples.time > time)))
        self._parts = left
        self.size -= sum(samples.size for samples in taken)
        return taken

    def _join_small(self) -> None:
        if self._small:
            self._parts.append(_Part.of(Samples.joined(self._small)))
            self._small = []


def in_groups(parts: list[Samples]) -> Iterator[Samples]:
    """The same samples in groups of a modest size, each with all that its slots have."""
    groups = -(-sum(part.size for part in parts) // SAMPLES_AT_ONCE)
    if groups == 1:
        yield Samples.joined(parts)
    elif groups:
        ranges = [(int(part.slot.min()), int(part.slot.max())) for part in parts]
        slots = max(last for _, last in ranges) + 1
        for first, end in pairwise(sorted({slots * group // groups for group in range(groups + 1)})):
            if pieces := [
                part.rows((part.slot >= first) & (part.slot < end))
                for part, (least, most) in zip(parts, ranges, strict=True)
                if least < end and most >= first
            ]:
                yield Samples.joined(pieces)
