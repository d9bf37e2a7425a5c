"""The raw samples at the ends of backfilled runs, kept for a while.

A backfill may be cut into requests in the middle of a step. When the rest of that step comes, its
cell is made again from both parts.
"""

from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Ints, is_among, run_starts
from loadsel.telemetry.downsample import Cells
from loadsel.telemetry.open_samples import Samples
from loadsel.times import HOUR, step_of

MAX_SAMPLES, MAX_PARTS = 1 << 21, 64


class _Part(NamedTuple):
    kept_at: int
    samples: Samples  # in order, and with all that each of their cells has
    slots: Ints  # each once

    @classmethod
    def of(cls, kept_at: int, samples: Samples) -> Self:
        return cls(kept_at, samples, _distinct(samples.slot))


class PartialSteps:
    """Holds those samples for an hour, within a bound on their number."""

    def __init__(self, step: int) -> None:
        self._step = step
        self._lots: list[_Part] = []

    @property
    def parts(self) -> list[Samples]:
        return [lot.samples for lot in self._lots]

    def reopen(self, samples: Samples, closed: int) -> tuple[Samples, Ints]:
        """The samples, after any kept for the same slots and steps, and the sorted keys of those cells."""
        slots = _distinct(samples.slot)
        after = (step_of(int(samples.time.min()), self._step) - 1) * self._step
        until = min(closed, step_of(int(samples.time.max()), self._step)) * self._step
        taken, left = [], []
        for lot in self._lots:
            if not is_among(lot.slots, slots).any():
                left.append(lot)
                continue
            kept = lot.samples
            again = np.isin(kept.slot, slots, kind="table") & (kept.time > after) & (kept.time <= until)
            if again.any():
                taken.append(kept.rows(again))
            if not again.all():
                left.append(_Part.of(lot.kept_at, kept.rows(~again)))
        self._lots = left
        keys = np.concatenate([np.empty(0, np.int64), *(self._cells_in(kept)[0] for kept in taken)])
        return Samples.joined([*taken, samples]), np.sort(keys)

    def note(self, ordered: Samples, backfilled: list[Cells], now: int) -> None:
        """Keep the samples of those cells that lack a neighbour on either side."""
        keys = np.sort(np.concatenate([cell_keys(c.metric, c.slots, c.steps) for c in backfilled]))
        ends = keys[(np.diff(keys, prepend=-2) != 1) | (np.diff(keys, append=-2) != 1)]
        keys, counts = self._cells_in(ordered)
        self.add(ordered.rows(is_among(keys, ends).repeat(counts)), now)

    def add(self, ordered: Samples, now: int) -> None:
        if ordered.size:
            self._lots.append(_Part.of(now, ordered))
        while len(self._lots) > MAX_PARTS or sum(lot.samples.size for lot in self._lots) > MAX_SAMPLES:
            del self._lots[0]

    def expire(self, now: int, slots: Ints) -> None:
        recent = [lot for lot in self._lots if abs(now - lot.kept_at) <= max(HOUR, 2 * self._step)]
        self._lots = [_Part.of(lot.kept_at, lot.samples.without(slots)) for lot in recent]

    def _cells_in(self, ordered: Samples) -> tuple[Ints, Ints]:
        """The key and the length of each run of samples that share a cell."""
        steps = step_of(ordered.time, self._step)
        starts = run_starts(ordered.metric, ordered.slot, steps)
        keys = cell_keys(ordered.metric[starts], ordered.slot[starts], steps[starts])
        return keys, np.diff(starts, append=ordered.size)


def _distinct(slots: Ints) -> Ints:
    return np.flatnonzero(np.bincount(slots[run_starts(slots)]))


def cell_keys(metrics: Ints | int, slots: Ints, steps: Ints) -> Ints:
    """One number for each cell. Those of neighbouring steps differ by one."""
    series = (np.asarray(metrics, np.int64) << 22) + slots
    return np.asarray((series << 26) + steps % (1 << 26))
