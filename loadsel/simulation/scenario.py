"""What a simulation assumes beyond the engine's settings, and what it finds."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from loadsel.settings import Duration, Section, Servers
from loadsel.times import format_duration
from loadsel.wording import counted

OURS, AS_RECORDED = "loadsel", "No action"


class Scenario(Section):
    """How far advice is followed, and the operator's own way of sizing a pool."""

    followed: float = Field(0.8, ge=0, le=1)
    buffer: Servers = "20%"
    buffer_delay: Duration = 0
    buffer_routing: Literal["packed", "spread"] = "packed"

    @property
    def policy(self) -> str:
        """The name of the operator's policy."""
        size = self.buffer if self.buffer.endswith("%") else counted(int(self.buffer), "server")
        delay = f", {format_duration(self.buffer_delay)} delay" if self.buffer_delay else ""
        return f"Buffer of {size}, {self.buffer_routing}{delay}"


@dataclass(frozen=True)
class Scaling:
    """How one policy ran the pools whose size can change."""

    policy: str
    shortage: float  # the share of demand that found no seat
    failed_allocations: float  # that demand, in sessions of average length
    idle_server_hours: float  # paid for, beyond what demand would fill
    reversals: int  # times that a pool turned from growing to shrinking, or back
    server_hours: float  # booting and draining servers included
    cost: float | None  # None unless every pool has a price
    players_moved: float


@dataclass(frozen=True)
class Balancing:
    """How one policy spread the players of the persistent pools."""

    policy: str
    overload_player_minutes: float  # players above a server's limit, times the minutes they were
    players_moved: float


@dataclass(frozen=True)
class Simulation:
    """In each list, loadsel comes first. A list is empty if no pool is of its kind."""

    followed: float  # the share of advice that is carried out
    described: str  # which of the policies is the operator's own
    scaling: list[Scaling]
    balancing: list[Balancing]
