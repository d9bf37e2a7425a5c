"""The rolling buffer. Samples stay raw, in Arrow batches, until their step closes and becomes cells."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Ints, Mask, State, is_among
from loadsel.settings import Settings
from loadsel.telemetry.backfill import PartialSteps, cell_keys
from loadsel.telemetry.batch import FACTS, Batch
from loadsel.telemetry.blocks import Block, blocks_from_cells
from loadsel.telemetry.downsample import (
    BUSIEST_ZONE,
    CROWDING,
    Cells,
    cells_of,
    counters_to_rates,
    merge_zones,
)
from loadsel.telemetry.history import History
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.metric_names import LOAD, QUEUE, REJECTED_LOAD, Roles, inverse_of
from loadsel.telemetry.open_samples import OpenSamples, Samples, in_groups
from loadsel.telemetry.outliers import OutlierFilter
from loadsel.telemetry.ring_buffer import MetricMatrices
from loadsel.telemetry.series_index import NEVER, SeriesIndex, SymbolTable
from loadsel.telemetry.totals import PoolTotals
from loadsel.times import DAY, HOUR, WEEK, YEAR, step_of

MAX_VALUE = 1e18  # above any real byte counter, and safe to square in float64
LOOKAHEAD = 64  # steps that a replay may close beyond the origin it is forecasting from
MAX_BACKLOG = 1 << 21  # samples of a backfill that may wait for the next cycle
_FEW_METRICS, _FEW_ZONES = 100, 1000  # with no more than these, looking for unused names is not worth it


class Usage(NamedTuple):
    accepted: int  # samples
    skipped: dict[str, int]  # by reason
    open_samples: int
    servers: int
    newest: int  # the last closed step
    load_depth: int  # the steps that fit in memory
    signal_depth: int
    retained: int  # the steps that `retention` asks for


class TelemetryStore:
    """Holds the open steps as Arrow batches, and the closed ones as matrices, within `memory_mb`.

    A repeated sample counts once, and a late one never changes a cell that is filled.
    """

    def __init__(self, settings: Settings, watched: Sequence[str] = ()) -> None:
        """`watched` names the metrics, besides load, whose latest readings and peaks are needed."""
        self.settings, self.watched = settings, {LOAD, *watched}
        self.index = SeriesIndex()
        self.metrics, self.zones = SymbolTable(), SymbolTable()
        depth = step_of(settings.retention, settings.step) + LOOKAHEAD
        self.matrices = MetricMatrices(depth, {LOAD, QUEUE}, settings.memory_mb << 20, [*FACTS, *watched])
        self.latest = Latest([LOAD, QUEUE, *FACTS, *watched], self.metrics)
        self.history = History(settings, self.index, self.latest, self.zones, self.matrices)
        self.totals = PoolTotals(self.history, self.matrices)
        self.open_samples = OpenSamples()
        self.unsaved: list[Block] | None = None  # if a list, it gains all cells that are written
        self.accepted = 0
        self.skipped: Counter[str] = Counter()  # samples, by reason
        self._counters = Samples.joined([])
        self._partial_steps = PartialSteps(settings.step)
        self._roles = Roles(settings, self.index, self.metrics)
        self._outliers = OutlierFilter(settings, self.index, self.latest)
        self._zone_codes = [self.metrics.code(name) for name in (LOAD, BUSIEST_ZONE, CROWDING)]
        self._lasting_codes = {*self.metrics.codes.values()}
        self._lower_limits = {m: pool.limits[m] for pool in settings.every_pool for m in pool.lower_limits}
        self._patience = max(HOUR, 6 * settings.step)
        self._changed: int | None = None  # the earliest step whose load changed since `close_steps` last said
        self._resumed = False

    def usage(self) -> Usage:
        counts = self.accepted, dict(self.skipped), self.open_samples.size, len(self.index.servers)
        depths = self.matrices.depth, self.matrices.shallow_depth, self.matrices.full_depth
        return Usage(*counts, self.history.newest, *depths)

    def append(self, batch: Batch) -> None:
        sizes = np.abs(np.asarray(batch["value"]))
        if not sizes.max(initial=0) <= MAX_VALUE:  # NaN fails this too
            batch = batch.filter(sizes <= MAX_VALUE)
            self.skipped["absurd_value"] += len(sizes) - len(batch)
        if not batch.num_rows:
            return
        pools = len(self.index.pools)
        slots = self.index.register(batch)
        samples = Samples(
            self._roles.given(self.metrics.encode(batch["metric"]), slots),
            slots.astype(np.int32),
            self.zones.encode(batch["zone"]),
            *(np.asarray(batch[name]) for name in ("time", "value", "kind")),
        )
        samples = self._accepted(samples)
        self.accepted += samples.size
        if self._lower_limits:
            samples = self._with_inverses(samples)
        self.open_samples.add(samples)
        self.latest.add(samples)
        if (
            len(self.index.pools) > pools
            and self.matrices.newest is not None
            and self.matrices.oldest is not None
        ):
            # A new pool may be made of servers that have a past.
            self.totals.fill_later(
                [*self.index.pools.values()][pools:], self.matrices.oldest, self.matrices.newest + 1
            )

    def close_steps(self, step: int) -> int | None:
        """Close every step up to `step`. Gives the earliest one whose load changed, if any did."""
        # After a restart, senders still hold the rest of the steps that were open.
        closed = step if self._resumed else self.matrices.newest
        self.matrices.advance(step)
        self._downsample_waiting(NEVER if closed is None else closed)
        changed, self._changed, self._resumed = self._changed, None, False
        return changed

    def stops_before(self, step: int) -> range:
        """Where to pause on the way to `step`, so that no waiting sample leaves the ring unread."""
        stride = self.matrices.depth - min(step_of(HOUR, self.settings.step) + 1, self.matrices.depth // 2)
        if (newest := self.matrices.newest) is not None and step - newest <= stride:
            return range(0)
        now = step * self.settings.step
        oldest = min((int(samples.time.min()) for samples in self.open_samples.parts), default=now)
        first = max(step_of(max(oldest, now - YEAR), self.settings.step), (newest or 0) + 1)
        return range(step - stride, first - 1, -stride)[::-1]

    def advance_latest(self, now: int) -> None:
        self.latest.advance(now, len(self.index))

    def downsample_backlog(self, most: int = MAX_BACKLOG) -> bool:
        """Take in the samples of closed steps, if they are over `most`. `close_steps` reports the change."""
        newest, waiting = self.matrices.newest, self.open_samples
        if newest is None or waiting.size <= most or waiting.size_until(newest * self.settings.step) <= most:
            return False
        self._downsample_waiting(newest)
        return True

    def preview(self) -> list[Block]:
        """Take in what is late, and give the cells that the open steps would have if they closed now."""
        self.downsample_backlog(-1)
        rates = (
            counters_to_rates(samples, self._counters)[0] for samples in in_groups(self.open_samples.parts)
        )
        matrices = [cells for samples in rates for cells in self._cells(samples.in_order())]
        return list(blocks_from_cells(matrices, self.index, self.settings))

    def forget_departed(self, now: int) -> Ints:
        """Free the slots of servers that are long gone, and say which they were."""
        for samples in self.open_samples.parts:  # after the clock went back, these may be far ahead of it
            np.maximum.at(self.index.kept_until, samples.slot, now)
        gone = self.index.departed(now, self._patience, max(self._patience, WEEK))
        self.forget(gone, now)
        if len(self.metrics.codes) > _FEW_METRICS or len(self.zones.codes) > _FEW_ZONES:
            self._forget_names(now)
        return gone

    def forget(self, gone: Ints, now: int) -> None:
        """Free these slots, which must have no open samples."""
        if len(gone):
            last_step = step_of(int(self.index.last_seen[gone].max()), self.settings.step)
            self.index.release(gone)
            self.totals.settled = max(self.totals.settled, last_step)
            self.matrices.clear(gone)
            self.latest.clear(gone)
            self._outliers.clear(gone)
            self._counters = self._counters.without(gone)
        self._partial_steps.expire(now, gone)

    def resume(self, now: int) -> None:
        """Carry on from `now`, after a restart or a jump of the clock, even if that is in the past."""
        step = now // self.settings.step
        self.matrices.rewind(step)
        self._changed = step if self.matrices.newest is None else self.matrices.newest
        self._resumed = True
        self.matrices.advance(step)
        self.matrices.reserve(max(1, len(self.index)), {LOAD})
        self.index.rewind(now)
        self.latest.rewind(now)
        self.totals.settled = min(self.totals.settled, step)
        self._counters = self._counters.until(now)
        if now - self.index.last_seen.max(initial=NEVER) > self._patience:  # loadsel was down, not the fleet
            self.index.kept_until[:] = now + self._patience

    def state(self) -> State:
        """All but the closed steps, which leave through `unsaved`."""
        return {
            "newest": (self.matrices.newest or 0) * self.settings.step,
            "settled": max(0, self.totals.settled) * self.settings.step,
            "widths": self.matrices.widths(),
            "roster": self.index.state(),
            "metrics": self.metrics.names,
            "zones": self.zones.names,
            "roles": self._roles.names,
            "latest": self.latest.state(),
            "records": self._outliers.records,
            "unfolded": [samples._asdict() for samples in self.open_samples.parts],
            "counters": self._counters._asdict(),
            "edges": [samples._asdict() for samples in self._partial_steps.parts],
        }

    def restore(self, state: State) -> None:
        """Take up a state in a new store. Its settings may call other metrics load and queue."""
        self.index.restore(state["roster"])
        self.matrices.expect(state.get("widths", {}))
        self.matrices.newest, self.totals.settled = (
            state[key] // self.settings.step for key in ("newest", "settled")
        )
        metrics, zones = self.metrics.table(state["metrics"]), self.zones.table(state["zones"])

        def restored(columns: State) -> Samples:
            samples = Samples(**columns)
            own = self._roles.undone(metrics[samples.metric], samples.slot, state["roles"])
            samples = samples._replace(metric=self._roles.given(own, samples.slot), zone=zones[samples.zone])
            return samples.rows(own >= 0)

        if state["roles"] == self._roles.names:
            self.latest.restore(state["latest"], zones)
            self._outliers.records = state.get("records", self._outliers.records)
        self._counters = restored(state["counters"])
        for samples in map(restored, state["edges"]):
            self._partial_steps.add(samples, state["newest"])
        for samples in map(restored, state["unfolded"]):
            self.open_samples.add(samples)
            self.latest.add(samples)

    def _accepted(self, samples: Samples) -> Samples:
        """The samples without negative load or queue. Outliers are kept, under the name `REJECTED_LOAD`."""
        load, queue = self.metrics.code(LOAD), self.metrics.code(QUEUE)
        rows = ((samples.metric == load) | (samples.metric == queue)).nonzero()[0]
        demand = samples.rows(rows)
        if len(rejected := rows[self._outliers.outliers(demand, demand.metric == queue)]):
            samples.metric[rejected] = self.metrics.code(REJECTED_LOAD)
            self.skipped["implausible_load"] += len(rejected)
        if len(negative := rows[demand.value < 0]):
            samples = samples.rows(np.delete(np.arange(samples.size), negative))
            self.skipped["negative_load"] += len(negative)
        return samples

    def _with_inverses(self, samples: Samples) -> Samples:
        parts = [samples]
        for metric, limit in self._lower_limits.items():
            own = samples.rows(samples.metric == self.metrics.code(metric))
            code = np.full_like(own.metric, self.metrics.code(inverse_of(metric)))
            parts.append(own._replace(metric=code, value=1 / np.maximum(own.value, limit / 10)))
        return Samples.joined(parts)

    def _downsample_waiting(self, closed: int) -> None:
        """Downsample the samples up to the newest step. Those up to `closed` are a backfill."""
        assert self.matrices.newest is not None
        self.matrices.reserve(max(1, len(self.index)), {LOAD})
        written: list[Cells] = []
        for samples in in_groups(self.open_samples.take_until(self.matrices.newest * self.settings.step)):
            samples, self._counters = counters_to_rates(samples, self._counters)
            if samples.size and samples.time.min() <= closed * self.settings.step:
                written += self._backfill(samples, closed)
            else:
                written += self._write(self._cells(samples.in_order()))
        loads = [cells.steps for cells in written if cells.matrix == LOAD and len(cells.steps)]
        changed = (min(int(s.min()) for s in loads), max(int(s.max()) for s in loads)) if loads else None
        written += self.totals.update(changed)
        if changed:
            self._changed = changed[0] if self._changed is None else min(self._changed, changed[0])
        if self.unsaved is not None:
            self.unsaved += blocks_from_cells(written, self.index, self.settings)

    def _backfill(self, samples: Samples, closed: int) -> list[Cells]:
        now = (self.matrices.newest or 0) * self.settings.step
        samples, reopened = self._partial_steps.reopen(samples, closed)
        written = self._write(self._cells(samples := samples.in_order()), reopened)
        if late := [cells.rows(cells.steps <= closed) for cells in written if cells.samples.any()]:
            self._partial_steps.note(samples, late, now)
            slots = np.flatnonzero(np.bincount(np.concatenate([cells.slots for cells in late])))
            owners = np.where(
                self.index.counts_sessions(self.settings)[slots], self.index.pool_of[slots], slots
            )
            self.index.kept_until[owners] = now + self._patience
        return written

    def _cells(self, ordered: Samples) -> list[Cells]:
        samples = merge_zones(ordered, *self._zone_codes)
        return list(cells_of(samples, self.metrics.names, self.settings.step, self.watched))

    def _write(self, matrices: list[Cells], reopened: Ints | None = None) -> list[Cells]:
        """Fill the cells that are empty or reopened, and give those back."""
        self.matrices.reserve(len(self.index), {cells.matrix for cells in matrices})
        written = []
        for cells in matrices:
            again: Mask | bool = False
            if reopened is not None and len(reopened):
                source = self._zone_codes[0] if cells.metric in self._zone_codes else cells.metric
                again = is_among(cell_keys(source, cells.slots, cells.steps), reopened)
            taken = self.matrices.write(cells.matrix, cells.slots, cells.steps, cells.values, again)
            if taken.any():
                self.skipped["late"] += int(cells.samples[taken].sum())
                cells = cells.rows(~taken)
            written.append(cells)
        return written

    def _forget_names(self, now: int) -> None:
        """Let go of the metrics and zones that nothing refers to, such as those of past instances."""
        self.matrices.drop_empty()
        self._counters = self._counters.rows(self._counters.time > now - max(DAY, self._patience))
        metrics = {*self._lasting_codes, *map(self.metrics.code, self.matrices.metrics)}
        zones = set(self.latest.zones_in_use().tolist())
        for samples in (*self.open_samples.parts, self._counters, *self._partial_steps.parts):
            metrics.update(np.unique(samples.metric).tolist())
            zones.update(np.unique(samples.zone).tolist())
        self.metrics.keep_only(metrics)
        self.zones.keep_only(zones)
