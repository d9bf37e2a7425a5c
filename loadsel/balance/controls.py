"""The operator's say: pauses, pins and timed floors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from loadsel.arrays import State
from loadsel.settings import Settings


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

    def floors_at(self, now: int, settings: Settings) -> dict[str, int]:
        """The highest of each pool. A floor applies one boot early, so that its servers are ready in time."""
        highest: dict[str, int] = {}
        for name, servers, start, end in self.floors:
            pool = settings.pool(name)
            if start - pool.boot <= now < end and pool.kind != "persistent":
                highest[name] = max(servers, highest.get(name, 0))
        return highest

    def state(self) -> State:
        floors = [list(floor) for floor in self.floors]
        return {"paused": sorted(self.paused, key=str), "pins": sorted(self.pins), "floors": floors}

    @classmethod
    def restored(cls, state: State) -> Self:
        floors = tuple(Floor(*floor) for floor in state["floors"])
        return cls(frozenset(state["paused"]), frozenset(state["pins"]), floors)
