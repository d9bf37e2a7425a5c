"""The raw samples at the ends of backfilled runs, kept for a while.

A backfill may be cut into requests in the middle of a step. When the rest of that step comes, its
cell is made again from both parts.
"""

import numpy as np

from loadsel.arrays import Ints, Mask, is_among
from loadsel.telemetry.cells import Cells
from loadsel.telemetry.samples import Samples
from loadsel.times import HOUR, step_of

MOST_SAMPLES = 1 << 21


class Edges:
    def __init__(self, step: int) -> None:
        self.samples = Samples.joined([])
        self._step = step
        self._kept_at: Ints = np.empty(0, np.int64)

    def reopen(self, samples: Samples) -> tuple[Samples, Ints]:
        """The samples, after those kept of the same cells, and the sorted keys of these cells."""
        keys = self._keys(self.samples)
        again = np.isin(keys, self._keys(samples)) if len(keys) else np.zeros(0, bool)
        joined = Samples.joined([self.samples.rows(again), samples]) if again.any() else samples
        self._keep(~again)
        return joined, np.unique(keys[again])

    def note(self, samples: Samples, backfilled: list[Cells], now: int) -> None:
        """Keep the samples of the cells that lack a neighbour on either side."""
        ends = []
        for cells in backfilled:
            keys = np.sort(cell_keys(cells.metric, cells.slots, cells.steps))
            ends.append(keys[(np.diff(keys, prepend=-2) > 1) | (np.diff(keys, append=-2) != 1)])
        self.add(samples.rows(is_among(self._keys(samples), np.sort(np.concatenate(ends)))), now)

    def add(self, samples: Samples, now: int) -> None:
        self.samples = Samples.joined([self.samples, samples])
        self._kept_at = np.append(self._kept_at, np.full(samples.size, now))
        if self.samples.size > MOST_SAMPLES:  # part of a cell is worse than none, so whole cells go
            keys = self._keys(self.samples)
            self._keep(~np.isin(keys, keys[:-MOST_SAMPLES]))

    def expire(self, now: int, slots: Ints) -> None:
        if self.samples.size:
            is_recent = np.abs(now - self._kept_at) <= max(HOUR, 2 * self._step)
            self._keep(is_recent & ~np.isin(self.samples.slot, slots))

    def _keep(self, which: Mask) -> None:
        if not which.all():
            self.samples, self._kept_at = self.samples.rows(which), self._kept_at[which]

    def _keys(self, samples: Samples) -> Ints:
        return cell_keys(samples.metric, samples.slot, step_of(samples.time, self._step))


def cell_keys(metrics: Ints | int, slots: Ints, steps: Ints) -> Ints:
    """One number for each cell. Those of neighbouring steps differ by one."""
    return np.asarray(
        (np.asarray(metrics, np.int64) << 48) + (slots.astype(np.int64) << 26) + steps % (1 << 26)
    )
