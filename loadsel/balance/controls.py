"""The operator's say: pauses, pins and timed floors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from loadsel.arrays import State


class Floor(NamedTuple):
    pool: str
    servers: int
    start: int
    end: int


@dataclass(frozen=True)
class Controls:
    paused: frozenset[str | None] = frozenset()  # pools; None stands for all of them
    pins: frozenset[str] = frozenset()  # servers
    floors: tuple[Floor, ...] = ()

    def pauses(self, pool: str) -> bool:
        return pool in self.paused or None in self.paused

    def floor(self, pool: str, now: int, boot: int) -> int:
        """A floor applies one boot early, so that its servers are ready when it starts."""
        in_force = (f.servers for f in self.floors if f.pool == pool and f.start - boot <= now < f.end)
        return max(in_force, default=0)

    def state(self) -> State:
        floors = [list(floor) for floor in self.floors]
        return {"paused": sorted(self.paused, key=str), "pins": sorted(self.pins), "floors": floors}

    @classmethod
    def restored(cls, state: State) -> Self:
        floors = tuple(Floor(*floor) for floor in state["floors"])
        return cls(frozenset(state["paused"]), frozenset(state["pins"]), floors)
