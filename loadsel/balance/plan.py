"""Plans, and the operator's controls on them, as plain data."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.balance.reasons import Reason
from loadsel.settings import Event, Settings
from loadsel.times import SECOND, format_time

ActionKind = Literal["scale", "drain", "move"]
NoteCode = Literal[
    "blind", "silent", "load_drop", "paused", "held_back", "learning", "at_max",
    "no_capacity", "unknown_capacity", "no_metric", "no_room", "fits_nowhere",
]  # fmt: skip


class Action(NamedTuple):
    """One thing to do. It keeps its id while it is in force, so that it can be done exactly once."""

    id: str
    pool: str
    kind: ActionKind
    server: str | None  # to drain, or to move players from
    destination: str | None
    amount: int  # the size to scale to, or the players to move or drain
    issued: int
    deadline: int  # when to have begun
    expires: int  # when to drop it, unless a later plan renews it
    reason: str
    rule: str | None = None  # none in a log that was stored without rules
    figures: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = self._asdict()
        return fields | {name: format_time(fields[name]) for name in ("issued", "deadline", "expires")}


class Size(NamedTuple):
    servers: int
    reason: Reason

    @classmethod
    def of(cls, servers: int, rule: str, **figures: float) -> Self:
        return cls(servers, Reason(rule, figures | {"servers": servers}))

    def to_dict(self) -> dict[str, Any]:
        return {"desired": self.servers} | self.reason.to_dict()


class Breach(NamedTuple):
    """A warning that a server's metric will reach its limit."""

    server: str
    metric: str
    limit: float
    within: int  # a duration; 0 if it already has
    zone: str | None  # the most crowded one

    def to_dict(self) -> dict[str, Any]:
        values = self._replace(within=self.within // SECOND)
        return dict(zip(("server", "metric", "limit", "seconds", "zone"), values, strict=True))


class Leaver(NamedTuple):
    """A server that is to stop once it is empty, with its latest reading."""

    server: str
    is_draining: bool  # by its own report; otherwise it has a drain action
    load: float
    time: int

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"time": format_time(self.time)}


class Note(NamedTuple):
    """Why a plan does less than one might expect."""

    code: NoteCode
    text: str
    server: str | None = None


@dataclass(frozen=True)
class PoolPlan:
    """All the advice for one pool at one time."""

    pool: str
    blind: bool
    paused: bool
    size: Size | None = None  # None for a pool that is not sized
    current: int | None = None  # booting servers included, draining ones not; None if unknown
    draining: int = 0
    load: float | None = None  # the latest total that is reported; for a session pool, its allocated servers
    demand: float | None = None  # the estimate, which is higher in silence and in an outage
    capacity: float | None = None  # of a typical server
    servers: list[str] = field(default_factory=list)  # those that get advice of their own
    limits: Floats = field(default_factory=lambda: np.empty(0))  # the load that each can carry, or NaN
    admission: Floats | None = None  # each one's share of new logins
    packed: bool = False  # whether those shares fill the fullest servers first
    actions: list[Action] = field(default_factory=list)
    leaving: list[Leaver] = field(default_factory=list)  # none that is silent
    warnings: list[Breach] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            "desired": self.desired,
            "why": self.size and self.size.reason.to_dict(),
            "current": self.current,
            "blind": self.blind,
            "paused": self.paused,
            "admission": self.weights,
            "packed": self.packed,
            "actions": [action.to_dict() for action in self.actions],
            "leaving": [leaver.to_dict() for leaver in self.leaving],
            "warnings": [warning.to_dict() for warning in self.warnings],
            "notes": [note._asdict() for note in self.notes],
        }

    @property
    def desired(self) -> int | None:
        return self.size.servers if self.size else None

    @property
    def weights(self) -> dict[str, float]:
        """The shares of new logins, by server."""
        return {} if self.admission is None else dict(zip(self.servers, self.admission.tolist(), strict=True))

    @property
    def is_lower_bound(self) -> bool:
        """Whether the size is only a minimum, so that a scaler which runs more servers should keep them."""
        return any(note.code in ("blind", "learning", "no_capacity") for note in self.notes)

    @property
    def has_drop(self) -> bool:
        return any(note.code == "load_drop" for note in self.notes)

    @property
    def moves(self) -> list[Action]:
        return [action for action in self.actions if action.kind == "move"]

    @property
    def drains(self) -> list[Action]:
        return [action for action in self.actions if action.kind == "drain"]


class Floor(NamedTuple):
    pool: str
    servers: int
    start: int
    end: int

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"start": format_time(self.start), "end": format_time(self.end)}


@dataclass(frozen=True)
class Controls:
    paused: frozenset[str | None] = frozenset()  # pools; None stands for all of them
    pins: frozenset[str] = frozenset()  # servers
    floors: tuple[Floor, ...] = ()
    events: tuple[Event, ...] = ()  # besides those of the settings

    def pauses(self, pool: str) -> bool:
        return pool in self.paused or None in self.paused

    def floors_at(self, now: int, settings: Settings) -> dict[str, int]:
        """The highest of each pool. A floor applies one boot early, so that its servers are ready in time."""
        highest: dict[str, int] = {}
        for name, servers, start, end in self.floors:
            pool = settings.pool(name)
            if start - pool.boot <= now < end and pool.is_sized:
                highest[name] = max(servers, highest.get(name, 0))
        return highest

    def to_dict(self) -> dict[str, Any]:
        return {
            "all_paused": None in self.paused,
            "paused": sorted(filter(None, self.paused)),
            "pins": sorted(self.pins),
            "floors": [floor.to_dict() for floor in self.floors],
            "events": [event.model_dump(mode="json", exclude_unset=True) for event in self.events],
        }

    def state(self) -> State:
        floors = [list(floor) for floor in self.floors]
        kept = {"pins": sorted(self.pins), "floors": floors, "events": self.to_dict()["events"]}
        return {"paused": sorted(self.paused, key=str), **kept}

    @classmethod
    def restored(cls, state: State) -> Self:
        floors = tuple(Floor(*floor) for floor in state["floors"])
        events = tuple(map(Event.checked, state.get("events", ())))
        return cls(frozenset(state["paused"]), frozenset(state["pins"]), floors, events)
