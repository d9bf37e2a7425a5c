"""Folded history, as Parquet files that are named for their first step.

A file speaks for the steps from its own first to the next file's. So when one is split, the later parts
are written first, and a crash at any point leaves every cell readable once.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise
from math import inf
from pathlib import Path

from loadsel.errors import InputError
from loadsel.telemetry.block_loader import BlockLoader
from loadsel.telemetry.blocks import Block, merged, usual_width
from loadsel.times import SECOND, format_duration, format_time
from loadsel_adapters.storage.block_file import BlockFile, write_block
from loadsel_daemon.state.folder import Folder, replacing


class Archive:
    def __init__(self, folder: Folder, step: int) -> None:
        self._folder, self._step = folder, step
        paths = sorted(folder.history.glob("[0-9]" * 8 + "T" + "[0-9]" * 6 + "Z.parquet"))
        newest = next(filter(None, map(self._open, reversed(paths))), None)
        if newest and newest.step != step:
            stored = format_duration(newest.step)
            raise InputError(
                f"step: {folder.path} holds history at a step of {stored}; "
                f"run with --step {stored}, or give another --state to start afresh"
            )
        self.end_at_start = newest.end * step if newest else 0
        times = (
            int(datetime.fromisoformat(path.stem).timestamp()) * SECOND for path in paths if path.exists()
        )
        self._firsts = [time // step for time in times]

    def add(self, block: Block) -> None:
        inner = [first for first in self._firsts if block.first < first < block.end]
        for first, end in pairwise([block.first, *inner, block.end]):
            if part := block.cut(first, end):
                self._add_within_one_file(part)

    def blocks(self, since: float = -inf) -> Iterator[Block]:
        """Oldest first. Sheets may be added between one and the next."""
        position = max(0, bisect_right(self._firsts, since) - 1)
        while position < len(self._firsts):
            first = self._firsts[position]
            end = self._end_of(first)
            if block := self._read(first):
                yield block
            position = bisect_right(self._firsts, end - 1)

    def metrics(self) -> Iterator[list[str]]:
        """The names in each file."""
        for first in self._firsts.copy():
            if first in self._firsts and (file := self._open(self._path(first))):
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

    def expire(self, steps: int, newest: int) -> None:
        """Keep this many steps. Gaps between files do not count, so a wrong clock cannot wipe them out."""
        widest, kept = usual_width(0, self._step), 0
        held = self._firsts[: bisect_right(self._firsts, newest)]
        for first, end in reversed(list(pairwise(held))):
            if kept >= steps:
                self._path(first).unlink(missing_ok=True)
                self._firsts.remove(first)
            kept += min(end - first, widest)

    def _add_within_one_file(self, block: Block) -> None:
        first = block.first
        position = bisect_right(self._firsts, first)
        if position and (stored := self._read(owner := self._firsts[position - 1])):
            series = max(stored.series, block.series)
            if first < max(stored.end, owner + usual_width(series, self._step)):
                block, first = merged([stored, block]), owner
        width = usual_width(block.series, self._step)
        for start in reversed(range(first, block.end, width)):
            if part := block.cut(start, start + width):
                with replacing(self._path(start)) as file:
                    write_block(file, part, self._step)
                self._firsts = sorted({*self._firsts, start})

    def _read(self, first: int, wanted: Collection[str] | None = None) -> Block | None:
        with self._folder.reading(path := self._path(first)):
            block, end = BlockFile(path).read(wanted), self._end_of(first)
            return block if block.end <= end else block.cut(first, end)
        self._firsts.remove(first)
        return None

    def _open(self, path: Path) -> BlockFile | None:
        with self._folder.reading(path):
            return BlockFile(path)
        return None

    def _end_of(self, first: int) -> float:
        position = bisect_right(self._firsts, first)
        return self._firsts[position] if position < len(self._firsts) else inf

    def _path(self, first: int) -> Path:
        name = format_time(first * self._step).replace("-", "").replace(":", "")
        return self._folder.history / f"{name}.parquet"
