"""Closed steps, as Parquet files that are named for their first step.

A file covers the steps from its own first to the next file's. So when one is split, the later parts
are written first, and a crash at any point leaves every cell readable once.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise
from math import inf
from pathlib import Path

import numpy as np

from loadsel.arrays import Mask
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.block_loader import BlockLoader
from loadsel.telemetry.blocks import Block, merged, usual_width
from loadsel.times import SECOND, format_time, step_of
from loadsel_adapters.storage.block_file import BlockFile, write_block
from loadsel_daemon.state.folder import Folder, replacing


def stored_step(folder: Folder, path: Path) -> int | None:
    """The step of the archive at this path, unless it is empty."""
    newest = _newest(folder, path)
    return newest.step if newest else None


def _files(path: Path) -> list[Path]:
    return sorted(path.glob("[0-9]" * 8 + "T" + "[0-9]" * 6 + "Z.parquet"))


def _newest(folder: Folder, path: Path) -> BlockFile | None:
    return next(filter(None, (_open(folder, file) for file in reversed(_files(path)))), None)


def _open(folder: Folder, path: Path) -> BlockFile | None:
    with folder.reading(path):
        return BlockFile(path)
    return None


class Archive:
    """The files of one step's history. It knows where each begins, and reads them only when asked."""

    def __init__(self, folder: Folder, step: int, path: Path | None = None) -> None:
        """The files at `path`, by default the folder's history, must have this step."""
        self._folder, self.step, self._home = folder, step, path or folder.history
        newest = _newest(folder, self._home)
        self.end_at_start = newest.end * step if newest else 0
        times = (int(datetime.fromisoformat(file.stem).timestamp()) * SECOND for file in _files(self._home))
        self._firsts = [time // step for time in times]

    @property
    def start(self) -> int:
        """The time at which its first step begins."""
        return (self._firsts[0] - 1) * self.step

    @property
    def length(self) -> int:
        """The steps that it had when it was opened, counted as `expire` does."""
        edges = [*self._firsts, self.end_at_start // self.step]
        return sum(min(end - first, usual_width(0, self.step)) for first, end in pairwise(edges))

    def add(self, block: Block) -> None:
        inner = [first for first in self._firsts if block.first < first < block.end]
        for first, end in pairwise([block.first, *inner, block.end]):
            if part := block.cut(first, end):
                self._add_within_one_file(part)

    def blocks(self, since: float = -inf) -> Iterator[Block]:
        """Oldest first. Blocks may be added between one and the next."""
        position = max(0, bisect_right(self._firsts, since) - 1)
        while position < len(self._firsts):
            first = self._firsts[position]
            end = self._end_of(first)
            if block := self._read(first):
                yield block
            position = bisect_right(self._firsts, end - 1)

    def holds(self, batch: Batch) -> Mask:
        """Which samples fall in a cell that is filled, even one of a server that has left memory."""
        steps, held = step_of(np.asarray(batch["time"]), self.step), np.zeros(len(batch), bool)
        for block in self.blocks(steps.min()) if len(batch) else ():
            within = np.flatnonzero((block.first <= steps) & (steps < block.end))
            held[within] = block.is_filled(batch.take(within), steps[within])
        return held

    def metrics(self) -> Iterator[list[str]]:
        """The names in each file."""
        for first in self._firsts.copy():
            if first in self._firsts and (file := _open(self._folder, self._path(first))):
                yield file.metrics
            elif first in self._firsts:
                self._firsts.remove(first)

    def load(self, into: BlockLoader) -> None:
        """Each file is read while the one before it is put in place, since advice is waiting."""
        block = None
        with ThreadPoolExecutor(1) as reader:
            for first in reversed(self._firsts[: bisect_right(self._firsts, into.newest)]):
                if (wanted := into.metrics_needed(self._end_of(first))) == ():
                    break
                following = reader.submit(self._read, first, wanted)
                if block:
                    into.add(block)
                block = following.result()
        if block:
            into.add(block)

    def expire(self, steps: int, newest: int) -> bool:
        """Keep this many steps, and say if any went. Gaps do not count, as the clock may be wrong."""
        widest, kept, files = usual_width(0, self.step), 0, len(self._firsts)
        held = self._firsts[: bisect_right(self._firsts, newest)]
        for first, end in reversed(list(pairwise(held))):
            if kept >= steps:
                self._delete(first)
            kept += min(end - first, widest)
        return len(self._firsts) < files

    def expire_before(self, time: int) -> None:
        for first, end in pairwise([*self._firsts, self.end_at_start // self.step]):
            if (end - 1) * self.step <= time:
                self._delete(first)

    def _delete(self, first: int) -> None:
        self._path(first).unlink(missing_ok=True)
        self._firsts.remove(first)

    def _add_within_one_file(self, block: Block) -> None:
        first = block.first
        position = bisect_right(self._firsts, first)
        if position and (stored := self._read(owner := self._firsts[position - 1])):
            series = max(stored.series, block.series)
            if first < max(stored.end, owner + usual_width(series, self.step)):
                block, first = merged([stored, block]), owner
        width = usual_width(block.series, self.step)
        for start in reversed(range(first, block.end, width)):
            if part := block.cut(start, start + width):
                with replacing(self._path(start)) as file:
                    write_block(file, part, self.step)
                self._firsts = sorted({*self._firsts, start})

    def _read(self, first: int, wanted: Collection[str] | None = None) -> Block | None:
        with self._folder.reading(path := self._path(first)):
            block, end = BlockFile(path).read(wanted), self._end_of(first)
            return block if block.end <= end else block.cut(first, end)
        self._firsts.remove(first)
        return None

    def _end_of(self, first: int) -> float:
        position = bisect_right(self._firsts, first)
        return self._firsts[position] if position < len(self._firsts) else inf

    def _path(self, first: int) -> Path:
        name = format_time(first * self.step).replace("-", "").replace(":", "")
        return self._home / f"{name}.parquet"
