"""One plane of the grid: float32 cells by slot, in a ring over steps. Missing is NaN."""

from collections.abc import Iterator

import numpy as np

from loadsel.arrays import Floats, Ints, Mask

CELL_BYTES = 4
NARROWEST = 16  # steps


class Ring:
    """It keeps `depth` steps, but takes memory only as its history grows. Each call says what is `newest`."""

    def __init__(self, width: int = NARROWEST) -> None:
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

    def paste(self, slots: Ints, first: int, block: Floats, newest: int) -> None:
        """Fill empty cells from a block, by slot and by step from `first`."""
        start, end = max(first, newest - self.depth + 1), min(first + block.shape[1], newest + 1)
        if start >= end:
            return
        all_empty = self.oldest is None or end <= self.oldest
        self._reach_back(start, newest)
        for step, window in _stretches(self.cells, start, end):
            cells = block[:, step - first :][:, : window.shape[1]]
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
        return np.asarray(slots * np.int64(self.width) + steps % self.width)

    def _empty(self, after: int, last: int) -> None:
        for _, window in _stretches(self.cells, max(after, last - self.width) + 1, last + 1):
            window[:] = np.nan

    def _reach_back(self, step: int, newest: int) -> None:
        self._widen(newest - step + 1, newest)
        self.oldest = step if self.oldest is None else min(self.oldest, step)

    def _widen(self, steps: int, newest: int) -> None:
        if steps > self.width:
            self._resize(len(self.cells), min(self.depth, max(steps + NARROWEST, 2 * self.width)), newest)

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
    """Views of these steps, each with its first: two if they lie across the seam of the ring."""
    while first < end:
        window = cells[:, first % cells.shape[1] :][:, : end - first]
        yield first, window
        first += window.shape[1]
