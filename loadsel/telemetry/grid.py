"""Folded history: for each metric, a plane of cells by slot and step, within one budget of memory."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.telemetry.ring import CELL_BYTES, NARROWEST, Ring, unknown

SHALLOWEST = 128  # steps; with fewer, a signal could not be tested against load
DEEP_SHARE = 0.75  # of the budget; past it, even load is kept for a shorter time


class Grid:
    """Deep planes keep `depth` steps; the rest share what memory is left."""

    def __init__(self, depth: int, deep: set[str], budget: int) -> None:
        self.depth = self.shallow_depth = self.full_depth = depth
        self.newest: int | None = None  # the last closed step
        self.oldest: int | None = None  # the first step that was ever filled
        self._deep, self._budget = deep, budget
        self._planes: dict[str, Ring] = {}
        self._expected: dict[str, int] = {}  # widths
        self.slots = 0

    def __contains__(self, metric: str) -> bool:
        return metric in self._planes

    @property
    def metrics(self) -> list[str]:
        return sorted(self._planes)

    def read(self, metric: str, slots: Ints, steps: Ints) -> Floats:
        """The cells at `slots` and `steps`, which broadcast against each other."""
        if metric not in self._planes or self.newest is None:
            return unknown(slots, steps)
        return self._planes[metric].read(slots, steps, self.newest)

    def write(
        self, metric: str, slots: Ints, steps: Ints, values: Floats, replace: Mask | bool = False
    ) -> Mask:
        """Fill empty cells, and filled ones where `replace`. Says which values found their cell taken."""
        assert self.newest is not None
        taken = self._planes[metric].write(slots, steps, values, replace, self.newest)
        self._note_filled(self._planes[metric].oldest)
        return taken

    def paste(self, metric: str, slots: Ints, first: int, block: Floats) -> None:
        """Fill empty cells from a block, by slot and by step from `first`."""
        assert self.newest is not None
        self._planes[metric].paste(slots, first, block, self.newest)
        self._note_filled(self._planes[metric].oldest)

    def advance(self, step: int) -> None:
        """Make `step` the newest, if it is later."""
        if self.newest is not None and step > self.newest:
            for plane in self._planes.values():
                plane.advance(self.newest, step)
        self.newest = step if self.newest is None else max(self.newest, step)

    def rewind(self, step: int) -> None:
        """Make `step` the newest if it is earlier, emptying the cells after it."""
        if self.newest is not None and step < self.newest:
            for plane in self._planes.values():
                plane.rewind(self.newest, step)
            self.newest = step
            self.oldest = None if self.oldest is None or self.oldest > step else self.oldest

    def reserve(self, slots: int, metrics: set[str]) -> None:
        """Make room for this many slots of these metrics, within the memory budget."""
        if slots <= self.slots and metrics <= self._planes.keys():
            return
        self.slots = max(slots, self.slots)
        self._planes |= {
            name: Ring(self._expected.pop(name, NARROWEST)) for name in metrics - self._planes.keys()
        }
        deep = self._planes.keys() & self._deep
        steps = self._budget // (CELL_BYTES * self.slots)
        self.depth = min(self.full_depth, max(SHALLOWEST, int(DEEP_SHARE * steps) // max(1, len(deep))))
        spare = steps - len(deep) * self.depth
        self.shallow_depth = min(self.depth, max(SHALLOWEST, spare // max(1, len(self._planes) - len(deep))))
        for name in sorted(self._planes, key=deep.__contains__):  # shrinking first keeps the peak low
            depth = self.depth if name in deep else self.shallow_depth
            self._planes[name].reserve(self.slots, depth, self.newest or 0)

    def widths(self) -> dict[str, int]:
        return {name: plane.width for name, plane in self._planes.items()}

    def expect(self, widths: dict[str, int]) -> None:
        """Let planes begin as wide as they were, so that a restart need not grow them bit by bit."""
        self._expected = dict(widths)

    def clear(self, slots: Ints) -> None:
        for plane in self._planes.values():
            plane.cells[slots[slots < self.slots]] = np.nan

    def drop_empty(self) -> None:
        """Give up the planes of signals that no server has any more."""
        for name in self._planes.keys() - self._deep:
            if self._planes[name].is_empty(self.newest or 0):
                del self._planes[name]

    def _note_filled(self, step: int | None) -> None:
        if step is not None:
            self.oldest = step if self.oldest is None else min(self.oldest, step)
