"""What one cycle concluded. It never changes, so any thread may read it."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from loadsel.arrays import Floats, Ints
from loadsel.balance.plan import Action, Controls, PoolPlan
from loadsel.balance.warnings import Limited
from loadsel.capacity_plan import DEFAULT_AHEAD, CapacityPlan, hours_ahead, plan_capacity
from loadsel.forecast.long_range.outlook import Outlook
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecast, Forecasts
from loadsel.recent import Recent
from loadsel.settings import Settings
from loadsel.tables import feature_table, forecast_table
from loadsel.times import format_time


class Step(NamedTuple):
    """The end of one step of a replay: lighter than a snapshot, as there are many."""

    time: int
    names: list[str]  # of servers and pools, by slot
    pool_of: Ints
    forecasts: Forecasts
    plans: list[PoolPlan]
    limited: list[Limited]
    peak_load: Floats  # the step's highest reading, for each server that has a forecast


@dataclass(frozen=True, repr=False)
class Snapshot:
    """The advice at one time, with the forecasts and the model behind it."""

    time: int
    settings: Settings
    names: list[str]  # of servers and pools, by slot
    pool_of: Ints  # by slot
    servers: Ints  # the slots of the servers that have not departed
    load: Floats  # their latest readings; NaN for those that are silent
    states: Ints  # theirs, as positions in `STATES`
    last_heard: Ints  # by slot, when load last arrived; `NEVER` if it has not
    server_forecast: Forecast
    pool_forecast: Forecast
    recent: Recent  # up to the forecasts' origin
    plans: list[PoolPlan]
    controls: Controls
    decisions: tuple[Action, ...]  # the latest that were issued, oldest first
    model: Model
    outlook: Outlook

    def capacity_plan(self, ahead: str | timedelta = DEFAULT_AHEAD) -> CapacityPlan:
        """The coming hours of every pool, with its events and floors."""
        return plan_capacity(self.time, hours_ahead(ahead), self.outlook, self.plan_of, self.controls.floors)

    def to_dict(self) -> dict[str, Any]:
        """The body of `GET /v1/actions`."""
        return {"time": format_time(self.time), "pools": {plan.pool: plan.to_dict() for plan in self.plans}}

    @property
    def forecasts(self) -> pa.Table:
        return forecast_table("forecasts", [self.server_forecast], self.names, self.pool_of, self.settings)

    @property
    def pool_forecasts(self) -> pa.Table:
        return forecast_table("pool_forecasts", [self.pool_forecast], self.names, self.pool_of, self.settings)

    @property
    def features(self) -> pa.Table:
        return feature_table(self.model)

    @cached_property
    def plan_of(self) -> dict[str, PoolPlan]:
        return {plan.pool: plan for plan in self.plans}

    def pool_name(self, slot: int) -> str:
        return self.names[int(self.pool_of[slot])]
