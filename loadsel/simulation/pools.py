"""The pools whose size can change: what the trace asks of each, and the bill for a way of running it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Array, Mask, carried_forward
from loadsel.replay.recorder import Replay
from loadsel.settings import PoolSettings, Settings
from loadsel.simulation.scenario import Scaling
from loadsel.simulation.servers import SERVER, Conditions, Record
from loadsel.tables import on_grid, split_by, times_of
from loadsel.times import DAY, HOUR

CRASH_EVERY = 30 * DAY  # of one server's time
FIRST_BUFFER = 0.2  # with which every policy starts
MAX_SEEN = 10_000  # servers that one daemon can watch; of a larger pool, the advisor sees the total
MAX_UNSEEN = 1_000  # beyond this, unseen servers start and stop in equal groups


class Bill(NamedTuple):
    """Every field adds up over pools."""

    demand: float  # in sessions
    unserved: float  # likewise
    server_hours: float
    idle_hours: float
    cost: float  # NaN without a price
    reversals: float
    moved: float


def total_of(policy: str, bills: list[Bill]) -> Scaling:
    bill = Bill(*np.sum(bills, axis=0).tolist())
    return Scaling(
        policy,
        shortage=bill.unserved / (bill.demand or math.inf),
        failed_allocations=bill.unserved,
        idle_server_hours=bill.idle_hours,
        reversals=int(bill.reversals),
        server_hours=bill.server_hours,
        cost=None if math.isnan(bill.cost) else bill.cost,
        players_moved=bill.moved,
    )


@dataclass(frozen=True)
class SizedPool:
    name: str
    settings: PoolSettings
    step: int
    conditions: Conditions
    counted: Mask  # the steps at whose end the trace has a reading
    is_seen: bool  # whether each server reports, or only their total is known
    group: int  # the real servers that a simulated one stands for
    recorded: Record | None  # what the trace's own servers did, if it shows them

    def bounded(self, size: float) -> int:
        """A number of real servers, as simulated ones and within the operator's bounds."""
        size = max(min(size, self.settings.max_servers or size), self.settings.min_servers)
        return math.ceil(size / self.group)

    def first_servers(self) -> Array:
        demand, capacity = self.conditions.demand[0], self.conditions.capacity
        servers = np.zeros(self.bounded(max(1, (1 + FIRST_BUFFER) * demand / capacity * self.group)), SERVER)
        servers["number"] = np.arange(len(servers))
        servers["ready_at"] = self.conditions.times[0]
        if self.settings.counts_sessions:
            servers["load"] = np.clip(demand - capacity * servers["number"], 0, capacity)
        else:
            servers["load"] = min(demand / len(servers), capacity)
        return servers

    def blank_record(self) -> Record:
        return Record(*np.zeros((len(Record._fields), len(self.counted))))

    def bill(self, record: Record) -> Bill:
        _, paid, waiting, moved = (column[self.counted] for column in record)
        demand, sessions = self.conditions.demand[1:][self.counted], self.step / self.settings.session
        hours, filled = self.group * self.step / HOUR, (demand - waiting) / self.conditions.capacity
        turns = np.sign(np.diff(record.size[self.counted]))
        return Bill(
            demand=demand.sum() * sessions,
            unserved=waiting.sum() * sessions,
            server_hours=paid.sum() * hours,
            idle_hours=np.maximum(paid - filled, 0).sum() * hours,
            cost=paid.sum() * hours * (self.settings.price or math.nan),
            reversals=int(np.count_nonzero(np.diff(turns[turns != 0]))),
            moved=moved.sum(),
        )


def sized_pools(result: Replay, settings: Settings, followed: float) -> Iterator[SizedPool]:
    """Those that the replay gave a size, and that have two readings or more."""
    for name, rows in split_by(result.pools, "pool"):
        rows = rows.filter(pc.field("demand").is_valid() & pc.field("capacity").is_valid())
        if settings.pool(name).is_sized and len(rows) > 1:
            yield _sized_pool(name, rows, settings, followed)


def _sized_pool(name: str, rows: pa.Table, settings: Settings, followed: float) -> SizedPool:
    pool, step, read_at = settings.pool(name), settings.step, times_of(rows)
    times = np.arange(read_at[0], read_at[-1] + 1, step)
    demand = np.interp(times, read_at, np.asarray(rows["demand"]))  # the game went on through a gap
    counted = np.isin(times[1:], read_at)
    capacity = float(np.median(rows["capacity"]))
    is_seen = pool.advises_servers and demand.max() <= MAX_SEEN * capacity
    group = 1 if is_seen else max(1, math.ceil(demand.max() / capacity / MAX_UNSEEN))

    random = np.random.default_rng([settings.seed, *name.encode(errors="replace")])
    crashes = random.poisson(demand / (capacity * group) * step / CRASH_EVERY)[:, None]
    places = random.random((len(times), crashes.max()))
    conditions = Conditions(
        times=times,
        demand=demand,
        applied=random.random(len(times)) < followed,
        crashes=np.where(np.arange(crashes.max()) < crashes, places, np.nan),
        capacity=capacity * group,
        boot=pool.boot,
        # A match has a server to itself, so the free ones are empty and can stop at once.
        staying=0.0 if pool.counts_sessions else math.exp(-step / pool.session),
        steered=1.0 if pool.counts_sessions else float(followed),
        empty=min(0.5, capacity / 20) * group,  # load that is no head count may be far under 1
        followed=float(followed),
        reports_queue=bool(pool.queue),
    )
    recorded = _as_recorded(rows, conditions, group)
    return SizedPool(name, pool, step, conditions, counted, is_seen, group, recorded)


def _as_recorded(rows: pa.Table, conditions: Conditions, group: int) -> Record | None:
    """A trace shows no sizes if it counts no servers, or if most of its load could not have been on them."""
    size, draining, capacity = (
        carried_forward(on_grid(conditions.times, times_of(rows), rows[column]))[1:]
        for column in ("servers", "draining", "capacity")
    )
    paid, demand = size + draining, conditions.demand[1:]
    waiting = np.maximum(demand - paid * capacity, 0)
    if not 2 * waiting.sum() <= demand.sum():
        return None
    return Record(size / group, paid / group, waiting, np.zeros(len(size)))
