"""The servers that each pool will need in each of the coming hours, and what they will cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from loadsel.arrays import Floats, Ints, Mask, run_starts
from loadsel.balance.plan import Floor, PoolPlan
from loadsel.balance.sizing import USABLE
from loadsel.calendar import Occurrence
from loadsel.clock import Clock
from loadsel.errors import InputError
from loadsel.forecast.long_range.features import FURTHEST
from loadsel.forecast.long_range.outlook import Outlook
from loadsel.settings import PoolSettings, servers_of
from loadsel.tables import REAL, TEXT, WHOLE
from loadsel.telemetry.rows import UTC_TIME
from loadsel.times import DAY, HOUR, format_duration, format_time, parse_duration, step_of

DEFAULT_AHEAD = "7d"
SCHEMA = pa.schema(
    {"pool": TEXT, "timestamp": UTC_TIME, "lower": REAL, "median": REAL, "upper": REAL, "servers": WHOLE}
)


class Day(NamedTuple):
    """A day by the pool's own clock. A figure that cannot be known is None."""

    date: date
    hours: int  # that the plan covers
    peak_at: int  # the end of the hour with the highest median
    median: float | None  # of that hour
    upper: float | None  # the highest of the day, like `servers`
    servers: int | None
    server_hours: int | None
    cost: float | None

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"date": self.date.isoformat(), "peak_at": format_time(self.peak_at)}


