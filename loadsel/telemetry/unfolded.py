"""The samples whose steps have not folded yet, as Arrow batches in order of arrival."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array, constant, is_constant
from loadsel.telemetry.samples import Samples

SAMPLES_AT_ONCE = 1 << 19  # bounds the memory for sorting
SMALL, MOST_SMALL = 4096, 64  # a batch has a fixed cost, so runs of small ones are joined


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


class Unfolded:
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
            if len(self._small) == MOST_SMALL:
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
