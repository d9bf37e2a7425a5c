"""Closed steps: for each metric, a matrix of float32 cells by slot and step, in a ring. Missing is NaN."""

from collections.abc import Collection, Iterator, Set

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.telemetry.metric_names import is_derived

CELL_BYTES = 4
MIN_WIDTH = 16  # steps
MIN_DEPTH = 128  # steps; with fewer, a signal could not be tested against load
RARE_SHARE = 0.01  # of the servers
DEEP_SHARE = 0.75  # of the budget; past it, even load is kept for a shorter time


class RingBuffer:
    """It keeps `depth` steps, but takes memory only as its history grows. Each call says what is `newest`."""

    def __init__(self, width: int = MIN_WIDTH) -> None:
        self.depth = width
        self.oldest: int | None = None  # the first step that was ever filled
        self.cells: Floats = np.empty((0, width), np.float32)

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    def read(self, slots: Ints, steps: Ints, newest: int) -> Floats:
        if not (held := _within(steps, newest, self.width)).any():
            return unknown(slots, steps)
        cells = self.cells.reshape(-1).take(self._places(slots, steps))
        return cells if held.all() else np.where(held, cells, np.float32(np.nan))

    def is_empty(self, newest: int) -> bool:
        return all(np.isnan(cells).all() for cells in (self.cells[:, newest % self.width], self.cells))

    def write(self, slots: Ints, steps: Ints, values: Floats, replace: Mask | bool, newest: int) -> Mask:
        """Fill empty cells, and filled ones where `replace`. Says which values found their cell taken."""
        if not (held := _within(steps, newest, self.depth)).any():
            return held
        self._reach_back(int(steps.min(where=held, initial=newest)), newest)
        places = self._places(slots, steps)
        stored = held & (np.isnan(self.cells.take(places)) | replace)
        which = slice(None) if stored.all() else stored
        self.cells.put(places[which], values[which])
        return np.asarray(held ^ stored)

    def paste(self, slots: Ints, first: int, values: Floats, newest: int) -> None:
        """Fill empty cells from a block, by slot and by step from `first`."""
        start, end = max(first, newest - self.depth + 1), min(first + values.shape[1], newest + 1)
        if start >= end:
            return
        all_empty = self.oldest is None or end <= self.oldest
        self._reach_back(start, newest)
        for step, window in _stretches(self.cells, start, end):
            cells = values[:, step - first :][:, : window.shape[1]]
            if not all_empty:
                cells = np.where(np.isnan(known := window[slots]), cells, known)
            row = np.dtype((np.void, window.shape[1] * CELL_BYTES))  # one item moves faster than a short row
            window.view(row)[slots, 0] = np.ascontiguousarray(cells, np.float32).view(row)[:, 0]

    def advance(self, newest: int, step: int) -> None:
        """Go on to a later step, emptying the cells that the ring comes round to."""
        if self.oldest is not None:
            self._widen(step - self.oldest + 1, newest)
            self._empty(newest, step)

    def rewind(self, newest: int, step: int) -> None:
        self._empty(step, newest)
        self.oldest = None if self.oldest is None or self.oldest > step else self.oldest

    def reserve(self, slots: int, depth: int, newest: int) -> None:
        self.depth = depth
        self._resize(slots, min(self.width, depth), newest)

    def _places(self, slots: Ints, steps: Ints) -> Ints:
        width = np.int64(self.width)
        return np.asarray(slots * width + (steps - steps // width * width))  # numpy vectorises // but not %

    def _empty(self, after: int, last: int) -> None:
        for _, window in _stretches(self.cells, max(after, last - self.width) + 1, last + 1):
            window[:] = np.nan

    def _reach_back(self, step: int, newest: int) -> None:
        self._widen(newest - step + 1, newest)
        self.oldest = step if self.oldest is None else min(self.oldest, step)

    def _widen(self, steps: int, newest: int) -> None:
        if steps > self.width:
            self._resize(len(self.cells), min(self.depth, max(steps + MIN_WIDTH, 2 * self.width)), newest)

    def _resize(self, slots: int, width: int, newest: int) -> None:
        if (old := self.cells).shape == (slots, width):
            return
        self.cells = np.full((slots, width), np.nan, np.float32)
        for first, kept in _stretches(old, newest + 1 - min(width, old.shape[1]), newest + 1):
            for step, window in _stretches(self.cells[: len(old)], first, first + kept.shape[1]):
                window[:] = kept[:, step - first :][:, : window.shape[1]]


def unknown(slots: Ints, steps: Ints) -> Floats:
    return np.full(np.broadcast_shapes(slots.shape, steps.shape), np.nan, np.float32)


def _within(steps: Ints, newest: int, count: int) -> Mask:
    return (steps <= newest) & (steps > newest - count)


def _stretches(cells: Floats, first: int, end: int) -> Iterator[tuple[int, Floats]]:
    """Views of these steps, each with its first: two if they wrap around the end of the ring."""
    while first < end:
        window = cells[:, first % cells.shape[1] :][:, : end - first]
        yield first, window
        first += window.shape[1]


class MetricMatrices:
    """Deep matrices keep `depth` steps; the rest share what memory is left, or else are evicted."""

    def __init__(self, depth: int, deep: set[str], budget: int, needed: Collection[str] = ()) -> None:
        """Deep, needed and derived matrices are never evicted."""
        self.shed: set[str] = set()
        self._looked_at: int | None = None
        self._needed = {*deep, *needed}
        self.depth = self.shallow_depth = self.full_depth = depth
        self.newest: int | None = None  # the last closed step
        self.oldest: int | None = None  # the first step that was ever filled
        self._deep, self._budget = deep, budget
        self._matrices: dict[str, RingBuffer] = {}
        self._expected: dict[str, int] = {}  # widths
        self.slots = 0

    def __contains__(self, metric: str) -> bool:
        return metric in self._matrices

    @property
    def metrics(self) -> list[str]:
        return sorted(self._matrices)

    def read(self, metric: str, slots: Ints, steps: Ints) -> Floats:
        """The cells at `slots` and `steps`, which broadcast against each other."""
        if metric not in self._matrices or self.newest is None:
            return unknown(slots, steps)
        return self._matrices[metric].read(slots, steps, self.newest)

    def write(
        self, metric: str, slots: Ints, steps: Ints, values: Floats, replace: Mask | bool = False
    ) -> Mask:
        """Fill empty cells, and filled ones where `replace`. Says which values found their cell taken."""
        assert self.newest is not None
        if metric in self.shed:
            return np.zeros(len(slots), bool)
        taken = self._matrices[metric].write(slots, steps, values, replace, self.newest)
        self._note_filled(self._matrices[metric].oldest)
        return taken

    def paste(self, metric: str, slots: Ints, first: int, cells: Floats) -> None:
        """Fill empty cells from a block, by slot and by step from `first`."""
        assert self.newest is not None
        if metric not in self.shed:
            self._matrices[metric].paste(slots, first, cells, self.newest)
            self._note_filled(self._matrices[metric].oldest)

    def advance(self, step: int) -> None:
        """Make `step` the newest, if it is later."""
        if self.newest is not None and step > self.newest:
            for matrix in self._matrices.values():
                matrix.advance(self.newest, step)
        self.newest = step if self.newest is None else max(self.newest, step)

    def rewind(self, step: int) -> None:
        """Make `step` the newest if it is earlier, emptying the cells after it."""
        if self.newest is not None and step < self.newest:
            for matrix in self._matrices.values():
                matrix.rewind(self.newest, step)
            self.newest = step
            self.oldest = None if self.oldest is None or self.oldest > step else self.oldest

    def reserve(self, slots: int, metrics: set[str]) -> None:
        """Make room for this many slots of these metrics, within the memory budget."""
        if slots <= self.slots and metrics - self.shed <= self._matrices.keys():
            return
        self._shed_to_fit(max(slots, self.slots), metrics)
        self.slots, metrics = max(slots, self.slots), metrics - self.shed
        self._matrices |= {
            name: RingBuffer(self._expected.pop(name, MIN_WIDTH)) for name in metrics - self._matrices.keys()
        }
        deep = self._matrices.keys() & self._deep
        steps = self._budget // (CELL_BYTES * self.slots)
        self.depth = min(self.full_depth, max(MIN_DEPTH, int(DEEP_SHARE * steps) // max(1, len(deep))))
        spare = steps - len(deep) * self.depth
        self.shallow_depth = min(self.depth, max(MIN_DEPTH, spare // max(1, len(self._matrices) - len(deep))))
        for name in sorted(self._matrices, key=deep.__contains__):  # shrinking first keeps the peak low
            depth = self.depth if name in deep else self.shallow_depth
            self._matrices[name].reserve(self.slots, depth, self.newest or 0)

    def widths(self) -> dict[str, int]:
        return {name: matrix.width for name, matrix in self._matrices.items()}

    def expect(self, widths: dict[str, int]) -> None:
        """Let matrices begin as wide as they were, so that a restart need not grow them bit by bit."""
        self._expected = dict(widths)

    def clear(self, slots: Ints) -> None:
        for matrix in self._matrices.values():
            matrix.cells[slots[slots < self.slots]] = np.nan

    def drop_empty(self) -> None:
        """Give up the matrices of signals that no server has any more."""
        for name in self._matrices.keys() - self._deep:
            if self._matrices[name].is_empty(self.newest or 0):
                del self._matrices[name]
                self.shed.clear()  # they may fit now

    def shed_rare(self, pools: Ints) -> None:
        """Evict the signals that few servers and no pool report. The search is slow, so runs once a step."""
        if self._looked_at != self.newest:
            self._looked_at = self.newest
            for name in self._sheddable(self._matrices.keys()):
                reporters = self._reporters(name)
                if len(reporters) < RARE_SHARE * self.slots and not np.isin(reporters, pools).any():
                    self._shed(name)

    def _shed_to_fit(self, slots: int, metrics: set[str]) -> None:
        """Give up the signals that the fewest servers report, until the rest can have their least depth."""
        names = (self._matrices.keys() | metrics) - self.shed
        if (excess := len(names) - self._budget // (CELL_BYTES * MIN_DEPTH * slots)) > 0:
            worth = {name: (len(self._reporters(name)), name in self._expected) for name in names}
            for name in sorted(self._sheddable(names), key=worth.__getitem__)[:excess]:
                self._shed(name)

    def _sheddable(self, names: Set[str]) -> list[str]:
        return sorted(name for name in names - self._needed if not is_derived(name))

    def _reporters(self, name: str) -> Ints:
        cells = self.read(name, np.arange(self.slots)[:, None], (self.newest or 0) - np.arange(MIN_WIDTH))
        return np.flatnonzero(~np.isnan(cells).all(axis=1))

    def _shed(self, name: str) -> None:
        self._matrices.pop(name, None)
        self.shed.add(name)

    def _note_filled(self, step: int | None) -> None:
        if step is not None:
            self.oldest = step if self.oldest is None else min(self.oldest, step)
