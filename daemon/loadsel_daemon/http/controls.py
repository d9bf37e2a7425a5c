"""The operator's controls. A change is stored, and advice is updated, before it is acknowledged."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from itertools import filterfalse
from operator import attrgetter
from typing import TypeVar

from aiohttp import web
from pydantic import AwareDatetime, Field
from pydantic_core import from_json

from loadsel.balance.plan import Controls, Floor
from loadsel.calendar import occurrences
from loadsel.errors import InputError
from loadsel.settings import DEFAULT_POOL, Event, Name, Section
from loadsel.times import SECOND, YEAR, time_of
from loadsel_daemon.errors import RefusalError
from loadsel_daemon.http.access import LOGIN_PARAMETERS
from loadsel_daemon.http.requests import SERVICE, read_body
from loadsel_daemon.service import Service

MAX_FLOORS = MAX_EVENTS = 1000

Fields = TypeVar("Fields", bound=Section)
routes = web.RouteTableDef()


class Pause(Section):
    pool: Name | None = None  # all pools, if not given


class Pin(Section):
    server: Name


class WhichFloors(Section):
    """All of the pool's, unless the other fields narrow that down."""

    pool: Name
    servers: int | None = None
    start: AwareDatetime | None = None
    end: AwareDatetime | None = None

    def match(self, floor: Floor) -> bool:
        """Times count to the second, as floors are listed."""
        times = ((self.start, floor.start), (self.end, floor.end))
        is_then = all(time_of(given) // SECOND == own // SECOND for given, own in times if given)
        return is_then and self.pool == floor.pool and self.servers in (None, floor.servers)


class WhichEvents(Event):
    """Those that have every field which is given."""

    start: datetime = datetime(2000, 1, 1)  # so that it may be left out

    def match(self, event: Event) -> bool:
        return all(getattr(self, name) == getattr(event, name) for name in self.model_fields_set)


class TimedFloor(Section):
    pool: Name
    servers: int = Field(gt=0, le=1_000_000)
    start: AwareDatetime | None = None
    end: AwareDatetime


@routes.get("/v1/controls")
async def _controls(request: web.Request) -> web.Response:
    return _in_force(request.app[SERVICE])


@routes.put("/v1/controls/pause")
async def _pause(request: web.Request) -> web.Response:
    pool = (await _fields(request, Pause)).pool
    if pool is not None:
        await _check_pool(request.app[SERVICE], pool)
    return await _change(request, lambda old: replace(old, paused=old.paused | {pool}))


@routes.delete("/v1/controls/pause")
async def _resume(request: web.Request) -> web.Response:
    pool = (await _fields(request, Pause)).pool

    def resume(old: Controls) -> Controls:
        if pool is not None and None in old.paused:
            raise InputError("pool: all pools are paused; leave it out to resume them all")
        return replace(old, paused=frozenset() if pool is None else old.paused - {pool})

    return await _change(request, resume)


@routes.put("/v1/controls/pins")
async def _pin(request: web.Request) -> web.Response:
    service, server = request.app[SERVICE], (await _fields(request, Pin)).server
    await service.on_advisor(lambda: _check_known("server", server, service.advisor.servers))
    return await _change(request, lambda old: replace(old, pins=old.pins | {server}))


@routes.delete("/v1/controls/pins")
async def _unpin(request: web.Request) -> web.Response:
    server = (await _fields(request, Pin)).server
    return await _change(request, lambda old: replace(old, pins=old.pins - {server}))


@routes.put("/v1/controls/floors")
async def _set_floor(request: web.Request) -> web.Response:
    service, given = request.app[SERVICE], await _fields(request, TimedFloor)
    await _check_pool(service, given.pool)
    now, settings = service.clock(), service.config.pool(given.pool)
    start = int(given.start.timestamp() * SECOND) if given.start else now
    floor = Floor(given.pool, given.servers, start, int(given.end.timestamp() * SECOND))
    if not settings.is_sized:
        raise InputError("pool: a persistent pool has no size, so it takes no floor")
    if floor.end <= max(start, now):
        raise InputError("end: give a time in the future, and after the start")
    if floor.servers > (settings.max_servers or floor.servers):
        raise InputError(
            f"servers: the pool's max_servers is {settings.max_servers}; raise that, or give fewer"
        )

    def add(old: Controls) -> Controls:
        kept = [f for f in old.floors if f.end > now and (f.pool, f.end) != (floor.pool, floor.end)]
        if len(kept) >= MAX_FLOORS:
            raise InputError(f"pool: there are {MAX_FLOORS} floors already; delete some")
        return replace(old, floors=(*kept, floor))

    return await _change(request, add)


@routes.delete("/v1/controls/floors")
async def _clear_floors(request: web.Request) -> web.Response:
    which = await _fields(request, WhichFloors)

    def remove(old: Controls) -> Controls:
        if which.model_fields_set != {"pool"} and not any(map(which.match, old.floors)):
            raise RefusalError(404, "bad_input", "pool: it has no such floor; GET /v1/controls lists them")
        return replace(old, floors=tuple(filterfalse(which.match, old.floors)))

    return await _change(request, remove)


@routes.get("/v1/controls/events")
async def _events(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    declared = Controls(events=service.config.events).to_dict()["events"]
    added = (service.snapshot.controls if service.snapshot else Controls()).to_dict()["events"]
    return web.json_response({"events": added, "in_settings": declared})


@routes.put("/v1/controls/events")
async def _add_events(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    if request.content_type == "text/calendar":
        from loadsel_adapters.files.calendars import read_calendar

        given = await asyncio.to_thread(read_calendar, await read_body(request))
    else:
        given = [await _fields(request, Event)]
    for pool in {event.pool for event in given if event.pool}:
        await _check_pool(service, pool)
    now, identity = service.clock(), attrgetter("kind", "pool", "start")
    replaced = set(map(identity, given))

    def matters(event: Event) -> bool:
        """Past events stay for as long as the hourly totals show what they did."""
        return any(occurrences(event, "UTC", now - YEAR, now + 100 * YEAR))

    def add(old: Controls) -> Controls:
        if given and not any(map(matters, given)):
            raise InputError("start: that is over a year ago, or a century ahead; check its year")
        others = (event for event in old.events if identity(event) not in replaced)
        kept = list(filter(matters, (*others, *dict.fromkeys(given))))
        if len(kept) > MAX_EVENTS:
            raise InputError(f"kind: the limit is {MAX_EVENTS:,} events; delete some, or let one repeat")
        return replace(old, events=tuple(kept))

    return await _change(request, add)


@routes.delete("/v1/controls/events")
async def _remove_events(request: web.Request) -> web.Response:
    which, declared = await _fields(request, WhichEvents), request.app[SERVICE].config.events

    def remove(old: Controls) -> Controls:
        if any(map(which.match, old.events)):
            return replace(old, events=tuple(filterfalse(which.match, old.events)))
        if any(map(which.match, declared)):
            raise InputError("kind: that event is in the settings; remove it there, and restart")
        raise RefusalError(404, "bad_input", f"kind: there is no such event; GET {request.path} lists them")

    return await _change(request, remove)


def _in_force(service: Service) -> web.Response:
    return web.json_response((service.snapshot.controls if service.snapshot else Controls()).to_dict())


async def _fields(request: web.Request, kind: type[Fields]) -> Fields:
    """The request's fields, from its query and from a JSON object in its body."""
    body = await read_body(request)
    try:
        fields = from_json(body or b"{}")
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise InputError('body: give a JSON object, as in {"pool": "eu"}')
    query = {name: value for name, value in request.query.items() if name not in LOGIN_PARAMETERS}
    return kind.checked(query | fields)


async def _check_pool(service: Service, pool: str) -> None:
    heard = await service.on_advisor(lambda: service.advisor.pools)
    _check_known("pool", pool, {*(heard or [DEFAULT_POOL]), *service.config.pools})


def _check_known(field: str, name: str, known: Collection[str]) -> None:
    """A misspelt name must not pass for a control that is in force."""
    if name not in known:
        some = ", ".join(sorted(known)[:5]) or "none yet"
        fix = "send its load, or name it in the settings" if field == "pool" else "send its load"
        raise InputError(f"{field}: there is no {name!r:.80}; {fix}. Known ones include {some}")


async def _change(request: web.Request, change: Callable[[Controls], Controls]) -> web.Response:
    service = request.app[SERVICE]

    def apply() -> None:
        service.advisor.controls = change(service.advisor.controls)

    await service.on_advisor(apply)
    await service.cycle()
    return _in_force(service)
