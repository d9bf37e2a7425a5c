"""Folded history: for each metric, a plane of float32 cells by slot and step. Missing is NaN."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask

CELL_BYTES = 4
SHALLOWEST = 128  # steps; with fewer, a signal could not be tested against load
DEEP_SHARE = 0.75  # of the budget; past it, even load is kept for a shorter time


class Grid:
    """Each plane is a ring over steps. Deep planes keep `depth` steps; the rest share what memory is left."""

    def __init__(self, depth: int, deep: set[str], budget: int) -> None:
        self.depth = self.shallow_depth = self.full_depth = depth
        self.newest: int | None = None  # the last closed step
        self.oldest: int | None = None  # the first step that was ever filled
        self._deep, self._budget = deep, budget
        self._planes: dict[str, Floats] = {}
        self.slots = 0

    @property
    def metrics(self) -> list[str]:
        return sorted(self._planes)

    def depth_of(self, metric: str) -> int:
        return int(self._planes[metric].shape[1]) if metric in self._planes else 0

    def read(self, metric: str, slots: Ints, steps: Ints) -> Floats:
        """The cells at `slots` and `steps`, which broadcast against each other."""
        plane = self._planes.get(metric)
        if plane is None or self.newest is None:
            return np.full(np.broadcast_shapes(slots.shape, steps.shape), np.nan, np.float32)
        depth = plane.shape[1]
        cells = plane.reshape(-1).take(slots * np.int64(depth) + steps % depth)
        held = self._holds(depth, steps)
        return cells if held.all() else np.where(held, cells, np.float32(np.nan))

    def write(
        self, metric: str, slots: Ints, steps: Ints, values: Floats, replace: Mask | bool = False
    ) -> Mask:
        """Fill empty cells, and filled ones where `replace`. Says which values found their cell taken."""
        plane = self._planes[metric]
        cells = slots * np.int64(plane.shape[1]) + steps % plane.shape[1]
        held = self._holds(plane.shape[1], steps)
        stored = held & (np.isnan(plane.take(cells)) | replace)
        if not stored.all():
            cells, steps, values = cells[stored], steps[stored], values[stored]
        if len(cells):
            plane.put(cells, values)
            self._note_filled(int(steps.min()))
        return np.asarray(held ^ stored)

    def paste(self, metric: str, slots: Ints, first: int, block: Floats, all_empty: bool = False) -> None:
        """Fill empty cells from a block, by slot and by step from `first`. `all_empty` skips the look."""
        assert self.newest is not None
        plane, depth = self._planes[metric], self.depth_of(metric)
        start, end = max(first, self.newest - depth + 1), min(first + block.shape[1], self.newest + 1)
        while start < end:  # twice, if the block lies across the seam of the ring
            width = min(end - start, depth - start % depth)
            window, cells = plane[:, start % depth :][:, :width], block[:, start - first :][:, :width]
            if not all_empty:
                cells = np.where(np.isnan(known := window[slots]), cells, known)
            row = np.dtype((np.void, width * CELL_BYTES))  # numpy moves one item faster than a short row
            window.view(row)[slots, 0] = np.ascontiguousarray(cells, np.float32).view(row)[:, 0]
            self._note_filled(start)
            start += width

    def is_empty_before(self, end: int) -> bool:
        return self.oldest is None or end <= self.oldest

    def advance(self, step: int) -> None:
        """Make `step` the newest, emptying the cells that the ring comes round to."""
        if self.newest is not None:
            for plane in self._planes.values():
                depth = plane.shape[1]
                plane[:, np.arange(max(self.newest, step - depth) + 1, step + 1) % depth] = np.nan
        self.newest = step if self.newest is None else max(self.newest, step)

    def rewind(self, step: int) -> None:
        """Make `step` the newest if it is earlier, emptying the cells after it."""
        if self.newest is not None and step < self.newest:
            undone, self.newest = self.newest, step
            self.advance(undone)
            self.newest = step
            self.oldest = None if self.oldest is None or self.oldest > step else self.oldest

    def reserve(self, slots: int, metrics: set[str]) -> None:
        """Make room for this many slots of these metrics, within the memory budget."""
        if slots <= self.slots and metrics <= self._planes.keys():
            return
        self.slots = max(slots, self.slots)
        names = metrics | self._planes.keys()
        deep = names & self._deep
        steps = self._budget // (CELL_BYTES * self.slots)
        self.depth = min(self.full_depth, max(SHALLOWEST, int(DEEP_SHARE * steps) // max(1, len(deep))))
        spare = steps - len(deep) * self.depth
        self.shallow_depth = min(self.depth, max(SHALLOWEST, spare // max(1, len(names - deep))))
        # Shrinking first keeps the peak of memory low.
        for name in sorted(names, key=lambda name: (name in deep, name not in self._planes)):
            self._planes[name] = self._resized(name, self.depth if name in deep else self.shallow_depth)

    def clear(self, slots: Ints) -> None:
        for plane in self._planes.values():
            plane[slots[slots < self.slots]] = np.nan

    def drop_empty(self) -> None:
        """Give up the planes of signals that no server has any more."""
        for name in self._planes.keys() - self._deep:
            if np.isnan(self._planes[name]).all():
                del self._planes[name]

    def _note_filled(self, step: int) -> None:
        self.oldest = step if self.oldest is None else min(self.oldest, step)

    def _holds(self, depth: int, steps: Ints) -> Mask:
        assert self.newest is not None
        return (steps <= self.newest) & (steps > self.newest - depth)

    def _resized(self, name: str, depth: int) -> Floats:
        old = self._planes.get(name)
        if old is not None and old.shape == (self.slots, depth):
            return old
        plane = np.full((self.slots, depth), np.nan, np.float32)
        if old is None or self.newest is None:
            return plane
        if old.shape[1] == depth:
            plane[: len(old)] = old
        else:
            steps = self.newest - np.arange(min(depth, old.shape[1]))
            plane[: len(old), steps % depth] = old[:, steps % old.shape[1]]
        return plane
