"""Converts blocks from one length of step to another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf, lcm

import numpy as np

from loadsel.arrays import Floats, run_starts
from loadsel.telemetry.batch import FACTS
from loadsel.telemetry.blocks import Block, merged, usual_width
from loadsel.telemetry.metric_names import HELD, INFERRED, LAST, PHASE, peak_of
from loadsel.times import step_of


def aligned(blocks: Iterable[Block], old: int, new: int) -> Iterator[Block]:
    """Blocks that are in order, cut again so that no new step lies across two, and none grows too large."""
    unit, rest = lcm(old, new) // old, None
    for block in blocks:
        if rest and (block.first - 1) // unit == (rest.first - 1) // unit:
            block = merged([rest, block])
        elif rest:
            yield rest
        width = unit * max(1, usual_width(block.series, new) * new // (unit * old))
        whole = block.end - (block.end - 1) % unit
        for first in range(block.first - (block.first - 1) % unit, whole, width):
            if part := block.cut(first, min(first + width, whole)):
                yield part
        rest = block.cut(whole, inf)
    if rest:
        yield rest


def overlapped(first: int, end: int, old: int, new: int) -> tuple[int, int]:
    """The first and the end of the new steps that these old ones touch."""
    return (first - 1) * old // new + 1, step_of((end - 1) * old, new) + 1


def resampled(block: Block, old: int, new: int) -> Block:
    """A new cell is made from the old ones that it overlaps, so a shorter step repeats a longer one's."""
    first, end = overlapped(block.first, block.end, old, new)
    old_edges = np.arange(block.first - 1, block.end) * old
    edges = np.union1d(old_edges, np.arange(first, end - 1) * new)
    # Each span between two edges lies within one old step and one new step.
    lengths, steps = np.diff(edges), step_of(edges[1:], new)
    source, starts = step_of(edges[1:], old) - block.first, run_starts(steps)

    def reduced(name: str, cells: Floats) -> Floats:
        is_known = ~np.isnan(cells)
        if name.startswith((peak_of(""), INFERRED, HELD)):  # a step with an inferred part is inferred
            return np.fmax.reduceat(cells, starts, axis=1)
        if name in FACTS or name.startswith(LAST):
            last = np.maximum.reduceat(
                np.where(is_known, np.arange(len(source)), starts[steps - first]), starts, 1
            )
            return np.take_along_axis(cells, last, axis=1)
        if name.startswith(PHASE):
            cells = (edges[:-1] - (steps - 1) * new + cells * lengths) / new
        total = np.add.reduceat(np.where(is_known, cells, 0) * lengths, starts, axis=1)
        weight = np.add.reduceat(is_known * lengths, starts, axis=1)
        return np.asarray(total / np.where(weight, weight, np.nan), np.float32)

    # A long step's last reading is not the last of each short step within it.
    names = [name for name in block.metrics if new >= old or not name.startswith(LAST)]
    metrics = {name: reduced(name, block.metrics[name][:, source]) for name in names}
    return Block(first, end, block.servers, block.pools, metrics)


def without(block: Block, other: Block) -> Block | None:
    """The block's cells that the other lacks."""
    marks = {name: np.where(np.isnan(cells), cells, np.float32(inf)) for name, cells in other.metrics.items()}
    marked = merged([block, replace(other, metrics=marks)])
    metrics = {name: np.where(np.isinf(c), np.float32(np.nan), c) for name, c in marked.metrics.items()}
    return replace(marked, metrics=metrics).cut(-inf, inf)
