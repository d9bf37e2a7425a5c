"""The cycle. The daemon and the replay both drive this, so they cannot disagree."""

from collections.abc import Iterator

import numpy as np

from loadsel.arrays import Ints, State
from loadsel.balance.fleet import pools_at
from loadsel.balance.plan import PoolPlan
from loadsel.balance.planner import Planner
from loadsel.forecast.forecaster import Forecaster
from loadsel.forecast.model import Model
from loadsel.forecast.refit import RefitJob
from loadsel.settings import Settings
from loadsel.snapshot import Outlook, Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.buffer import LOOKAHEAD, Buffer
from loadsel.times import HOUR, SECOND, step_of

CATCH_UP_STEPS, CATCH_UP_ROWS = 288, 50_000  # how much of a backfill is forecast, to calibrate the bounds


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.buffer = Buffer(settings)
        self.forecaster = Forecaster(self.buffer)
        self.planner = Planner(self.buffer)
        # Servers are forgotten and refits begin only between blocks, so a replay can take a block at once.
        self.block_steps = min(LOOKAHEAD, max(1, HOUR // settings.step))
        self.grace = min(5 * SECOND, settings.step // 4)  # for samples still in flight when their step ends

        boot_steps = step_of(max(pool.boot for pool in settings.every_pool), settings.step)
        self._servers = self.forecaster.track([*settings.horizon_steps])
        self._pools = self.forecaster.track([*settings.horizon_steps, *range(1, boot_steps + 2)])
        self._outlook: Outlook | None = None
        self._may_refit = False

    def ingest(self, batch: Batch) -> None:
        self.buffer.add(batch)

    def cycle(self, now: int) -> Snapshot:
        """Forecast whatever is new, then plan from the latest readings."""
        for outlook in self.advance((now - self.grace) // self.settings.step):
            self._outlook = outlook
        assert self._outlook is not None
        return self._snapshot(now, self._outlook, self.plan(now, self._outlook))

    def advance(self, step: int) -> Iterator[Outlook]:
        """Close the steps up to `step`, and forecast from each one that is new or was backfilled."""
        before = self.buffer.grid.newest
        step = step if before is None else max(step, before)
        changed = self.buffer.fold(step)
        first = step if before is None else before + 1
        first = first if changed is None else min(first, changed)
        origins = np.arange(max(first, step + 1 - self._catch_up_steps()), step + 1)
        if len(origins):
            servers = self.forecaster.forecast(self._servers, self._forecast_servers(), origins)
            pools = self.forecaster.forecast(self._pools, np.flatnonzero(self.buffer.roster.is_pool), origins)
            yield from map(Outlook, servers, pools)
        if first <= step and (first - 1) // self.block_steps != step // self.block_steps:
            self.forecaster.clear(self.buffer.forget_departed(step * self.settings.step))
            self._may_refit = True

    def plan(self, now: int, outlook: Outlook) -> list[PoolPlan]:
        self.buffer.latest.advance(now, len(self.buffer.roster))
        return self.planner.plan(now, outlook.servers, outlook.pools)

    def refit_job(self) -> RefitJob | None:
        """The work for a refit, if one is due. Give its result to `adopt`."""
        due, self._may_refit = self._may_refit and self.forecaster.refit_is_due(), False
        return self.forecaster.prepare_refit() if due else None

    def adopt(self, model: Model) -> None:
        self.forecaster.adopt(model)

    def state(self) -> State:
        """What was learned and decided. History is not part of it."""
        return {"forecaster": self.forecaster.state(), "planner": self.planner.state()}

    def restore(self, state: State) -> None:
        self.forecaster.restore(state["forecaster"])
        self.planner.restore(state["planner"])

    def _catch_up_steps(self) -> int:
        affordable = CATCH_UP_ROWS // max(1, len(self.buffer.roster.servers))
        return max(self.block_steps, min(CATCH_UP_STEPS, affordable))

    def _forecast_servers(self) -> Ints:
        """The servers that have forecasts of their own: all but those of session pools."""
        roster = self.buffer.roster
        sessions = [slot for name, slot in roster.pools.items() if self.settings.pool(name).kind == "session"]
        return np.flatnonzero(roster.is_server & ~np.isin(roster.pool_of, sessions))

    def _snapshot(self, now: int, outlook: Outlook, plans: list[PoolPlan]) -> Snapshot:
        roster = self.buffer.roster
        pools = [pool for pool in pools_at(self.buffer, now) if pool.settings.kind != "session"]
        return Snapshot(
            time=now,
            names=roster.names.copy(),
            pool_of=roster.pool_of.copy(),
            servers=np.concatenate([np.empty(0, int), *(pool.slots for pool in pools)]),
            load=np.concatenate([np.empty(0), *(pool.load for pool in pools)]),
            outlook=outlook,
            plans=plans,
            model=self.forecaster.model,
            accepted=self.buffer.accepted,
            skipped=dict(self.buffer.skipped),
        )
