"""What one cycle concluded. It never changes, so any thread may read it."""

from dataclasses import dataclass
from functools import cached_property

from loadsel.arrays import Floats, Ints
from loadsel.balance.controls import Controls
from loadsel.balance.outlook import Outlook
from loadsel.balance.plan import Action, PoolPlan
from loadsel.forecast.model import Model
from loadsel.telemetry.recent import Recent


@dataclass(frozen=True)
class Snapshot:
    time: int
    names: list[str]  # of servers and pools, by slot
    pool_of: Ints  # by slot
    servers: Ints  # the slots of the servers that have not departed
    load: Floats  # their latest readings
    outlook: Outlook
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