@dataclass(frozen=True)
class PoolHours:
    """One pool's plan. Arrays are by hour, and NaN where nothing is known."""

    pool: str
    settings: PoolSettings
    capacity: float | None
    times: Ints  # the end of each hour
    lower: Floats
    median: Floats
    upper: Floats
    servers: Floats
    short: Mask  # `max_servers` is too few
    events: list[Occurrence]
    floors: list[Floor]

    @property
    def server_hours(self) -> int | None:
        return _server_hours(self.servers)

    @property
    def cost(self) -> float | None:
        return self._cost(self.servers)

    @cached_property
    def days(self) -> list[Day]:
        days = Clock(HOUR, self.settings.timezone).local(self.times - HOUR) // DAY
        starts = run_starts(days).tolist()
        return [
            self._day(int(days[first]), slice(first, end))
            for first, end in zip(starts, [*starts[1:], None], strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        columns = {name: map(_known, getattr(self, name).tolist()) for name in ("lower", "median", "upper")}
        hours = zip(self.times.tolist(), *columns.values(), map(_whole, self.servers.tolist()), strict=True)
        return {
            "timezone": self.settings.timezone,
            "capacity": self.capacity,
            "server_hours": self.server_hours,
            "cost": self.cost,
            "hours_at_max": int(self.short.sum()),
            "events": [occurrence.to_dict() for occurrence in self.events],
            "floors": [floor.to_dict() for floor in self.floors],
            "days": [day.to_dict() for day in self.days],
            "hours": [
                dict(zip(SCHEMA.names[1:], (format_time(time), *rest), strict=True)) for time, *rest in hours
            ],
        }

    def _day(self, number: int, hours: slice) -> Day:
        median, servers = self.median[hours], self.servers[hours]
        busiest = np.nan_to_num(median, nan=-1).argmax()
        return Day(
            date=date(1970, 1, 1) + timedelta(number),
            hours=len(median),
            peak_at=int(self.times[hours][busiest]),
            median=_known(median[busiest]),
            upper=_known(np.fmax.reduce(self.upper[hours])),
            servers=_whole(np.fmax.reduce(servers)),
            server_hours=_server_hours(servers),
            cost=self._cost(servers),
        )

    def _cost(self, servers: Floats) -> float | None:
        hours, price = _server_hours(servers), self.settings.price
        return None if hours is None or price is None else round(hours * price, 6)


@dataclass(frozen=True, repr=False)
class CapacityPlan:
    time: int
    hours: int
    pools: list[PoolHours]
    outlook: Outlook

    @property
    def table(self) -> pa.Table:
        """The content of `plan.parquet`."""
        tables = [SCHEMA.empty_table()]
        for each in self.pools:
            figures = (each.lower, each.median, each.upper, each.servers)
            columns = [
                [each.pool] * self.hours,
                each.times,
                *(pa.array(f, mask=np.isnan(f)) for f in figures),
            ]
            tables.append(pa.table(columns, names=SCHEMA.names).cast(SCHEMA))
        return pa.concat_tables(tables).combine_chunks()

    def to_dict(self) -> dict[str, Any]:
        """The body of `GET /v1/plan`."""
        coverage = {pool: shares._asdict() for pool, shares in self.outlook.coverage.items()}
        return {
            "time": format_time(self.time),
            "ahead": format_duration(self.hours * HOUR),
            "pools": {
                each.pool: {"coverage": coverage.get(each.pool)} | each.to_dict() for each in self.pools
            },
        }


def hours_ahead(ahead: str | timedelta) -> int:
    try:
        duration = parse_duration(ahead)
    except (ValueError, OverflowError) as error:
        raise InputError(f"ahead: {error}") from None
    if not 0 < duration <= FURTHEST * HOUR:
        raise InputError(f"ahead: give from 1h to {format_duration(FURTHEST * HOUR)}")
    return step_of(duration, HOUR)


def plan_capacity(
    now: int, hours: int, outlook: Outlook, advice: dict[str, PoolPlan], floors: Iterable[Floor]
) -> CapacityPlan:
    """It begins with the hour that is under way. A pool that is not advised on needs an event or a floor."""
    calendar, times, pools = outlook.forecaster.calendar, (now // HOUR + 1 + np.arange(hours)) * HOUR, []
    floors_of = defaultdict(list)
    for floor in sorted(floors, key=lambda floor: floor.start):
        if floor.end > now and floor.start < times[-1]:
            floors_of[floor.pool].append(floor)
    for name in sorted({*advice, *calendar.pools, *floors_of}):
        events = calendar.timetable(name, now).between(now, int(times[-1]))
        if name in advice or name in floors_of or any(each.event.pool for each in events):
            advised = advice.get(name, PoolPlan(name, blind=False, paused=False))
            pools.append(_plan_pool(now, times, outlook, advised, events, floors_of[name]))
    return CapacityPlan(now, hours, pools, outlook)


def _plan_pool(
    now: int, times: Ints, outlook: Outlook, advised: PoolPlan, events: list[Occurrence], floors: list[Floor]
) -> PoolHours:
    """As in the advice, an event holds the size, a floor raises it, and the pool's limits come last."""
    settings = outlook.forecaster.settings.pool(advised.pool)
    lower, median, upper, peak = outlook.of(advised.pool, times // HOUR)
    capacity = advised.capacity or (1 if settings.counts_sessions else settings.capacity)
    needed = _servers_for(peak, settings, capacity)

    def during(start: int, end: int) -> Mask:
        return (times > start) & (times - HOUR < end)

    unheld = needed.copy()
    # A floor has an end of its own, so the event does not keep its servers.
    present = advised.size.servers if advised.size and advised.size.reason.rule != "floor" else 0
    for start, end, event in events:
        hours = during(start, end)
        before = present if start <= now else np.nansum(unheld[during(start - 1, start)])
        stated = _servers_for(np.array([event.peak or np.nan]), settings, capacity)
        held = np.maximum(np.fmax.accumulate(np.fmax(unheld[hours], stated)), before)
        needed[hours] = np.fmax(needed[hours], held)
    for _, least, start, end in floors if settings.is_sized else ():
        needed[during(start, end)] = np.fmax(needed[during(start, end)], least)
    servers = np.clip(needed, settings.min_servers, settings.max_servers or np.inf)
    return PoolHours(
        advised.pool,
        settings,
        capacity,
        times,
        lower,
        median,
        upper,
        servers,
        needed > servers,
        events,
        floors,
    )


def _servers_for(load: Floats, settings: PoolSettings, capacity: float | None) -> Floats:
    if not capacity or not settings.is_sized:
        return np.full(len(load), np.nan)
    usable = capacity * (USABLE if settings.hides_demand_when_full else 1)
    counts, count_of = np.unique(np.ceil(load / usable - 1e-9), return_inverse=True)
    ready = settings.min_ready if settings.counts_sessions else 0
    extra = [max(servers_of(settings.spare, int(count)), ready) for count in np.nan_to_num(counts).tolist()]
    return np.asarray((counts + extra)[count_of])


def _server_hours(servers: Floats) -> int | None:
    return None if np.isnan(servers).all() else int(np.nansum(servers))


def _known(value: float) -> float | None:
    return float(value) if value == value else None


def _whole(value: float) -> int | None:
    return int(value) if value == value else None
