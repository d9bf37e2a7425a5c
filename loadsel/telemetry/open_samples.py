"""Samples whose names have become numbers, and those of them whose steps are still open."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from loadsel.arrays import Floats, Ints, Mask, run_ends, run_starts

NO_ZONE = -1
SAMPLES_AT_ONCE = 1 << 19  # bounds the memory for sorting
JOINED_SIZE = 4096  # a batch has a fixed cost, so small ones are joined up to this
_TYPES = {"metric": "i4", "slot": "i4", "zone": "i4", "time": "i8", "value": "f8", "kind": "i1"}
_SCHEMA = pa.schema({name: pa.from_numpy_dtype(np.dtype(kind)) for name, kind in _TYPES.items()})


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
            return cls(*(np.empty(0, dtype) for dtype in _TYPES.values()))
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.time)

    def rows(self, which: Ints | Mask) -> Self:
        if which.dtype == bool:
            if which.all():
                return self
            which = np.flatnonzero(which)
        return type(self)(*(column.take(which, mode="wrap") for column in self))  # skips the check of bounds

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


def _packed(keys: tuple[Ints, ...], row_bits: int) -> Ints | None:
    """The keys and the number of each row as one integer, if they fit."""
    packed, place, digits = np.arange(len(keys[0])), 1 << row_bits, np.empty(len(keys[0]), np.int64)
    for key in reversed(keys):
        least, most = int(key.min()), int(key.max())
        if place * (most - least + 1) >= 1 << 63:
            return None
        if most > least:
            packed += np.multiply(np.subtract(key, least, out=digits), place, out=digits)
            place *= most - least + 1
    return packed


class OpenSamples:
    """Arrow batches in order of arrival, with codes for names. numpy reads their columns without a copy."""

    def __init__(self) -> None:
        self.size = 0
        self._batches: list[pa.RecordBatch] = []

    @property
    def parts(self) -> list[Samples]:
        return [Samples(*map(np.asarray, batch.columns)) for batch in self._batches]

    def size_until(self, time: int) -> int:
        return sum(int(np.count_nonzero(np.asarray(batch["time"]) <= time)) for batch in self._batches)

    def add(self, samples: Samples) -> None:
        if not samples.size:
            return
        batch = pa.record_batch(list(samples), schema=_SCHEMA)
        if self._batches and len(self._batches[-1]) + len(batch) <= JOINED_SIZE:
            batch = pa.concat_batches([self._batches.pop(), batch])
        self._batches.append(batch)
        self.size += samples.size

    def take_until(self, time: int) -> list[Samples]:
        parts, self._batches, self.size = self.parts, [], 0
        for at, samples in enumerate(parts):
            self.add(samples.rows(samples.time > time))
            parts[at] = samples.until(time)
        return [samples for samples in parts if samples.size]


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
