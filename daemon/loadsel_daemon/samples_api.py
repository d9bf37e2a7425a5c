"""`POST /v1/samples`."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web

from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.rows import TIMESTAMP, batch_from_rows
from loadsel.times import SECOND
from loadsel_adapters.mapping.proxy_rows import with_proxies_as_signals
from loadsel_adapters.pushed_rows import read_pushed_rows
from loadsel_daemon.gathering import GATHERING, SMALL
from loadsel_daemon.handling import SERVICE, read_body
from loadsel_daemon.service import Service

routes = web.RouteTableDef()


@routes.post("/v1/samples")
async def _push_samples(request: web.Request) -> web.Response:
    service, body = request.app[SERVICE], await read_body(request)
    if row := _lone_row(body):
        row = {TIMESTAMP: service.clock() / SECOND} | row
        shape = (*row, *map(type, row.values()))
        await request.app[GATHERING].store(shape, row, partial(_store_rows, service))
    else:
        await _store(service, body, request.content_type)
    return web.Response(status=204)


def _lone_row(body: bytes) -> dict[str, Any] | None:
    if len(body) <= SMALL:
        with suppress(ValueError, RecursionError):
            match json.loads(body.decode()):
                case dict(row) | [dict(row)] if row.get(TIMESTAMP, 0) is not None:
                    return row
    return None


async def _store_rows(service: Service, rows: list[dict[str, Any]]) -> None:
    await _store(service, json.dumps(rows).encode(), "", all_or_none=len(rows) > 1)


async def _store(service: Service, body: bytes, content_type: str, all_or_none: bool = False) -> None:
    now = service.clock()

    def read() -> Batch:
        rows = read_pushed_rows(body, content_type)
        if not rows.num_rows:
            return empty_batch()
        batch = batch_from_rows(rows, service.config, now)
        return with_proxies_as_signals(batch, service.config, list(service.engine.buffer.roster.pools))

    await service.receive(read, all_or_none)
