"""The rolling buffer. Samples stay raw, as Arrow batches, until their step folds into cells."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, is_among
from loadsel.settings import Settings
from loadsel.telemetry.batch import FACTS, Batch
from loadsel.telemetry.cells import Cells, cells_of
from loadsel.telemetry.counters import counters_to_rates
from loadsel.telemetry.edges import Edges, cell_keys
from loadsel.telemetry.grid import Grid
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.planes import LOAD, QUEUE, is_derived
from loadsel.telemetry.plausibility import DOUBTED, Plausibility
from loadsel.telemetry.roles import Roles
from loadsel.telemetry.roster import NEVER, Roster
from loadsel.telemetry.samples import Samples, Vocabulary
from loadsel.telemetry.sheets import Sheet, sheets_from_cells
from loadsel.telemetry.totals import Totals
from loadsel.telemetry.unfolded import Unfolded, in_groups
from loadsel.telemetry.zones import BUSIEST_ZONE, CROWDING, merge_zones
from loadsel.times import DAY, HOUR, WEEK, step_of

LARGEST_VALUE = 1e18  # above any real byte counter, and safe to square in float64
LOOKAHEAD = 64  # steps that a replay may fold beyond the origin it is forecasting from
_FEW_METRICS, _FEW_ZONES = 100, 1000  # with no more than these, looking for unused names is not worth it


class Buffer:
    def __init__(self, settings: Settings, watched: Sequence[str] = ()) -> None:
        """`watched` names the metrics, besides load, whose latest readings and peaks are needed."""
        self.settings, self.watched = settings, {LOAD, *watched}
        self.roster = Roster()
        self.metrics, self.zones = Vocabulary(), Vocabulary()
        depth = step_of(settings.retention, settings.step) + LOOKAHEAD
        self.grid = Grid(depth, deep={LOAD, QUEUE}, budget=settings.memory_mb << 20)
        self.latest = Latest([LOAD, QUEUE, *FACTS, *watched], self.metrics)
        self.totals = Totals(settings, self.roster, self.grid, self.demand)
        self.unfolded = Unfolded()
        self.changes: list[Sheet] | None = None  # if a list, each fold adds the cells that it wrote
        self.accepted = 0
        self.skipped: Counter[str] = Counter()  # samples, by reason
        self._counters = Samples.joined([])
        self._edges = Edges(settings.step)
        self._roles = Roles(settings, self.roster, self.metrics)
        self._plausibility = Plausibility(settings, self.roster, self.latest)
        self._zone_codes = [self.metrics.code(name) for name in (LOAD, BUSIEST_ZONE, CROWDING)]
        self._lasting_codes = {*self.metrics.known.values()}
        self._patience = max(HOUR, 6 * settings.step)
        self._changed: int | None = None  # the earliest step whose load changed since `fold` last said
        self._resumed = False

    @property
    def signals(self) -> list[str]:
        """The metrics, besides load, that a forecast may use."""
        return [name for name in self.grid.metrics if not is_derived(name) and name not in (*FACTS, DOUBTED)]

    def add(self, batch: Batch) -> None:
        sizes = np.abs(np.asarray(batch["value"]))
        if not sizes.max(initial=0) <= LARGEST_VALUE:  # NaN fails this too
            batch = batch.filter(sizes <= LARGEST_VALUE)
            self.skipped["absurd_value"] += len(sizes) - len(batch)
        if not batch.num_rows:
            return
        pools = len(self.roster.pools)
        slots = self.roster.enrol(batch)
        samples = Samples(
            self._roles.given(self.metrics.codes(batch["metric"]), slots),
            slots.astype(np.int32),
            self.zones.codes(batch["zone"]),
            *(np.asarray(batch[name]) for name in ("time", "value", "kind")),
        )
        samples = self._believed(samples)
        self.accepted += samples.size
        self.unfolded.add(samples)
        self.latest.add(samples)
        if len(self.roster.pools) > pools and self.grid.newest is not None and self.grid.oldest is not None:
            # A new pool may be made of servers that have a past.
            self.totals.fill_later(
                [*self.roster.pools.values()][pools:], self.grid.oldest, self.grid.newest + 1
            )

    def fold(self, step: int) -> int | None:
        """Close every step up to `step`. Gives the earliest one whose load changed, if any did."""
        # After a restart, senders still hold the rest of the steps that were open.
        closed = step if self._resumed else self.grid.newest
        self.grid.advance(step)
        self._fold_waiting(NEVER if closed is None else closed)
        changed, self._changed, self._resumed = self._changed, None, False
        return changed

    def fold_late(self) -> None:
        """Fold the samples of steps that are closed already. The next `fold` reports the change."""
        if self.grid.newest is not None:
            self._fold_waiting(self.grid.newest)

    def preview(self) -> list[Sheet]:
        """Fold what is late, and give the cells that the open steps would have if they closed now."""
        self.fold_late()
        rates = (counters_to_rates(samples, self._counters)[0] for samples in in_groups(self.unfolded.parts))
        planes = [cells for samples in rates for cells in self._cells(samples.in_order())]
        return list(sheets_from_cells(planes, self.roster, self.settings))

    def demand(self, slots: Ints, steps: Ints) -> Floats:
        """Load and the queue behind it, since a full server hides what players want."""
        load = self.grid.read(LOAD, slots, steps)
        if QUEUE in self.grid:
            load += np.nan_to_num(self.grid.read(QUEUE, slots, steps))
        return load

    def forget_departed(self, now: int) -> Ints:
        """Free the slots of servers that are long gone, and say which they were."""
        last_seen = self.roster.last_seen.copy()
        for samples in self.unfolded.parts:  # after the clock went back, these may be far ahead of it
            np.maximum.at(self.roster.kept_until, samples.slot, now)
        gone = self.roster.forget_departed(now, self._patience, max(self._patience, WEEK))
        if len(gone):
            last_step = step_of(int(last_seen[gone].max()), self.settings.step)
            self.totals.settled = max(self.totals.settled, last_step)
            self.grid.clear(gone)
            self.latest.clear(gone)
            self._plausibility.clear(gone)
            self._counters = self._counters.without(gone)
        self._edges.expire(now, gone)
        if len(self.metrics.known) > _FEW_METRICS or len(self.zones.known) > _FEW_ZONES:
            self._forget_names(now)
        return gone

    def resume(self, now: int) -> None:
        """Carry on from `now`, after a restart or a jump of the clock, even if that is in the past."""
        step = now // self.settings.step
        self.grid.rewind(step)
        self._changed = step if self.grid.newest is None else self.grid.newest
        self._resumed = True
        self.grid.advance(step)
        self.grid.reserve(max(1, len(self.roster)), {LOAD})
        self.roster.rewind(now)
        self.latest.rewind(now)
        self.totals.settled = min(self.totals.settled, step)
        self._counters = self._counters.until(now)
        if now - self.roster.last_seen.max(initial=NEVER) > self._patience:  # we were away, not the fleet
            self.roster.kept_until[:] = now + self._patience

    def state(self) -> State:
        """All but the folded cells, which leave through `changes`."""
        return {
            "newest": (self.grid.newest or 0) * self.settings.step,
            "settled": max(0, self.totals.settled) * self.settings.step,
            "widths": self.grid.widths(),
            "roster": self.roster.state(),
            "metrics": self.metrics.names,
            "zones": self.zones.names,
            "roles": self._roles.names,
            "latest": self.latest.state(),
            "records": self._plausibility.records,
            "unfolded": [samples._asdict() for samples in self.unfolded.parts],
            "counters": self._counters._asdict(),
            "edges": [samples._asdict() for samples in self._edges.parts],
        }

    def restore(self, state: State) -> None:
        """Take up a state in a new buffer. Its settings may call other metrics load and queue."""
        self.roster.restore(state["roster"])
        self.grid.expect(state.get("widths", {}))
        self.grid.newest, self.totals.settled = (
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
            self._plausibility.records = state.get("records", self._plausibility.records)
        self._counters = restored(state["counters"])
        for samples in map(restored, state["edges"]):
            self._edges.add(samples, state["newest"])
        for samples in map(restored, state["unfolded"]):
            self.unfolded.add(samples)
            self.latest.add(samples)

    def _believed(self, samples: Samples) -> Samples:
        """Without negative load or queue, and with any that cannot be true under a name of its own."""
        load, queue = self.metrics.code(LOAD), self.metrics.code(QUEUE)
        rows = ((samples.metric == load) | (samples.metric == queue)).nonzero()[0]
        demand = samples.rows(rows)
        if len(doubted := rows[self._plausibility.absurd(demand, demand.metric == queue)]):
            samples.metric[doubted] = self.metrics.code(DOUBTED)
            self.skipped["implausible_load"] += len(doubted)
        if len(negative := rows[demand.value < 0]):
            samples = samples.rows(np.delete(np.arange(samples.size), negative))
            self.skipped["negative_load"] += len(negative)
        return samples

    def _fold_waiting(self, closed: int) -> None:
        """Fold the samples up to the newest step. Those up to `closed` are a backfill."""
        assert self.grid.newest is not None
        self.grid.reserve(max(1, len(self.roster)), {LOAD})
        written: list[Cells] = []
        for samples in in_groups(self.unfolded.take_until(self.grid.newest * self.settings.step)):
            samples, self._counters = counters_to_rates(samples, self._counters)
            if samples.size and samples.time.min() <= closed * self.settings.step:
                written += self._backfill(samples, closed)
            else:
                written += self._write(self._cells(samples.in_order()))
        loads = [cells.steps for cells in written if cells.plane == LOAD and len(cells.steps)]
        changed = (min(int(s.min()) for s in loads), max(int(s.max()) for s in loads)) if loads else None
        written += self.totals.update(changed)
        if changed:
            self._changed = changed[0] if self._changed is None else min(self._changed, changed[0])
        if self.changes is not None:
            self.changes += sheets_from_cells(written, self.roster, self.settings)

    def _backfill(self, samples: Samples, closed: int) -> list[Cells]:
        now = (self.grid.newest or 0) * self.settings.step
        samples, reopened = self._edges.reopen(samples, closed)
        written = self._write(self._cells(samples := samples.in_order()), reopened)
        if late := [cells.rows(cells.steps <= closed) for cells in written if cells.samples.any()]:
            self._edges.note(samples, late, now)
            slots = np.flatnonzero(np.bincount(np.concatenate([cells.slots for cells in late])))
            sessions = [
                s for name, s in self.roster.pools.items() if self.settings.pool(name).kind == "session"
            ]
            pools = self.roster.pool_of[slots]
            self.roster.kept_until[np.where(np.isin(pools, sessions), pools, slots)] = now + self._patience
        return written

    def _cells(self, ordered: Samples) -> list[Cells]:
        samples = merge_zones(ordered, *self._zone_codes)
        return list(cells_of(samples, self.metrics.names, self.settings.step, self.watched))

    def _write(self, planes: list[Cells], reopened: Ints | None = None) -> list[Cells]:
        """Fill the cells that are empty or reopened, and give those back."""
        self.grid.reserve(len(self.roster), {cells.plane for cells in planes})
        written = []
        for cells in planes:
            again: Mask | bool = False
            if reopened is not None and len(reopened):
                source = self._zone_codes[0] if cells.metric in self._zone_codes else cells.metric
                again = is_among(cell_keys(source, cells.slots, cells.steps), reopened)
            taken = self.grid.write(cells.plane, cells.slots, cells.steps, cells.values, again)
            if taken.any():
                self.skipped["late"] += int(cells.samples[taken].sum())
                cells = cells.rows(~taken)
            written.append(cells)
        return written

    def _forget_names(self, now: int) -> None:
        """Let go of the metrics and zones that nothing refers to, such as those of past instances."""
        self.grid.drop_empty()
        self._counters = self._counters.rows(self._counters.time > now - max(DAY, self._patience))
        metrics = {*self._lasting_codes, *map(self.metrics.code, self.grid.metrics)}
        zones = set(self.latest.zones_in_use().tolist())
        for samples in (*self.unfolded.parts, self._counters, *self._edges.parts):
            metrics.update(np.unique(samples.metric).tolist())
            zones.update(np.unique(samples.zone).tolist())
        self.metrics.keep_only(metrics)
        self.zones.keep_only(zones)
