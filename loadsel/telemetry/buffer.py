"""The rolling buffer. Samples stay raw, as Arrow batches, until their step folds into cells."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from loadsel.arrays import Floats, Ints, Mask, run_starts
from loadsel.settings import Settings
from loadsel.telemetry.batch import FACTS, Batch
from loadsel.telemetry.cells import cells_of
from loadsel.telemetry.counters import counters_to_rates
from loadsel.telemetry.grid import Grid
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.planes import LOAD, QUEUE, is_derived
from loadsel.telemetry.roster import NEVER, Roster
from loadsel.telemetry.samples import Samples, Vocabulary
from loadsel.telemetry.totals import CARRY, pool_total
from loadsel.telemetry.zones import BUSIEST_ZONE, CROWDING, merge_zones
from loadsel.times import HOUR, WEEK, step_of

LARGEST_VALUE = 1e18  # above any real byte counter, and safe to square in float64
LOOKAHEAD = 64  # steps that a replay may fold beyond the origin it is forecasting from
_STEPS_AT_ONCE = 256  # bounds the memory for totals after a long backfill


class Buffer:
    def __init__(self, settings: Settings, watched: Sequence[str] = ()) -> None:
        """`watched` names the metrics, besides load, whose latest readings and peaks are needed."""
        self.settings = settings
        self.roster = Roster()
        self.metrics, self.zones = Vocabulary(), Vocabulary()
        depth = step_of(settings.retention, settings.step) + LOOKAHEAD
        self.grid = Grid(depth, deep={LOAD, QUEUE}, budget=settings.memory_mb << 20)
        self.latest = Latest([LOAD, QUEUE, *FACTS, *watched], self.metrics)
        self.accepted = 0
        self.skipped: Counter[str] = Counter()  # samples, by reason
        self._peaks = {LOAD, *watched}
        self._open: list[pa.RecordBatch] = []
        self._counters = Samples.joined([])
        self._settled = NEVER  # totals up to this step include forgotten servers, so cannot be added up again

    @property
    def signals(self) -> list[str]:
        """The metrics, besides load, that a forecast may use."""
        return [name for name in self.grid.metrics if not is_derived(name) and name not in FACTS]

    def add(self, batch: Batch) -> None:
        batch = self._without(batch, ~(np.abs(np.asarray(batch["value"])) <= LARGEST_VALUE), "absurd_value")
        if not batch.num_rows:
            return
        slots = self.roster.enrol(batch)
        samples = Samples(
            self._metric_codes(batch, slots),
            slots,
            self.zones.codes(batch["zone"]),
            *(np.asarray(batch[name]) for name in ("time", "value", "kind")),
        )
        is_demand = np.isin(samples.metric, [self.metrics.code(LOAD), self.metrics.code(QUEUE)])
        if (negative := is_demand & (samples.value < 0)).any():
            self.skipped["negative_load"] += int(negative.sum())
            samples = samples.rows(~negative)
        self.accepted += samples.size
        self._open.append(samples.to_arrow())
        self.latest.add(samples)

    def fold(self, step: int) -> int | None:
        """Close every step up to `step`. Gives the earliest one whose load changed, if any did."""
        self.grid.advance(step)
        samples, self._counters = counters_to_rates(self._take_closed(), self._counters)
        codes = (self.metrics.code(name) for name in (LOAD, BUSIEST_ZONE, CROWDING))
        samples = merge_zones(samples.in_order(), *codes)
        planes = list(cells_of(samples, self.metrics.names, self.settings.step, self._peaks))
        self.grid.reserve(max(1, len(self.roster)), {LOAD, *(cells.plane for cells in planes)})
        changed = None
        for cells in planes:
            stored = self.grid.write(cells.plane, cells.slots, cells.steps, cells.values)
            if late := int(cells.samples[~stored].sum()):
                self.skipped["late"] += late
            if cells.plane == LOAD and stored.any():
                changed = int(cells.steps[stored].min())
        if changed is not None:
            self._total_pools(changed)
        return changed

    def demand(self, slots: Ints, steps: Ints) -> Floats:
        """Load and the queue behind it, since a full server hides what players want."""
        load = self.grid.read(LOAD, slots, steps)
        if self.grid.depth_of(QUEUE):
            load += np.nan_to_num(self.grid.read(QUEUE, slots, steps))
        return load

    def forget_departed(self, now: int) -> Ints:
        """Free the slots of servers that are long gone, and say which they were."""
        shortest = max(HOUR, 6 * self.settings.step)
        last_seen = self.roster.last_seen.copy()
        gone = self.roster.forget_departed(now, shortest, max(shortest, WEEK))
        if len(gone):
            self._settled = max(self._settled, step_of(int(last_seen[gone].max()), self.settings.step))
            self.grid.clear(gone)
            self.latest.clear(gone)
            self._counters = self._counters.rows(~np.isin(self._counters.slot, gone))
        return gone

    def _without(self, batch: Batch, bad: Mask, reason: str) -> Batch:
        if not bad.any():
            return batch
        self.skipped[reason] += int(bad.sum())
        return batch.filter(~bad)

    def _metric_codes(self, batch: Batch, slots: Ints) -> Ints:
        """Each sample's metric, with its pool's load and queue under their common names."""
        own = self.metrics.codes(batch["metric"])
        codes = own.copy()
        named = {
            self.roster.pools[n]: self.settings.pool(n) for n in self.settings.pools if n in self.roster.pools
        }
        for plane, field in ((LOAD, "load"), (QUEUE, "queue")):
            wanted = np.full(len(self.roster), self._code(getattr(self.settings, field)))
            wanted[list(named)] = [self._code(getattr(pool, field)) for pool in named.values()]
            codes[own == wanted[self.roster.pool_of][slots]] = self.metrics.code(plane)
        return codes

    def _code(self, metric: str | None) -> int:
        return -1 if metric is None else self.metrics.code(metric)

    def _take_closed(self) -> Samples:
        assert self.grid.newest is not None
        until = self.grid.newest * self.settings.step
        closed, still_open = [], []
        for batch in self._open:
            samples = Samples.from_arrow(batch)
            is_closed = samples.time <= until
            if is_closed.all():
                closed.append(samples)
            elif is_closed.any():
                closed.append(samples.rows(is_closed))
                still_open.append(batch.filter(~is_closed))
            else:
                still_open.append(batch)
        self._open = still_open
        return Samples.joined(closed)

    def _total_pools(self, since: int) -> None:
        assert self.grid.newest is not None
        servers = np.flatnonzero(self.roster.is_server)
        servers = servers[np.argsort(self.roster.pool_of[servers], kind="stable")]
        starts = run_starts(self.roster.pool_of[servers])
        for members in np.split(servers, starts)[1:]:
            pool = self.roster.pool_of[members[0]]
            counts_sessions = self.settings.pool(self.roster.names[pool]).kind == "session"
            for first in range(since, self.grid.newest + 1, _STEPS_AT_ONCE):
                steps = np.arange(first - CARRY, min(first + _STEPS_AT_ONCE, self.grid.newest + 1))
                total = pool_total(self.demand(members[:, None], steps), counts_sessions)
                steps, slots = steps[CARRY:], np.full(len(total), pool)
                settled = (steps <= self._settled) & ~np.isnan(self.grid.read(LOAD, slots, steps))
                due = ~np.isnan(total) & ~settled
                self.grid.write(LOAD, slots[due], steps[due], total[due], replace=True)
