"""Typed settings, checked once. A field's description is its help text."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import islice, pairwise
from typing import Annotated, Any, Literal, Self, get_origin
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    field_validator,
    model_validator,
)

from loadsel.errors import InputError
from loadsel.recurrence import repeats
from loadsel.selection.methods import SELECTORS
from loadsel.times import DAY, HOUR, MINUTE, SECOND, YEAR, format_duration, parse_duration, step_of


def _check_servers(amount: object) -> str:
    if not re.fullmatch(r"\d+|\d+(\.\d+)?%", text := str(amount).replace(" ", "")):
        raise ValueError(f"{amount!r} is neither a whole number of servers nor a share; give 1 or 10%, say")
    return text


def _check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; give a name such as Europe/Berlin") from None
    return name


def servers_of(amount: str, size: int) -> int:
    """A `Servers` setting as a number, for a pool of this size."""
    return math.ceil(size * float(amount[:-1]) / 100) if amount.endswith("%") else int(amount)


Servers = Annotated[str, BeforeValidator(_check_servers)]
Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Name = Annotated[str, Field(min_length=1)]
TimeZone = Annotated[str, AfterValidator(_check_timezone)]

DEFAULT_POOL = "default"
DEFAULT_HORIZONS = (15 * MINUTE, HOUR)


class Section(BaseModel):
    """A group of settings. Unknown names are errors, so that a typing slip cannot pass."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _list_lone_values(cls, values: Any) -> Any:
        """`horizon = "1h"` means a list of one."""
        if not isinstance(values, dict):
            return values
        lone = (name for name, value in values.items() if isinstance(value, str | timedelta))
        return values | {name: [values[name]] for name in lone if cls.is_list(name)}

    @classmethod
    def is_list(cls, name: str) -> bool:
        return name in cls.model_fields and get_origin(cls.model_fields[name].annotation) is tuple

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Build the settings, or raise an `InputError` that names the first bad field."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(part for part in fault["loc"] if isinstance(part, str))
            if fault["type"] == "extra_forbidden":
                problem = "there is no such setting; check its spelling, or remove it"
            elif fault["type"] == "missing":
                problem = "this is needed; add it"
            elif fault["type"] == "value_error":
                problem = str(fault["ctx"]["error"])
            else:
                problem = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r}"
            raise InputError(f"{field}: {problem}" if field else problem) from None


