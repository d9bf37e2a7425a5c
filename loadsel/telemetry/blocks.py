"""A block is a stretch of history under users' own names, so that it means the same under any settings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints, Mask
from loadsel.settings import Settings
from loadsel.telemetry.batch import Batch, name_codes
from loadsel.telemetry.downsample import Cells
from loadsel.telemetry.metric_names import own_names
from loadsel.telemetry.series_index import SeriesIndex
from loadsel.times import HOUR

USUAL_CELLS = 1 << 19
MIN_WIDTH = 12  # steps


@dataclass(frozen=True)
class Block:
    first: int  # step
    end: int  # the step after its last
    servers: pa.Array  # null in a pool's own row
    pools: pa.Array
    metrics: dict[str, Floats]  # by row and step; NaN is missing

    def cut(self, first: float, end: float) -> "Block | None":
        """What lies within these steps, without the rows, steps and metrics that are then empty."""
        if first >= self.end or end <= self.first:
            return None
        start, stop = int(max(first, self.first)) - self.first, int(min(end, self.end)) - self.first
        heard, metrics = np.zeros((len(self.pools), stop - start), bool), {}
        for name, cells in self.metrics.items():
            if (known := ~np.isnan(cells[:, start:stop])).any():
                heard |= known
                metrics[name] = cells
        if not metrics:
            return None
        rows, steps = heard.any(axis=1), start + np.flatnonzero(heard.any(axis=0))
        start, stop, which = int(steps[0]), int(steps[-1]) + 1, slice(None) if rows.all() else rows
        metrics = {name: cells[which, start:stop] for name, cells in metrics.items()}
        return Block(
            self.first + start, self.first + stop, self.servers.filter(rows), self.pools.filter(rows), metrics
        )

    def is_filled(self, samples: Batch, steps: Ints) -> Mask:
        """Whether each sample's cell has a value. Their steps must lie within the block."""
        keys = row_keys(*(samples[field].cast(pa.string()) for field in ("server", "pool")))
        rows = np.asarray(pc.index_in(keys, row_keys(self.servers, self.pools)).fill_null(-1))
        codes, filled = name_codes(samples["metric"]), np.zeros(len(samples), bool)
        for code, name in enumerate(samples["metric"].dictionary.to_pylist()):
            if name in self.metrics:
                own = (codes == code) & (rows >= 0)
                filled[own] = ~np.isnan(self.metrics[name][rows[own], steps[own] - self.first])
        return filled

    @property
    def series(self) -> int:
        return len(self.pools) * len(self.metrics)


