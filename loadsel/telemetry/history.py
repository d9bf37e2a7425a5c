"""History leaves the buffer as a trace, ready to be replayed, and returns to it from sheets."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.settings import Settings
from loadsel.telemetry.batch import STATE, STATES, make_batch
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LOAD, QUEUE, is_derived, own_names, peak_of
from loadsel.telemetry.roster import FREE
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME
from loadsel.telemetry.sheets import (
    Sheet,
    namings,
    row_keys,
    row_names,
    sheet_from_planes,
    usual_width,
)


def held_sheets(buffer: Buffer) -> Iterator[Sheet]:
    """The folded readings that are in memory, oldest first."""
    grid, roster = buffer.grid, buffer.roster
    if grid.newest is None or grid.oldest is None:
        return
    planes = [plane for plane in grid.metrics if plane in (LOAD, QUEUE) or not is_derived(plane)]
    width = usual_width(len(roster) * len(planes), buffer.settings.step)
    for first in range(max(grid.oldest, grid.newest - grid.depth + 1), grid.newest + 1, width):
        slots, steps = np.flatnonzero(roster.pool_of[: grid.slots] != FREE), np.arange(first, first + width)
        blocks = {plane: grid.read(plane, slots[:, None], steps) for plane in planes}
        if sheet := sheet_from_planes(blocks, slots, first, roster, buffer.settings).cut(-np.inf, np.inf):
            yield sheet


def trace_schema(metrics: Iterable[str], settings: Settings) -> pa.Schema:
    loads = _loads_by_total(settings)
    names = sorted({loads.get(name, name) for name in metrics if name in loads or not is_derived(name)})
    columns = [(name, pa.string() if name == STATE else pa.float32()) for name in names]
    return pa.schema([(TIMESTAMP, UTC_TIME), (SERVER, pa.string()), (POOL, pa.string()), *columns])


def trace_of(sheet: Sheet, schema: pa.Schema, settings: Settings) -> pa.RecordBatch:
    sheet = _with_lone_pools(sheet, settings)
    metrics = {name: cells.T for name, cells in sheet.metrics.items() if name in schema.names}
    heard = np.zeros((sheet.end - sheet.first, len(sheet.pools)), bool)
    for cells in metrics.values():
        heard |= ~np.isnan(cells)
    heard &= np.asarray(sheet.servers.is_valid())
    steps, rows = np.nonzero(heard)
    columns = {name: pa.array(cells[heard], from_pandas=True) for name, cells in metrics.items()}
    if STATE in columns:  # other sources may have a metric of this name, with any value
        columns[STATE] = pa.array(STATES).take(
            pc.index_in(columns[STATE], pa.array(range(len(STATES)), pa.float32()))
        )
    columns[TIMESTAMP] = pa.array((sheet.first + steps) * settings.step, UTC_TIME)
    columns[SERVER], columns[POOL] = sheet.servers.take(rows), sheet.pools.take(rows)
    arrays = [columns[f.name] if f.name in columns else pa.nulls(len(rows), f.type) for f in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _loads_by_total(settings: Settings) -> dict[str, str]:
    return {own_names(pool, is_pool=True)[LOAD]: pool.load for pool in settings.every_pool}


def _with_lone_pools(sheet: Sheet, settings: Settings) -> Sheet:
    """A pool that reports only its whole load, as an Agones Fleet does, becomes a server of its own name."""
    is_server = sheet.servers.is_valid()
    is_lone = ~np.asarray(pc.is_in(sheet.pools, sheet.pools.filter(is_server)))
    servers, metrics = sheet.servers, dict(sheet.metrics)
    for total, load in _loads_by_total(settings).items():
        if total in metrics and (rows := is_lone & ~np.isnan(metrics[total]).all(axis=1)).any():
            metrics[load] = np.where(rows[:, None], metrics[total], metrics.get(load, np.float32(np.nan)))
            servers = pc.if_else(rows, sheet.pools, servers)
    return replace(sheet, servers=servers, metrics=metrics)


_Group: TypeAlias = tuple[Ints, Ints, dict[str, str]]  # rows of a sheet, their slots, and names by plane


class _Placed(NamedTuple):
    servers: pa.Array
    pools: pa.Array
    groups: list[_Group]


class Recall:
    """Puts sheets back into a buffer, newest first. The newest say who is in the fleet."""

    ENROLLING_SHEETS = 2

    def __init__(self, buffer: Buffer) -> None:
        self._buffer, self._sheets = buffer, 0
        pools = buffer.settings.every_pool
        every = [own_names(pool, is_pool) for pool in pools for is_pool in (False, True)]
        self._deep = {names[plane] for names in every for plane in (LOAD, QUEUE) if plane in names}
        self._peaks = {peak_of(name) for name in buffer.watched}
        self._keys = pa.array([], pa.string())
        self._used = np.empty(0, np.int64)
        self._placed: _Placed | None = None

    def metrics_needed(self, end: float) -> Collection[str] | None:
        """Which metrics of a sheet that ends here the buffer has room for. None is all."""
        grid = self._buffer.grid
        assert grid.newest is not None
        age = grid.newest + 1 - end
        return None if age < grid.shallow_depth else self._deep if age < grid.depth else ()

    def add(self, sheet: Sheet) -> None:
        buffer = self._buffer
        if self._sheets < self.ENROLLING_SHEETS:
            self._enrol(sheet)
        self._sheets += 1
        pastes, loaded, totalled = [], set[int](), set[int]()
        for rows, slots, names in self._groups(sheet):
            planes = {name: name for name in sheet.metrics if not is_derived(name) or name in self._peaks}
            planes |= {name: plane for plane, name in names.items() if name in sheet.metrics}
            for name, plane in planes.items():
                block = sheet.metrics[name].take(rows, axis=0)
                if not (empty := np.isnan(block)).all():
                    pastes.append((plane, slots, block))
                    if plane == LOAD and is_derived(name):
                        totalled.update(slots[~empty.all(axis=1)].tolist())
                    elif plane == LOAD:
                        loaded.update(np.flatnonzero(np.bincount(buffer.roster.pool_of[slots])).tolist())
        buffer.grid.reserve(max(1, len(buffer.roster)), {LOAD, *(plane for plane, _, _ in pastes)})
        for plane, slots, block in pastes:
            buffer.grid.paste(plane, slots, sheet.first, block)
            buffer.metrics.code(plane)
        buffer.totals.fill_later(loaded - totalled, sheet.first, sheet.end)

    def _groups(self, sheet: Sheet) -> list[_Group]:
        """Where the rows go. A sheet often has the same rows as the one before it."""
        last, buffer = self._placed, self._buffer
        if last and last.servers.equals(sheet.servers) and last.pools.equals(sheet.pools):
            return last.groups
        found = np.asarray(pc.index_in(row_keys(sheet.servers, sheet.pools), self._keys).fill_null(-1))
        rows = np.flatnonzero(found >= 0)
        slots = self._used[found[rows]]
        groups = [
            (rows[at], slots[at], names) for at, names in namings(buffer.roster, buffer.settings, slots)
        ]
        self._placed = _Placed(sheet.servers, sheet.pools, groups)
        return groups

    def _enrol(self, sheet: Sheet) -> None:
        """Those that the roster knows keep their pools and times."""
        self._index_roster()
        is_new = pc.invert(pc.is_in(row_keys(sheet.servers, sheet.pools), self._keys))
        servers, pools = sheet.servers.filter(is_new), sheet.pools.filter(is_new)
        for step in (sheet.first, sheet.end - 1):
            time, values = step * self._buffer.settings.step, np.zeros(len(pools))
            self._buffer.roster.enrol(
                make_batch(server=servers, pool=pools, metric=LOAD, time=time, value=values)
            )
        self._index_roster()

    def _index_roster(self) -> None:
        self._placed = None
        self._used = np.flatnonzero(self._buffer.roster.pool_of != FREE)
        self._keys = row_keys(*row_names(self._buffer.roster, self._used))