class PoolSettings(Section):
    """What may differ from pool to pool."""

    load: Name = Field("players", description="The metric to forecast and balance.")
    queue: Name | None = Field(None, description="A metric of players waiting to get in. It adds to load.")
    kind: Literal["elastic", "session", "persistent"] = Field(
        "elastic", description="Lobbies or channels; short matches; or named worlds."
    )
    totals: bool = Field(
        False, description="Each series is a sum over many servers, and gets no advice of its own."
    )
    timezone: TimeZone = Field("UTC", description="The time zone whose clock the players live by.")
    capacity: float | None = Field(None, gt=0, description="The load that one server can carry.")
    boot: Duration = Field(5 * MINUTE, description="How long a new server takes to be ready.")
    price: float | None = Field(None, gt=0, description="What one server costs for an hour, in any currency.")
    shortage: float = Field(0.001, gt=0, lt=1, description="The share of demand that may go unserved.")
    limit: tuple[str, ...] = Field(
        (), description="Warn before a metric reaches a value, as in tick_ms=50 or tps<18."
    )
    min_servers: int = Field(1, ge=0, description="The smallest size to advise.")
    max_servers: int | None = Field(None, gt=0, description="The largest size to advise.")
    spare: Servers = Field(
        "0", description="Servers to run beyond the need: a number, or a share such as 10%."
    )
    min_ready: int = Field(2, ge=0, description="The fewest free servers that a session pool keeps.")
    shrink_after: Duration = Field(10 * MINUTE, description="How long a smaller size must have been enough.")
    max_shrink: Servers = Field("100%", description="The most that the size may fall within shrink_after.")
    max_hold: Duration = Field(2 * HOUR, description="How long a drop in load is taken for an outage.")
    session: Duration = Field(HOUR, description="How long a player stays, on average.")
    admission: bool | None = Field(
        None, description="Advise where to send logins. [default: in elastic pools]"
    )
    ramp: Duration = Field(10 * MINUTE, description="How long a fresh server's share of logins is held back.")
    drains: bool = Field(False, description="Name the servers to drain when the pool should shrink.")
    moves: bool = Field(False, description="Advise moving players between servers.")
    move_budget: float = Field(
        0.1, gt=0, le=1, description="The share of a pool's players that may move in one cooldown."
    )
    cooldown: Duration = Field(5 * MINUTE, description="How long an action stands, and its servers rest.")

    @field_validator("limit")
    @classmethod
    def _check_limit(cls, limits: tuple[str, ...]) -> tuple[str, ...]:
        if len(dict(map(_parse_limit, limits))) < len(limits):
            raise ValueError("a metric has two limits; keep one")
        if facts := {"capacity", "state"} & dict(map(_parse_limit, limits)).keys():
            raise ValueError(
                f"{min(facts)} describes a server, and takes no limit; name a metric such as tick_ms"
            )
        return limits

    @field_validator("max_shrink")
    @classmethod
    def _check_shrinks(cls, amount: str) -> str:
        if not servers_of(amount, 1):
            raise ValueError("give more than 0; to keep a size, use min_servers")
        return amount

    @field_validator("session", "cooldown")
    @classmethod
    def _check_lasts(cls, duration: int) -> int:
        if duration < SECOND:
            raise ValueError("give at least 1s")
        return duration

    @cached_property
    def limits(self) -> dict[str, float]:
        return dict(map(_parse_limit, self.limit))

    @cached_property
    def lower_limits(self) -> set[str]:
        """The metrics that must stay above their limit."""
        return {_parse_limit(text)[0] for text in self.limit if "<" in text}

    # What each kind of pool allows is settled here, and nowhere else.

    @property
    def is_sized(self) -> bool:
        """Whether its number of servers may change."""
        return self.kind != "persistent"

    @property
    def counts_sessions(self) -> bool:
        """Whether its demand is a number of allocated servers, each of which carries one match."""
        return self.kind == "session"

    @property
    def series_are_matches(self) -> bool:
        """Whether each series with any load counts as one allocated server."""
        return self.counts_sessions and not self.totals

    @property
    def advises_servers(self) -> bool:
        """Whether its series are servers that get advice of their own."""
        return not self.counts_sessions and not self.totals

    @property
    def hides_demand_when_full(self) -> bool:
        return self.advises_servers and self.is_sized and not self.queue

    @property
    def steers_logins(self) -> bool:
        return self.kind == "elastic" if self.admission is None else self.admission

    @property
    def packs(self) -> bool:
        """Whether logins go to the fullest servers, so that the others can stop."""
        return self.drains and self.is_sized and self.advises_servers and self.steers_logins


def _parse_limit(text: str) -> tuple[str, float]:
    with suppress(ValueError):
        if (parts := re.fullmatch(r"\s*([^<>]*[^<>\s])\s*[=<>](.*)", text)) and 0 < float(
            parts[2]
        ) < math.inf:
            return parts[1], float(parts[2])
    raise ValueError(
        f"{text!r} is not a limit; give a metric and a value above 0, as in tick_ms=50 or tps<18"
    )


class Event(Section):
    """Something planned that changes load. Events of one kind are expected to act alike."""

    kind: Name  # such as patch, maintenance or launch
    start: datetime  # in the time zone below, unless it has an offset
    lasts: Duration = HOUR
    pool: Name | None = None  # all pools, if not given
    factor: float | None = Field(None, ge=0, le=1000)  # on ordinary load
    peak: float | None = Field(None, gt=0, le=1e15)  # of a pool's load
    repeat: str | None = None
    skip: tuple[datetime, ...] = ()  # the starts or the dates of repeats that do not happen
    timezone: TimeZone | None = None  # each pool's own, if not given

    @model_validator(mode="after")
    def _check_event(self) -> Self:
        if not all(1970 < time.year < 3000 for time in (self.start, *self.skip)):
            raise ValueError("start: give a date and time, as in 2026-03-03T18:00:00")
        if self.lasts > YEAR:
            raise ValueError("lasts: give a year at most")
        if self.factor is not None and self.peak is not None:
            raise ValueError("factor: give either this or peak")
        return self

    @model_validator(mode="after")
    def _check_repeat(self) -> Self:
        if self.repeat is None:
            return self
        try:
            starts = list(
                islice(repeats(self.repeat, self.start.replace(tzinfo=self.start.tzinfo or UTC)), 8)
            )
        except (ValueError, TypeError, IndexError, OverflowError):
            starts = []
        if not starts:
            raise ValueError(
                f"repeat: {self.repeat!r:.80} names no day; give daily, weekly, monthly, yearly, "
                "or an iCalendar rule such as FREQ=MONTHLY;BYDAY=1TU"
            )
        # Repeats that overlap would keep the pool from ever shrinking.
        gap = min((parse_duration(later - earlier) for earlier, later in pairwise(starts)), default=YEAR)
        if self.lasts > gap:
            raise ValueError(f"lasts: give the length of one repeat, which is {format_duration(gap)} at most")
        return self


