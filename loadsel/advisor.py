"""The one engine. A program, the daemon and a replay all drive it, so they cannot disagree."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from loadsel.arrays import Ints, State
from loadsel.balance.plan import Controls, PoolPlan
from loadsel.balance.planner import Planner
from loadsel.balance.pool_state import REPLICAS, RESERVED
from loadsel.balance.sizing import lead_steps
from loadsel.balance.warnings import limited_matrices
from loadsel.calendar import Calendar
from loadsel.capacity_plan import DEFAULT_AHEAD, CapacityPlan, hours_ahead
from loadsel.errors import InputError
from loadsel.forecast.forecaster import Forecaster
from loadsel.forecast.long_range.tracker import LongRange
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecasts
from loadsel.forecast.training import RefitJob, refit
from loadsel.recent import RecentKeeper
from loadsel.settings import Settings
from loadsel.snapshot import Snapshot, Step
from loadsel.telemetry.batch import CAPACITY, Batch
from loadsel.telemetry.block_loader import BlockLoader
from loadsel.telemetry.blocks import Block
from loadsel.telemetry.export import held_blocks
from loadsel.telemetry.hourly import HourlyLoad
from loadsel.telemetry.metric_names import LOAD, peak_of
from loadsel.telemetry.rows import Rows, as_batch
from loadsel.telemetry.spacing import StepCheck
from loadsel.telemetry.store import LOOKAHEAD, TelemetryStore, Usage
from loadsel.telemetry.validation import Violation, check_metrics, displaced, has_room_for_metrics, validate
from loadsel.times import HOUR, SECOND, format_time, time_of

MAX_PERIOD = 6 * HOUR
CATCH_UP_STEPS, CATCH_UP_ROWS = 288, 50_000  # how much of a backfill is forecast, to calibrate the bounds
RESUME_ROWS = 10_000  # the same for the first cycle after a restart, which everyone is waiting for


class Advisor:
    """Takes a fleet's telemetry, and gives forecasts and advice.

    It holds the history, the model and what was advised. The same calls always give the same advice, and
    a forecast uses nothing from after its origin. It reads no clock or file, and one thread may use it at a
    time. Any setting is a keyword, as in `Advisor(capacity=200, boot="5m")`.

    A program needs only `observe` and `advise`. The other methods, whose times are in milliseconds, are
    for the daemon and the replay.
    """

    def __init__(self, settings: Settings | None = None, /, **values: Any) -> None:
        if not isinstance(settings, Settings | None):
            raise InputError("settings: give them as keywords, as in Advisor(capacity=200)")
        if settings is None or values:
            settings = Settings.checked((settings.given() if settings else {}) | values)
        self.settings = settings
        # Servers are forgotten and refits begin only between periods, so a replay can take one at once.
        self.period_steps = min(LOOKAHEAD, max(1, min(MAX_PERIOD, settings.refit_every) // settings.step))
        self.grace = min(5 * SECOND, settings.step // 4)  # for samples still in flight when their step ends
        limited = limited_matrices(settings)
        self._store = TelemetryStore(settings, watched=[*limited, REPLICAS, RESERVED])
        self._history = self._store.history
        self._long_range = LongRange(self._history)
        self._forecaster, self._planner = Forecaster(self._history, self._long_range), Planner(self._history)

        lead = max(lead_steps(pool, settings.step) for pool in settings.every_pool)
        stream, horizons = self._forecaster.stream, settings.horizon_steps
        self._servers = stream([*horizons])
        self._pools = self._forecaster.pool_stream([*horizons, *range(1, lead + 1)])
        self._peaks = {m: stream([1, *horizons], partial(self._history.read, peak_of(m))) for m in limited}
        self._forecasts: Forecasts | None = None
        self._recent = RecentKeeper(self._history)
        self._may_refit = False
        self._catch_up_rows = CATCH_UP_ROWS
        self._backfilled: int | None = None  # the first step of a backfill that no model has been fitted on
        self._redo: int | None = None  # a step to forecast from again
        self._metrics: set[str] = set()  # all that were observed
        self._step_check = StepCheck(settings)
        self._advised_at = 0

    def observe(self, rows: Rows) -> None:
        """Take in trace rows: an Arrow table, a pandas or Polars frame, or a list of dicts."""
        batch = as_batch(rows, self.settings)
        self._metrics.update(batch["metric"].dictionary.to_pylist())
        self._step_check.observe(batch)
        self.ingest(batch)

    def advise(self, now: datetime | None = None) -> Snapshot:
        """The advice at an aware time; by default, that of the newest sample. It refits when that is due."""
        time = self._go_to(now)
        if job := self.refit_job():
            with threadpool_limits(1):  # so that results do not depend on the machine's cores
                self.adopt(refit(job))
            self._catch_up(time // self.settings.step)
        return self._snapshot(time)

    def plan(self, ahead: str | timedelta = DEFAULT_AHEAD) -> pa.Table:
        """Each pool's load and servers in each coming hour, from the newest sample or advice."""
        return self.capacity_plan(ahead).table

    def capacity_plan(self, ahead: str | timedelta = DEFAULT_AHEAD) -> CapacityPlan:
        """As `plan`, with the days' peaks and costs, the events and the coverage."""
        hours_ahead(ahead)  # refuse before the work
        return self._snapshot(self._go_to(None)).capacity_plan(ahead)

    def make_room(self, batch: Batch, now: int) -> None:
        """Forget rare signals and silent servers early, if they would keep the batch's new ones out."""
        if not has_room_for_metrics(batch, self._store):
            self._store.matrices.shed_rare(pools=np.flatnonzero(self._history.index.is_pool))
        if len(gone := displaced(batch, self._store, now)):
            self._store.advance_latest(now)  # so that none of their readings waits for the slot's next owner
            self._store.forget(gone, now)
            self._forecaster.clear(gone)
            self._planner.clear(gone)
            self._redo = self._history.newest if self._redo is None else self._redo

    def validate(self, batch: Batch, now: int) -> tuple[Batch, list[Violation]]:
        """The samples within the limits on live telemetry, and how the rest pass them. Nothing changes."""
        return validate(batch, self._store, now)

    def ingest(self, batch: Batch, refused: list[Violation] | None = None) -> None:
        self._store.append(batch)
        for violation in refused or ():
            self._store.skipped[violation.reason] += violation.samples

    def downsample_backlog(self) -> bool:
        """Downsample a long backfill without waiting for the next cycle. Says whether there was one."""
        return self._store.downsample_backlog()

    def cycle(self, now: int) -> Snapshot:
        """As `advise`, but it allows for samples in flight, and leaves refits to the caller."""
        self._catch_up((now - self.grace) // self.settings.step)
        return self._snapshot(now)

    def steps(self, last: int) -> Iterator[Step]:
        """Close the steps up to `last`, a period at most, and advise at the end of each."""
        index, pools, step = self._history.index, self.settings.every_pool, self.settings.step
        is_set = self.settings.capacities or any(p.capacity or p.limits or p.counts_sessions for p in pools)
        names, pool_of = index.names.copy(), index.pool_of.copy()
        for forecasts in self._advance(last, sparingly=False):
            now = forecasts.servers.origin
            # With nothing to plan, once a period is enough to keep the latest readings current.
            if is_set or CAPACITY in self._history or now == last * step:
                plans, limited = self._plan(now, forecasts), self._planner.limited
                peak = self._history.read(peak_of(LOAD), forecasts.servers.slots, np.array(now // step))
                yield Step(now, names, pool_of, forecasts, plans, limited, peak)
            else:
                yield Step(now, names, pool_of, forecasts, [], [], np.empty(0))

    def refit_job(self) -> RefitJob | None:
        """The work for a refit, if one is due. Give its result to `adopt`."""
        due, self._may_refit = self._may_refit and self._forecaster.refit_is_due(), False
        return self._forecaster.prepare_refit() if due else None

    def adopt(self, model: Model) -> None:
        """Use the model from the next step on; or at once, if it is the first since a backfill."""
        self._forecaster.adopt(model)
        if self._backfilled is not None:
            self._redo, self._backfilled = self._backfilled, None

    @property
    def controls(self) -> Controls:
        return self._planner.controls

    @controls.setter
    def controls(self, controls: Controls) -> None:
        if controls.events != self.controls.events:
            self._long_range.calendar = Calendar(self.settings, controls.events)
            self._redo = self._redo or self._store.matrices.newest
        self._planner.controls = controls

    @property
    def hourly_totals(self) -> HourlyLoad:
        """A year of them. They change once an hour, so are part of neither state nor checkpoint."""
        return self._long_range.totals

    @hourly_totals.setter
    def hourly_totals(self, totals: HourlyLoad) -> None:
        self._long_range.totals = totals

    @property
    def servers(self) -> list[str]:
        return list(self._history.index.servers)

    @property
    def pools(self) -> list[str]:
        return list(self._history.index.pools)

    def whereabouts(self) -> dict[str, tuple[str, int]]:
        """Each server's pool, and when it was last heard."""
        index = self._history.index
        pools, times = index.pool_of.tolist(), index.last_seen.tolist()
        return {name: (index.names[pools[slot]], times[slot]) for name, slot in index.servers.items()}

    @property
    def usage(self) -> Usage:
        """Any thread may ask for this."""
        return self._store.usage()

    def state(self) -> State:
        """What was learned and decided. History is not part of it."""
        return {"forecaster": self._forecaster.state(), "planner": self._planner.state()}

    def restore(self, state: State) -> None:
        """What was decided stays, and the planner's sense of recent time begins afresh."""
        self._forecaster.restore(state["forecaster"])
        self._planner = Planner(self._history)
        self._planner.restore(state["planner"])
        self._long_range.calendar = Calendar(self.settings, self.controls.events)
        self._catch_up_rows = RESUME_ROWS

    def checkpoint(self) -> State:
        """All the telemetry but the closed steps, which leave as blocks."""
        return self._store.state()

    def restore_checkpoint(self, state: State) -> None:
        self._store.restore(state)

    def resume(self, now: int) -> BlockLoader:
        """Carry on from `now`, after a restart or a jump of the clock. The loader takes stored blocks."""
        self._store.resume(now)
        self._long_range.start_again()
        return BlockLoader(self._store)

    def unsaved_blocks(self, with_open_steps: bool = False) -> list[Block]:
        """The cells written since `mark_saved`, and if asked those that the open steps would have now."""
        open_steps = self._store.preview() if with_open_steps else []
        return [*(self._store.unsaved or ()), *open_steps]

    def mark_saved(self) -> None:
        """Until the first call, no unsaved blocks are kept."""
        self._store.unsaved = []

    def held_blocks(self) -> Iterator[Block]:
        """The closed steps that are in memory, oldest first."""
        return held_blocks(self._store)

    def _go_to(self, now: datetime | None) -> int:
        if self._metrics:
            check_metrics(self._metrics, self.settings, with_limits=False)
        elif now is None and not len(self._history.index):
            raise InputError("now: nothing has been observed; call observe first, or give a time")
        time = (
            max(int(self._history.index.last_seen.max()), self._advised_at) if now is None else time_of(now)
        )
        if time < self._advised_at:
            raise InputError(f"now: time cannot go back; give {format_time(self._advised_at)} or later")
        self._advised_at = time
        self._catch_up(time // self.settings.step)
        return time

    def _catch_up(self, step: int) -> None:
        for forecasts in self._advance(step, sparingly=True):
            self._forecasts = forecasts
            self._recent.add(forecasts)

    def _advance(self, step: int, sparingly: bool) -> Iterator[Forecasts]:
        """Close the steps up to `step`, and forecast from each one that is new or was backfilled.

        `sparingly` is for a caller that needs only the last forecasts. Otherwise a whole period is given.
        """
        before = self._store.matrices.newest
        step = step if before is None else max(step, before)
        for stop in (*self._store.stops_before(step), step):
            self._long_range.take_in(changed := self._store.close_steps(stop))
        first = step if before is None else before + 1
        first = first if changed is None else min(first, changed)
        if changed is not None and changed < step - self.period_steps:
            self._backfilled = changed
            self._planner.learned_capacity.study_again()
        since, self._redo = first if self._redo is None else min(first, self._redo), None
        yield from self._forecast(self._origins(since, step, sparingly))
        if first <= step and (first - 1) // self.period_steps != step // self.period_steps:
            gone = self._store.forget_departed(step * self.settings.step)
            self._forecaster.clear(gone)
            self._planner.clear(gone)
            self._may_refit = True

    def _origins(self, since: int, step: int, sparingly: bool) -> Ints:
        index, rows, self._catch_up_rows = self._history.index, self._catch_up_rows, CATCH_UP_ROWS
        affordable = min(CATCH_UP_STEPS, rows // max(1, len(index.servers)))
        most = max(1 if sparingly else self.period_steps, affordable)
        origins = np.arange(max(since, step + 1 - most), step + 1)
        if not sparingly:
            return origins
        is_silent = np.isnan(self._history.read(LOAD, np.arange(len(index))[:, None], origins)).all(axis=0)
        return np.asarray(origins[~is_silent | (origins == step)])

    def _forecast(self, origins: Ints) -> Iterator[Forecasts]:
        if not len(origins):
            return
        index, forecast = self._history.index, self._forecaster.forecast
        slots = np.flatnonzero(index.is_server & ~index.counts_sessions(self.settings))
        streams = [forecast(stream, slots, origins) for stream in (self._servers, *self._peaks.values())]
        totals = forecast(self._pools, np.flatnonzero(index.is_pool), origins)
        for pools, servers, *peaks in zip(totals, *streams, strict=True):
            self._planner.observe(pools)
            load = self._history.demand(pools.slots, np.array(pools.origin // self.settings.step))
            pools = replace(pools, observed=load)
            yield Forecasts(servers, pools, dict(zip(self._peaks, peaks, strict=True)))

    def _plan(self, now: int, forecasts: Forecasts) -> list[PoolPlan]:
        self._store.advance_latest(now)
        return self._planner.plan(now, forecasts, self._long_range.calendar)

    def _snapshot(self, now: int) -> Snapshot:
        assert self._forecasts is not None
        index, plans = self._history.index, self._plan(now, self._forecasts)
        pools = [pool for pool in self._planner.pools if not pool.settings.counts_sessions]
        return Snapshot(
            time=now,
            settings=self.settings,
            names=index.names.copy(),
            pool_of=index.pool_of.copy(),
            servers=np.concatenate([np.empty(0, int), *(pool.slots for pool in pools)]),
            load=np.concatenate([np.empty(0), *(pool.heard_load for pool in pools)]),
            states=np.concatenate([np.empty(0, int), *(pool.state for pool in pools)]),
            last_heard=self._history.latest.time[LOAD] + self._history.latest.delay,
            server_forecast=self._forecasts.servers,
            pool_forecast=self._forecasts.pools,
            recent=self._recent.recent(),
            plans=plans,
            controls=self.controls,
            decisions=tuple(self._planner.action_log.issued),
            model=self._forecaster.model,
            outlook=self._long_range.outlook(),
        )
