"""What one cycle concluded. It never changes, so any thread may read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.balance.plan import Action, Controls, PoolPlan
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecasts
from loadsel.telemetry.store import TelemetryStore

HORIZONS_BACK = 6
MIN_RECENT_STEPS, MAX_RECENT_STEPS = 48, 144


class Recent(NamedTuple):
    times: Ints
    demand: Floats  # by slot and time


def recent_demand(buffer: TelemetryStore) -> Recent:
    count = min(max(HORIZONS_BACK * buffer.settings.horizon_steps[-1], MIN_RECENT_STEPS), MAX_RECENT_STEPS)
    steps = (buffer.matrices.newest or 0) + np.arange(-count, 1)
    return Recent(steps * buffer.settings.step, buffer.demand(np.arange(len(buffer.index))[:, None], steps))


@dataclass(frozen=True)
class Snapshot:
    time: int
    names: list[str]  # of servers and pools, by slot
    pool_of: Ints  # by slot
    servers: Ints  # the slots of the servers that have not departed
    load: Floats  # their latest readings
    forecasts: Forecasts
    recent: Recent  # up to the outlook's origin
    plans: list[PoolPlan]
    controls: Controls
    decisions: tuple[Action, ...]  # the latest that were issued, oldest first
    model: Model

    @cached_property
    def plan_of(self) -> dict[str, PoolPlan]:
        return {plan.pool: plan for plan in self.plans}

    def pool_name(self, slot: int) -> str:
        return self.names[int(self.pool_of[slot])]
