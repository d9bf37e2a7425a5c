"""The log of decisions: the latest actions, those of a span of time, or the sizes at a moment."""

import asyncio
import re

from aiohttp import web
from pydantic import AwareDatetime

from loadsel.errors import InputError
from loadsel.settings import Section
from loadsel.times import time_of
from loadsel_daemon.http.parameters import chosen_pool
from loadsel_daemon.http.requests import SERVICE

routes = web.RouteTableDef()


class Times(Section):
    at: AwareDatetime | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None


@routes.get("/v1/decisions")
async def _decisions(request: web.Request) -> web.Response:
    service, query = request.app[SERVICE], request.query
    # An offset's plus sign arrives as a space, unless the client escaped it.
    given = {
        name: re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", query[name])
        for name in Times.model_fields
        if name in query
    }
    if not given:
        issued = service.snapshot.decisions if service.snapshot else ()
        pool = chosen_pool(request, {action.pool for action in issued})
        return web.json_response([action.to_dict() for action in issued if pool in (None, action.pool)])
    times, log, pool = Times.checked(given), service.decisions, query.get("pool")
    if times.at and len(given) > 1:
        raise InputError("at: give it without since and until")
    if times.at:
        found = await asyncio.to_thread(log.sizes_at, pool, time_of(times.at))
    else:
        since = time_of(times.since) if times.since else 0
        until = time_of(times.until) if times.until else service.clock()
        found = await asyncio.to_thread(log.between, pool, since, until)
    chosen_pool(request, {decision["pool"] for decision in found})  # a pool that is gone still has a past
    return web.json_response(found)
