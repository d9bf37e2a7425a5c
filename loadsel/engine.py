"""The cycle. The daemon and the replay both drive this, so they cannot disagree."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from loadsel.arrays import Ints, State
from loadsel.balance.fleet import REPLICAS, RESERVED
from loadsel.balance.limits import limited_planes
from loadsel.balance.outlook import Outlook
from loadsel.balance.plan import PoolPlan
from loadsel.balance.planner import Planner
from loadsel.balance.sizing import lead_steps
from loadsel.forecast.forecaster import Forecaster
from loadsel.forecast.model import Model
from loadsel.forecast.refit import RefitJob
from loadsel.settings import Settings
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import CAPACITY, Batch
from loadsel.telemetry.buffer import LOOKAHEAD, Buffer
from loadsel.telemetry.planes import LOAD, peak_of
from loadsel.telemetry.recent import Recent, recent_demand
from loadsel.times import HOUR, SECOND

CATCH_UP_STEPS, CATCH_UP_ROWS = 288, 50_000  # how much of a backfill is forecast, to calibrate the bounds
RESUME_ROWS = 10_000  # the same for the first cycle after a restart, which everyone is waiting for


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        limited = limited_planes(settings)
        self.buffer = Buffer(settings, watched=[*limited, REPLICAS, RESERVED])
        self.forecaster = Forecaster(self.buffer)
        self.planner = Planner(self.buffer)
        # Servers are forgotten and refits begin only between blocks, so a replay can take a block at once.
        self.block_steps = min(LOOKAHEAD, max(1, HOUR // settings.step))
        self.grace = min(5 * SECOND, settings.step // 4)  # for samples still in flight when their step ends

        lead = max(lead_steps(pool, settings.step) for pool in settings.every_pool)
        self._servers = self.forecaster.track([*settings.horizon_steps])
        self._pools = self.forecaster.track([*settings.horizon_steps, *range(1, lead + 1)])
        self._peaks = {
            plane: self.forecaster.track(
                [1, *settings.horizon_steps], partial(self.buffer.grid.read, peak_of(plane))
            )
            for plane in limited
        }
        self._outlook: Outlook | None = None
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
        return is_set or CAPACITY in self.buffer.grid

    def ingest(self, batch: Batch) -> None:
        self.buffer.add(batch)

    def cycle(self, now: int) -> Snapshot:
        """Forecast whatever is new, then plan from the latest readings."""
        for outlook in self.advance((now - self.grace) // self.settings.step, sparingly=True):
            self._outlook, self._recent = outlook, None
        assert self._outlook is not None
        return self._snapshot(now, self._outlook, self.plan(now, self._outlook))

    def advance(self, step: int, sparingly: bool = False) -> Iterator[Outlook]:
        """Close the steps up to `step`, and forecast from each one that is new or was backfilled.

        `sparingly` is for a caller that needs only the last outlook. Otherwise a whole block is given.
        """
        before = self.buffer.grid.newest
        step = step if before is None else max(step, before)
        changed = self.buffer.fold(step)
        first = step if before is None else before + 1
        first = first if changed is None else min(first, changed)
        if changed is not None and changed < step - self.block_steps:
            self._backfilled = changed
            self.planner.head_counts.study_again()
        since, self._redo = first if self._redo is None else min(first, self._redo), None
        yield from self._forecast(self._origins(since, step, sparingly))
        if first <= step and (first - 1) // self.block_steps != step // self.block_steps:
            gone = self.buffer.forget_departed(step * self.settings.step)
            self.forecaster.clear(gone)
            self.planner.clear(gone)
            self._may_refit = True

    def plan(self, now: int, outlook: Outlook) -> list[PoolPlan]:
        self.buffer.latest.advance(now, len(self.buffer.roster))
        return self.planner.plan(now, outlook)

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

    def _forecast(self, origins: Ints) -> Iterator[Outlook]:
        if not len(origins):
            return
        slots, forecast = self._forecast_servers(), self.forecaster.forecast
        tracks = [forecast(track, slots, origins) for track in (self._servers, *self._peaks.values())]
        totals = forecast(self._pools, np.flatnonzero(self.buffer.roster.is_pool), origins)
        for pools, servers, *peaks in zip(totals, *tracks, strict=True):
            self.planner.observe(pools)
            yield Outlook(servers, pools, dict(zip(self._peaks, peaks, strict=True)))

    def _origins(self, since: int, step: int, sparingly: bool) -> Ints:
        grid, rows, self._catch_up_rows = self.buffer.grid, self._catch_up_rows, CATCH_UP_ROWS
        affordable = min(CATCH_UP_STEPS, rows // max(1, len(self.buffer.roster.servers)))
        most = max(1 if sparingly else self.block_steps, affordable)
        origins = np.arange(max(since, step + 1 - most), step + 1)
        if not sparingly:
            return origins
        is_silent = np.isnan(grid.read(LOAD, np.arange(grid.slots)[:, None], origins)).all(axis=0)
        return np.asarray(origins[~is_silent | (origins == step)])

    def _forecast_servers(self) -> Ints:
        """The servers that have forecasts of their own: all but those of session pools."""
        roster = self.buffer.roster
        sessions = [slot for name, slot in roster.pools.items() if self.settings.pool(name).kind == "session"]
        return np.flatnonzero(roster.is_server & ~np.isin(roster.pool_of, sessions))

    def _snapshot(self, now: int, outlook: Outlook, plans: list[PoolPlan]) -> Snapshot:
        roster = self.buffer.roster
        self._recent = self._recent or recent_demand(self.buffer)
        pools = [pool for pool in self.planner.pools if pool.settings.kind != "session"]
        return Snapshot(
            time=now,
            names=roster.names.copy(),
            pool_of=roster.pool_of.copy(),
            servers=np.concatenate([np.empty(0, int), *(pool.slots for pool in pools)]),
            load=np.concatenate([np.empty(0), *(pool.load for pool in pools)]),
            outlook=outlook,
            recent=self._recent,
            plans=plans,
            controls=self.planner.controls,
            decisions=tuple(self.planner.ledger.log),
            model=self.forecaster.model,
        )
