"""Folded history: for each metric, a plane of float32 cells by slot and step. Missing is NaN."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask

CELL_BYTES = 4
SHALLOWEST = 128  # steps; with fewer, a signal could not be tested against load


class Grid:
    """Each plane is a ring over steps. Deep planes keep `depth` steps; the rest share what memory is left."""

    def __init__(self, depth: int, deep: set[str], budget: int) -> None:
        self.depth = depth
        self.newest: int | None = None  # the last closed step
        self.oldest: int | None = None  # the first step that was ever filled
        self._deep, self._budget = deep, budget
        self._planes: dict[str, Floats] = {}
        self._slots = 0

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

    def write(self, metric: str, slots: Ints, steps: Ints, values: Floats, replace: bool = False) -> Mask:
        """Fill empty cells, or with `replace` any cells. Says which values were stored."""
        plane = self._planes[metric]
        columns = steps % plane.shape[1]
        stored = self._holds(plane.shape[1], steps)
        if not replace:
            stored &= np.isnan(plane[slots, columns])
        plane[slots[stored], columns[stored]] = values[stored]
        if stored.any():
            first = int(steps[stored].min())
            self.oldest = first if self.oldest is None else min(self.oldest, first)
        return stored

    def advance(self, step: int) -> None:
        """Make `step` the newest, emptying the cells that the ring comes round to."""
        if self.newest is not None:
            for plane in self._planes.values():
                depth = plane.shape[1]
                plane[:, np.arange(max(self.newest, step - depth) + 1, step + 1) % depth] = np.nan
        self.newest = step if self.newest is None else max(self.newest, step)

    def reserve(self, slots: int, metrics: set[str]) -> None:
        """Make room for this many slots of these metrics, within the memory budget."""
        if slots <= self._slots and metrics <= self._planes.keys():
            return
        self._slots = max(slots, self._slots)
        names = metrics | self._planes.keys()
        deep = names & self._deep
        spare = self._budget // (CELL_BYTES * self._slots) - len(deep) * self.depth
        shared = min(self.depth, max(SHALLOWEST, spare // max(1, len(names - deep))))
        # Shrinking first keeps the peak of memory low.
        for name in sorted(names, key=lambda name: (name in deep, name not in self._planes)):
            self._planes[name] = self._resized(name, self.depth if name in deep else shared)

    def clear(self, slots: Ints) -> None:
        for plane in self._planes.values():
            plane[slots[slots < self._slots]] = np.nan

    def _holds(self, depth: int, steps: Ints) -> Mask:
        assert self.newest is not None
        return (steps <= self.newest) & (steps > self.newest - depth)

    def _resized(self, name: str, depth: int) -> Floats:
        old = self._planes.get(name)
        if old is not None and old.shape == (self._slots, depth):
            return old
        plane = np.full((self._slots, depth), np.nan, np.float32)
        if old is None or self.newest is None:
            return plane
        if old.shape[1] == depth:
            plane[: len(old)] = old
        else:
            steps = self.newest - np.arange(min(depth, old.shape[1]))
            plane[: len(old), steps % depth] = old[:, steps % old.shape[1]]
        return plane