def usual_width(series: int, step: int) -> int:
    """How many steps make a block of this many series a handy size."""
    return max(MIN_WIDTH, min(USUAL_CELLS // max(1, series), max(288, 6 * HOUR // step)))


def row_keys(servers: pa.Array, pools: pa.Array) -> pa.Array:
    """A name for each row, which keeps a pool apart from a server that is called the same."""
    kinds = pc.if_else(servers.is_null(), "pool", "server")
    return pc.binary_join_element_wise(kinds, pc.coalesce(servers, pools), ":")


def merged(blocks: Sequence[Block]) -> Block:
    """One block with the cells of all. Where they differ, the later one wins."""
    if len(blocks) == 1:
        return blocks[0]
    servers = pa.concat_arrays([s.servers for s in blocks])
    pools = pa.concat_arrays([s.pools for s in blocks])
    keys = row_keys(servers, pools).dictionary_encode()
    rows, latest = np.asarray(keys.indices), np.zeros(len(keys.dictionary), np.int64)
    np.maximum.at(latest, rows, np.arange(len(rows)))
    first, end = min(block.first for block in blocks), max(block.end for block in blocks)
    names = dict.fromkeys(name for block in blocks for name in block.metrics)
    metrics = {name: _empty(len(latest), end - first) for name in names}
    for block, own in zip(blocks, np.split(rows, np.cumsum([len(s.pools) for s in blocks])), strict=False):
        is_aligned = np.array_equal(own, np.arange(len(own)))  # as it is while the fleet stays the same
        place = (slice(len(own)) if is_aligned else own, slice(block.first - first, block.end - first))
        for name, cells in block.metrics.items():
            metrics[name][place] = np.where(np.isnan(cells), metrics[name][place], cells)
    return Block(first, end, servers.take(latest), pools.take(latest), metrics)


def overlaid(blocks: Iterable[Block], newer: Sequence[Block]) -> Iterator[Block]:
    """Lay newer blocks over sorted, disjoint ones. The newer ones may be in any order, and may overlap."""

    def cuts(first: float, end: float) -> list[Block]:
        return [part for block in newer if (part := block.cut(first, end))]

    def between(first: float, end: float) -> Iterator[Block]:
        """Blocks that overlap are merged, and no others, so that a long gap costs nothing."""
        parts = cuts(first, end)
        runs: list[list[int]] = []
        for position in sorted(range(len(parts)), key=lambda position: parts[position].first):
            if not runs or parts[position].first >= max(parts[other].end for other in runs[-1]):
                runs.append([])
            runs[-1].append(position)
        return (merged([parts[position] for position in sorted(run)]) for run in runs)

    done = -np.inf
    for block in blocks:
        yield from between(done, block.first)
        yield merged([block, *cuts(block.first, block.end)])
        done = block.end
    yield from between(done, np.inf)


def blocks_from_cells(matrices: list[Cells], index: SeriesIndex, settings: Settings) -> Iterator[Block]:
    matrices = [cells for cells in matrices if len(cells.slots)]
    if not matrices:
        return
    width = usual_width(
        len(_slots_of(matrices, len(index))) * len({c.matrix for c in matrices}), settings.step
    )
    stretches: dict[int, list[Cells]] = {}
    for cells in matrices:
        numbers = cells.steps // width
        order = np.argsort(numbers, kind="stable")
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(numbers[order])) + 1, len(order)]):
            stretches.setdefault(int(numbers[order[start]]), []).append(cells.rows(order[start:stop]))
    for _, parts in sorted(stretches.items()):
        slots, row_of = _slots_of(parts, len(index)), np.zeros(len(index), np.int64)
        row_of[slots] = np.arange(len(slots))
        first, last = min(int(c.steps.min()) for c in parts), max(int(c.steps.max()) for c in parts)
        by_matrix = {
            matrix: _empty(len(slots), last + 1 - first) for matrix in {c.matrix: None for c in parts}
        }
        for cells in parts:
            by_matrix[cells.matrix][row_of[cells.slots], cells.steps - first] = cells.values
        yield block_from_matrices(by_matrix, slots, first, index, settings)


def block_from_matrices(
    by_matrix: dict[str, Floats], slots: Ints, first: int, index: SeriesIndex, settings: Settings
) -> Block:
    """Cells of the store's matrices, by slot and step, as a block."""
    width = next(iter(by_matrix.values())).shape[1]
    block = Block(first, first + width, *row_names(index, slots), {})
    metrics = dict(by_matrix)
    groups = list(namings(index, settings, slots))
    for matrix in {matrix for _, names in groups for matrix in names} & by_matrix.keys():
        del metrics[matrix]
    for rows, names in groups:
        for matrix in names.keys() & by_matrix.keys():
            if not np.isnan(cells := by_matrix[matrix][rows]).all():
                known = metrics.setdefault(names[matrix], _empty(len(slots), width))
                known[rows] = np.where(np.isnan(cells), known[rows], cells)
    return replace(block, metrics=metrics)


def row_names(index: SeriesIndex, slots: Ints) -> tuple[pa.Array, pa.Array]:
    """The server and the pool of each slot, as a block has them."""
    names = pa.array(index.names, pa.string())
    return names.take(pa.array(slots, mask=index.is_pool[slots])), names.take(index.pool_of[slots])


def namings(index: SeriesIndex, settings: Settings, slots: Ints) -> Iterator[tuple[Ints, dict[str, str]]]:
    """Groups of positions in `slots`, each with the stored names of its matrices."""
    group_of = np.zeros(len(index), np.int64)
    for number, name in enumerate(settings.pools, start=1):
        if name in index.pools:
            group_of[index.pools[name]] = number
    groups = 2 * group_of[index.pool_of[slots]] + index.is_pool[slots]
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        yield np.flatnonzero(groups == group), own_names(settings.every_pool[group // 2], bool(group % 2))


def _slots_of(matrices: list[Cells], slots: int) -> Ints:
    used = np.zeros(slots, bool)
    for cells in matrices:
        used[cells.slots] = True
    return np.flatnonzero(used)


def _empty(rows: int, steps: int) -> Floats:
    return np.full((rows, steps), np.nan, np.float32)
