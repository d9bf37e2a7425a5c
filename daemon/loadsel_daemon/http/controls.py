"""The operator's controls. A change is planned with, and stored, before its answer."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeVar

from aiohttp import web
from pydantic import AwareDatetime, Field
from pydantic_core import from_json

from loadsel.balance.plan import Controls, Floor
from loadsel.errors import InputError
from loadsel.settings import DEFAULT_POOL, Name, Section
from loadsel.times import SECOND
from loadsel_daemon.http.access import LOGIN_PARAMETERS
from loadsel_daemon.http.requests import SERVICE, read_body
from loadsel_daemon.service import Service

MAX_FLOORS = 1000

Fields = TypeVar("Fields", bound=Section)
routes = web.RouteTableDef()


class Pause(Section):
    pool: Name | None = None  # all pools, if not given


class Pin(Section):
    server: Name


class OfPool(Section):
    pool: Name


class TimedFloor(OfPool):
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
    pool = (await _fields(request, OfPool)).pool
    return await _change(
        request, lambda old: replace(old, floors=tuple(f for f in old.floors if f.pool != pool))
    )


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