class Settings(PoolSettings):
    """The engine's settings. Its pool settings hold for every pool, unless `pools` overrides them."""

    step: Duration = Field(5 * MINUTE, description="The spacing of the time grid.")
    horizon: tuple[Duration, ...] = Field((), description="How far ahead to forecast. [default: 15m and 1h]")
    pool_by: tuple[Name, ...] = Field((), description="A label whose value names the server's pool.")
    counter: tuple[Name, ...] = Field((), description="A metric that only counts up, to be used as a rate.")
    selector: str = Field("td-svm-rfe", description="How to choose the signals that predict load.")
    refit_every: Duration = Field(DAY, description="How often to choose signals and refit the model.")
    retention: Duration = Field(28 * DAY, description="How much history of load to keep.")
    memory_mb: int = Field(1024, gt=0, description="The memory for history, in MiB.")
    seed: int = Field(0, ge=0, description="The seed of every random choice.")
    pools: dict[str, PoolSettings] = {}
    capacities: dict[str, Annotated[float, Field(gt=0)]] = {}  # by server
    events: tuple[Event, ...] = ()

    def changed(self, **values: Any) -> "Settings":
        """A checked copy with these values, of the engine's settings alone: a subclass may hold secrets."""
        return Settings.checked(self.given() | values)

    def given(self) -> dict[str, Any]:
        """The engine's settings that were not left at their defaults, as JSON values."""
        return self.model_dump(mode="json", include=set(Settings.model_fields), exclude_unset=True)

    @field_validator("selector")
    @classmethod
    def _check_selector(cls, name: str) -> str:
        if name not in SELECTORS:
            raise ValueError(f"give one of {', '.join(SELECTORS)}, not {name!r}")
        return name

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.step % SECOND or not SECOND <= self.step <= DAY:
            raise ValueError("step: give a whole number of seconds from 1s to 1d")
        step = format_duration(self.step)
        for horizon in self.horizon:
            if horizon % self.step or not horizon:
                nearest = format_duration(max(1, round(horizon / self.step)) * self.step)
                raise ValueError(
                    f"horizon: {format_duration(horizon)} is not a multiple of the {step} step; try {nearest}"
                )
        if self.retention < 4 * max(self.horizon_steps) * self.step:
            raise ValueError("retention: give at least four times the longest horizon")
        if self.refit_every < self.step:
            raise ValueError(f"refit_every: give at least one step, {step}")
        return self

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        for name, pool in zip(["", *(f"pools.{name}." for name in self.pools)], self.every_pool, strict=True):
            if pool.max_servers is not None and pool.max_servers < pool.min_servers:
                raise ValueError(f"{name}max_servers: give at least min_servers, {pool.min_servers}")
            if counts := pool.lower_limits & {pool.load, pool.queue, *self.counter}:
                raise ValueError(
                    f"{name}limit: load, a queue or a counter takes no lower limit, so {min(counts)} cannot"
                )
        return self

    @cached_property
    def horizon_steps(self) -> tuple[int, ...]:
        """The horizons in steps, shortest first."""
        return tuple(sorted({step_of(horizon, self.step) for horizon in self.horizon or DEFAULT_HORIZONS}))

    @cached_property
    def every_pool(self) -> tuple[PoolSettings, ...]:
        """The settings of unnamed pools, then those of each named one."""
        return (self, *self._named_pools.values())

    def pool(self, name: str) -> PoolSettings:
        return self._named_pools.get(name, self)

    @cached_property
    def _named_pools(self) -> dict[str, PoolSettings]:
        shared = {field: getattr(self, field) for field in PoolSettings.model_fields}
        return {
            name: PoolSettings.model_construct(**shared | {f: getattr(own, f) for f in own.model_fields_set})
            for name, own in self.pools.items()
        }
