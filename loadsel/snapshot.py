"""What one cycle concluded. It never changes, so any thread may read it."""

from dataclasses import dataclass

from loadsel.arrays import Floats, Ints
from loadsel.balance.plan import PoolPlan
from loadsel.forecast.model import Model
from loadsel.forecast.track import Forecast


@dataclass(frozen=True)
class Outlook:
    """Everything forecast from one origin."""

    servers: Forecast
    pools: Forecast


@dataclass(frozen=True)
class Snapshot:
    time: int
    names: list[str]  # of servers and pools, by slot
    pool_of: Ints  # by slot
    servers: Ints  # the slots of the servers that have not departed
    load: Floats  # their latest readings
    outlook: Outlook
    plans: list[PoolPlan]
    model: Model
    accepted: int  # samples so far
    skipped: dict[str, int]  # samples so far, by reason

    def pool_name(self, slot: int) -> str:
        return self.names[int(self.pool_of[slot])]
