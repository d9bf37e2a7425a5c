"""The buffer's history as a trace, ready to be replayed."""

import copy

import numpy as np
import pyarrow as pa

from loadsel.telemetry.batch import STATE, STATES
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LOAD, QUEUE, is_derived
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME
from loadsel.times import step_of


def history_of(buffer: Buffer) -> pa.Table:
    """One row for each server and step that has a reading, open steps included."""
    settings, roster = buffer.settings, buffer.roster
    if roster.servers:
        buffer = copy.deepcopy(buffer)
        buffer.fold(step_of(int(roster.last_seen.max()), settings.step))
    grid = buffer.grid
    servers = np.flatnonzero(roster.is_server)
    steps = np.arange(
        0 if grid.newest is None or grid.oldest is None else grid.oldest, (grid.newest or -1) + 1
    )
    steps = steps[-grid.depth :]
    pools = [roster.names[pool] for pool in roster.pool_of[servers]]

    columns = {
        name: grid.read(name, servers, steps[:, None]) for name in grid.metrics if not is_derived(name)
    }
    for plane, field in ((LOAD, "load"), (QUEUE, "queue")):
        names = np.array([getattr(settings.pool(pool), field) for pool in pools])
        for name in filter(None, dict.fromkeys(names)):
            cells = grid.read(plane, servers, steps[:, None])
            columns[str(name)] = np.where(names == name, cells, columns.get(name, np.float32(np.nan)))
    heard = np.zeros((len(steps), len(servers)), bool)
    for cells in columns.values():
        heard |= ~np.isnan(cells)
    step, server = np.nonzero(heard)
    table = {
        TIMESTAMP: pa.array(steps[step] * settings.step, UTC_TIME),
        SERVER: pa.array([roster.names[slot] for slot in servers], pa.string()).take(server),
        POOL: pa.array(pools, pa.string()).take(server),
    } | {name: pa.array(cells[heard], from_pandas=True) for name, cells in columns.items()}
    if STATE in table:
        table[STATE] = pa.array(STATES).take(table[STATE].cast(pa.int8()))
    return pa.table(table)
