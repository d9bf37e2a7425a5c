"""What is known of one pool at the moment of planning."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.settings import PoolSettings
from loadsel.telemetry.batch import CAPACITY, STATE, STATES
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LOAD, QUEUE
from loadsel.telemetry.roster import NEVER
from loadsel.telemetry.totals import CARRY

SILENT_AFTER = 2.5  # report intervals: two missed, and some slack


@dataclass(frozen=True)
class Pool:
    """The arrays cover the servers that have not departed."""

    name: str
    slot: int
    settings: PoolSettings
    slots: Ints
    load: Floats  # the latest reading, queue included
    capacity: Floats  # NaN where unknown
    silent: Mask
    ready: Mask
    blind: bool


def pools_at(buffer: Buffer, now: int) -> Iterator[Pool]:
    """Each pool that has reported load, in order of name."""
    roster, latest, step = buffer.roster, buffer.latest, buffer.settings.step
    reported = roster.is_server & (latest.time[LOAD] != NEVER)
    overdue = now - latest.time[LOAD] - SILENT_AFTER * np.nan_to_num(latest.interval, nan=step)
    demand = latest.value[LOAD] + np.nan_to_num(latest.value[QUEUE])
    for name, slot in sorted(roster.pools.items()):
        members = np.flatnonzero(reported & (roster.pool_of == slot))
        if not len(members):
            continue
        # Departures are timed on the pool's last report, so that they stop while it is out of sight.
        members = members[overdue[members] - max(0, overdue[members].min()) <= CARRY * step]
        silent, settings = overdue[members] > 0, buffer.settings.pool(name)
        own_capacity = np.full(len(members), np.nan) if settings.totals else latest.value[CAPACITY][members]
        yield Pool(
            name=name,
            slot=slot,
            settings=settings,
            slots=members,
            load=demand[members],
            capacity=np.nan_to_num(own_capacity, nan=settings.capacity or np.nan),
            silent=silent,
            ready=np.nan_to_num(latest.value[STATE][members]) == STATES.index("ready"),
            blind=bool(silent.all() or 2 * demand[members][silent].sum() > demand[members].sum()),
        )
