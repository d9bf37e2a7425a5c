"""The cycle. The daemon and the replay both drive this, so they cannot disagree."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from loadsel.arrays import Ints, State
from loadsel.balance.plan import PoolPlan
from loadsel.balance.planner import Planner
from loadsel.balance.pool_state import REPLICAS, RESERVED
from loadsel.balance.sizing import lead_steps
from loadsel.balance.warnings import limited_matrices
from loadsel.forecast.forecaster import Forecaster
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecasts
from loadsel.forecast.training import RefitJob
from loadsel.settings import Settings
from loadsel.snapshot import Recent, Snapshot, recent_demand
from loadsel.telemetry.batch import CAPACITY, Batch
from loadsel.telemetry.metric_names import LOAD, peak_of
from loadsel.telemetry.store import LOOKAHEAD, TelemetryStore
from loadsel.times import HOUR, SECOND

CATCH_UP_STEPS, CATCH_UP_ROWS = 288, 50_000  # how much of a backfill is forecast, to calibrate the bounds
RESUME_ROWS = 10_000  # the same for the first cycle after a restart, which everyone is waiting for


class Advisor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        limited = limited_matrices(settings)
        self.buffer = TelemetryStore(settings, watched=[*limited, REPLICAS, RESERVED])
        self.forecaster = Forecaster(self.buffer)
        self.planner = Planner(self.buffer)
        # Servers are forgotten and refits begin only between blocks, so a replay can take a block at once.
        self.period_steps = min(LOOKAHEAD, max(1, HOUR // settings.step))
        self.grace = min(5 * SECOND, settings.step // 4)  # for samples still in flight when their step ends

        lead = max(lead_steps(pool, settings.step) for pool in settings.every_pool)
        self._servers = self.forecaster.stream([*settings.horizon_steps])
        self._pools = self.forecaster.stream([*settings.horizon_steps, *range(1, lead + 1)])
        self._peaks = {
            matrix: self.forecaster.stream(
                [1, *settings.horizon_steps], partial(self.buffer.matrices.read, peak_of(matrix))
            )
            for matrix in limited
        }
        self._forecasts: Forecasts | None = None
        self._recent: Recent | None = None  # copied once for each outlook
        self._may_refit = False
        self._catch_up_rows = CATCH_UP_ROWS
        self._backfilled: int | None = None  # the first step of a backfill that no model has been fitted on
        self._redo: int | None = None  # a step to forecast from again

    @property
    def can_plan(self) -> bool:
        """Whether any capacity or limit is known."""
        is_set = any(
            pool.capacity or pool.limits or pool.kind == "session" for pool in self.settings.every_pool
        )
        return is_set or CAPACITY in self.buffer.matrices

    def ingest(self, batch: Batch) -> None:
        self.buffer.add(batch)

    def cycle(self, now: int) -> Snapshot:
        """Forecast whatever is new, then plan from the latest readings."""
        for forecasts in self.advance((now - self.grace) // self.settings.step, sparingly=True):
            self._forecasts, self._recent = forecasts, None
        assert self._forecasts is not None
        return self._snapshot(now, self._forecasts, self.plan(now, self._forecasts))

    def advance(self, step: int, sparingly: bool = False) -> Iterator[Forecasts]:
        """Close the steps up to `step`, and forecast from each one that is new or was backfilled.

        `sparingly` is for a caller that needs only the last outlook. Otherwise a whole block is given.
        """
        before = self.buffer.matrices.newest
        step = step if before is None else max(step, before)
        changed = self.buffer.downsample(step)
        first = step if before is None else before + 1
        first = first if changed is None else min(first, changed)
        if changed is not None and changed < step - self.period_steps:
            self._backfilled = changed
            self.planner.learned_capacity.study_again()
        since, self._redo = first if self._redo is None else min(first, self._redo), None
        yield from self._forecast(self._origins(since, step, sparingly))
        if first <= step and (first - 1) // self.period_steps != step // self.period_steps:
            gone = self.buffer.forget_departed(step * self.settings.step)
            self.forecaster.clear(gone)
            self.planner.clear(gone)
            self._may_refit = True

    def plan(self, now: int, forecasts: Forecasts) -> list[PoolPlan]:
        self.buffer.latest.advance(now, len(self.buffer.index))
        return self.planner.plan(now, forecasts)

    def refit_job(self) -> RefitJob | None:
        """The work for a refit, if one is due. Give its result to `adopt`."""
        due, self._may_refit = self._may_refit and self.forecaster.refit_is_due(), False
        return self.forecaster.prepare_refit() if due else None

    def adopt(self, model: Model) -> None:
        """Use the model from the next step on; or at once, if it is the first since a backfill."""
        self.forecaster.adopt(model)
        self._redo, self._backfilled = self._backfilled, None

    def state(self) -> State:
        """What was learned and decided. History is not part of it."""
        return {"forecaster": self.forecaster.state(), "planner": self.planner.state()}

    def restore(self, state: State) -> None:
        self.forecaster.restore(state["forecaster"])
        self.planner.restore(state["planner"])
        self._catch_up_rows = RESUME_ROWS

    def _forecast(self, origins: Ints) -> Iterator[Forecasts]:
        if not len(origins):
            return
        slots, forecast = self._forecast_servers(), self.forecaster.forecast
        streams = [forecast(stream, slots, origins) for stream in (self._servers, *self._peaks.values())]
        totals = forecast(self._pools, np.flatnonzero(self.buffer.index.is_pool), origins)
        for pools, servers, *peaks in zip(totals, *streams, strict=True):
            self.planner.observe(pools)
            yield Forecasts(servers, pools, dict(zip(self._peaks, peaks, strict=True)))

    def _origins(self, since: int, step: int, sparingly: bool) -> Ints:
        matrices, rows, self._catch_up_rows = self.buffer.matrices, self._catch_up_rows, CATCH_UP_ROWS
        affordable = min(CATCH_UP_STEPS, rows // max(1, len(self.buffer.index.servers)))
        most = max(1 if sparingly else self.period_steps, affordable)
        origins = np.arange(max(since, step + 1 - most), step + 1)
        if not sparingly:
            return origins
        is_silent = np.isnan(matrices.read(LOAD, np.arange(matrices.slots)[:, None], origins)).all(axis=0)
        return np.asarray(origins[~is_silent | (origins == step)])

    def _forecast_servers(self) -> Ints:
        """The servers that have forecasts of their own: all but those of session pools."""
        index = self.buffer.index
        sessions = [slot for name, slot in index.pools.items() if self.settings.pool(name).kind == "session"]
        return np.flatnonzero(index.is_server & ~np.isin(index.pool_of, sessions))

    def _snapshot(self, now: int, forecasts: Forecasts, plans: list[PoolPlan]) -> Snapshot:
        index = self.buffer.index
        self._recent = self._recent or recent_demand(self.buffer)
        pools = [pool for pool in self.planner.pools if pool.settings.kind != "session"]
        return Snapshot(
            time=now,
            names=index.names.copy(),
            pool_of=index.pool_of.copy(),
            servers=np.concatenate([np.empty(0, int), *(pool.slots for pool in pools)]),
            load=np.concatenate([np.empty(0), *(pool.load for pool in pools)]),
            forecasts=forecasts,
            recent=self._recent,
            plans=plans,
            controls=self.planner.controls,
            decisions=tuple(self.planner.action_log.log),
            model=self.forecaster.model,
        )
