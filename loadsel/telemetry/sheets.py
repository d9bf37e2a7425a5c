"""A sheet is a stretch of history under users' own names, so that it means the same under any settings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints
from loadsel.settings import Settings
from loadsel.telemetry.cells import Cells
from loadsel.telemetry.planes import own_names
from loadsel.telemetry.roster import Roster
from loadsel.times import HOUR

USUAL_CELLS = 1 << 19
NARROWEST = 12  # steps


@dataclass(frozen=True)
class Sheet:
    first: int  # step
    end: int  # the step after its last
    servers: pa.Array  # null in a pool's own row
    pools: pa.Array
    metrics: dict[str, Floats]  # by row and step; NaN is missing

    def cut(self, first: float, end: float) -> "Sheet | None":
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
        return Sheet(
            self.first + start, self.first + stop, self.servers.filter(rows), self.pools.filter(rows), metrics
        )

    @property
    def series(self) -> int:
        return len(self.pools) * len(self.metrics)


def usual_width(series: int, step: int) -> int:
    """How many steps make a sheet of this many series a handy size."""
    return max(NARROWEST, min(USUAL_CELLS // max(1, series), max(288, 6 * HOUR // step)))


def row_keys(servers: pa.Array, pools: pa.Array) -> pa.Array:
    """A name for each row, which keeps a pool apart from a server that is called the same."""
    kinds = pc.if_else(servers.is_null(), "pool", "server")
    return pc.binary_join_element_wise(kinds, pc.coalesce(servers, pools), ":")


def merged(sheets: Sequence[Sheet]) -> Sheet:
    """One sheet with the cells of all. Where they differ, the later one holds."""
    if len(sheets) == 1:
        return sheets[0]
    servers, pools = (
        pa.concat_arrays([s.servers for s in sheets]),
        pa.concat_arrays([s.pools for s in sheets]),
    )
    keys = row_keys(servers, pools).dictionary_encode()
    rows, latest = np.asarray(keys.indices), np.zeros(len(keys.dictionary), np.int64)
    np.maximum.at(latest, rows, np.arange(len(rows)))
    first, end = min(sheet.first for sheet in sheets), max(sheet.end for sheet in sheets)
    names = dict.fromkeys(name for sheet in sheets for name in sheet.metrics)
    metrics = {name: _empty(len(latest), end - first) for name in names}
    for sheet, own in zip(sheets, np.split(rows, np.cumsum([len(s.pools) for s in sheets])), strict=False):
        is_aligned = np.array_equal(own, np.arange(len(own)))  # as it is while the fleet stays the same
        place = (slice(len(own)) if is_aligned else own, slice(sheet.first - first, sheet.end - first))
        for name, cells in sheet.metrics.items():
            metrics[name][place] = np.where(np.isnan(cells), metrics[name][place], cells)
    return Sheet(first, end, servers.take(latest), pools.take(latest), metrics)


def overlaid(sheets: Iterable[Sheet], newer: Sequence[Sheet]) -> Iterator[Sheet]:
    """Sheets that are in order and apart, with newer ones, which need be neither, laid over them."""

    def cuts(first: float, end: float) -> list[Sheet]:
        return [part for sheet in newer if (part := sheet.cut(first, end))]

    def between(first: float, end: float) -> Iterator[Sheet]:
        """Sheets that overlap are merged, and no others, so that a long gap costs nothing."""
        parts = cuts(first, end)
        runs: list[list[int]] = []
        for index in sorted(range(len(parts)), key=lambda index: parts[index].first):
            if not runs or parts[index].first >= max(parts[other].end for other in runs[-1]):
                runs.append([])
            runs[-1].append(index)
        return (merged([parts[index] for index in sorted(run)]) for run in runs)

    done = -np.inf
    for sheet in sheets:
        yield from between(done, sheet.first)
        yield merged([sheet, *cuts(sheet.first, sheet.end)])
        done = sheet.end
    yield from between(done, np.inf)


def sheets_from_cells(planes: list[Cells], roster: Roster, settings: Settings) -> Iterator[Sheet]:
    planes = [cells for cells in planes if len(cells.slots)]
    if not planes:
        return
    width = usual_width(len(_slots_of(planes, len(roster))) * len({c.plane for c in planes}), settings.step)
    stretches: dict[int, list[Cells]] = {}
    for cells in planes:
        numbers = cells.steps // width
        order = np.argsort(numbers, kind="stable")
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(numbers[order])) + 1, len(order)]):
            stretches.setdefault(int(numbers[order[start]]), []).append(cells.rows(order[start:stop]))
    for _, parts in sorted(stretches.items()):
        slots, row_of = _slots_of(parts, len(roster)), np.zeros(len(roster), np.int64)
        row_of[slots] = np.arange(len(slots))
        first, last = min(int(c.steps.min()) for c in parts), max(int(c.steps.max()) for c in parts)
        blocks = {plane: _empty(len(slots), last + 1 - first) for plane in {c.plane: None for c in parts}}
        for cells in parts:
            blocks[cells.plane][row_of[cells.slots], cells.steps - first] = cells.values
        yield sheet_from_planes(blocks, slots, first, roster, settings)


def sheet_from_planes(
    blocks: dict[str, Floats], slots: Ints, first: int, roster: Roster, settings: Settings
) -> Sheet:
    """Blocks of the buffer's planes, by slot and step, as a sheet."""
    width = next(iter(blocks.values())).shape[1]
    sheet = Sheet(first, first + width, *row_names(roster, slots), {})
    metrics = dict(blocks)
    groups = list(namings(roster, settings, slots))
    for plane in {plane for _, names in groups for plane in names} & blocks.keys():
        del metrics[plane]
    for rows, names in groups:
        for plane in names.keys() & blocks.keys():
            if not np.isnan(cells := blocks[plane][rows]).all():
                known = metrics.setdefault(names[plane], _empty(len(slots), width))
                known[rows] = np.where(np.isnan(cells), known[rows], cells)
    return replace(sheet, metrics=metrics)


def row_names(roster: Roster, slots: Ints) -> tuple[pa.Array, pa.Array]:
    """The server and the pool of each slot, as a sheet has them."""
    names = pa.array(roster.names, pa.string())
    return names.take(pa.array(slots, mask=roster.is_pool[slots])), names.take(roster.pool_of[slots])


def namings(roster: Roster, settings: Settings, slots: Ints) -> Iterator[tuple[Ints, dict[str, str]]]:
    """Groups of positions in `slots`, each with the stored names of its planes."""
    group_of = np.zeros(len(roster), np.int64)
    for number, name in enumerate(settings.pools, start=1):
        if name in roster.pools:
            group_of[roster.pools[name]] = number
    groups = 2 * group_of[roster.pool_of[slots]] + roster.is_pool[slots]
    for group in np.flatnonzero(np.bincount(groups)).tolist():
        yield np.flatnonzero(groups == group), own_names(settings.every_pool[group // 2], bool(group % 2))


def _slots_of(planes: list[Cells], slots: int) -> Ints:
    used = np.zeros(slots, bool)
    for cells in planes:
        used[cells.slots] = True
    return np.flatnonzero(used)


def _empty(rows: int, steps: int) -> Floats:
    return np.full((rows, steps), np.nan, np.float32)
