"""The samples whose steps have not folded yet, as Arrow batches in order of arrival."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array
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
            name: np.ndarray(samples.size, column.dtype, column[:1].copy(), strides=(0,))
            for name in ("zone", "time", "kind")
            if ((column := columns[name]) == column[0]).all()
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
        self._small = 0  # how many of the last parts are

    @property
    def parts(self) -> list[Samples]:
        return [part.samples for part in self._parts]

    def size_until(self, time: int) -> int:
        """At least as many as the samples up to this time."""
        return sum(part.batch.num_rows for part in self._parts if part.first <= time)

    def add(self, samples: Samples) -> None:
        if not samples.size:
            return
        self.size += samples.size
        self._parts.append(_Part.of(samples))
        self._small = self._small + 1 if samples.size < SMALL else 0
        if self._small == MOST_SMALL:
            joined = Samples.joined([part.samples for part in self._parts[-MOST_SMALL:]])
            self._parts[-MOST_SMALL:], self._small = [_Part.of(joined)], 0

    def take_until(self, time: int) -> list[Samples]:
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
        self._parts, self._small = left, 0
        self.size -= sum(samples.size for samples in taken)
        return taken


def in_groups(parts: list[Samples]) -> Iterator[Samples]:
    """The same samples in groups of a modest size, each with all that its slots have."""
    groups = -(-sum(part.size for part in parts) // SAMPLES_AT_ONCE)
    if groups == 1:
        yield Samples.joined(parts)
    elif groups:
        slots = max(int(part.slot.max()) for part in parts) + 1
        group_of = (np.arange(slots) * groups // slots).astype(np.uint16)
        labels = [group_of.take(part.slot) for part in parts]
        for group in np.unique(group_of):
            yield Samples.joined([part.rows(of == group) for part, of in zip(parts, labels, strict=True)])
