"""`POST /v1/samples`. When many servers each push their own row, the rows are read and stored together."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from aiohttp import web

from loadsel.errors import InputError
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.rows import TIMESTAMP, batch_from_rows
from loadsel.times import SECOND
from loadsel_adapters.mapping.proxy_rows import with_proxies_as_signals
from loadsel_adapters.pushed_rows import read_pushed_rows
from loadsel_daemon.handling import SERVICE, read_body
from loadsel_daemon.service import Service

LARGEST_LONE_ROW = 8192  # bytes
LINGER = 0.01  # seconds between writes, while rows are coming from several senders at once

Row = dict[str, Any]
routes = web.RouteTableDef()


class LoneRows:
    """A table costs milliseconds however few its rows. Rows of one shape mean the same together as apart."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[object, list[tuple[Row, asyncio.Future[None]]]] = {}
        self._writing: asyncio.Task[None] | None = None

    def store(self, row: Row) -> asyncio.Future[None]:
        stored: asyncio.Future[None] = asyncio.Future()
        self._waiting.setdefault((*row, *map(type, row.values())), []).append((row, stored))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_waiting())
        return stored

    async def _write_waiting(self) -> None:
        while self._waiting:
            groups, self._waiting = list(self._waiting.values()), {}
            await asyncio.gather(*map(self._write, groups))
            if max(map(len, groups)) > 1:
                await asyncio.sleep(LINGER)

    async def _write(self, group: list[tuple[Row, asyncio.Future[None]]]) -> None:
        fault = None
        try:
            await _store(self._service, json.dumps([row for row, _ in group]).encode(), "")
        except Exception as error:
            fault = error
        if isinstance(fault, InputError) and len(group) > 1:  # find whose it is; repeats count once
            await asyncio.gather(*(self._write([one]) for one in group))
            return
        for stored in (stored for _, stored in group if not stored.cancelled()):
            if fault:
                stored.set_exception(fault)
            else:
                stored.set_result(None)


LONE_ROWS = web.AppKey("lone_rows", LoneRows)


@routes.post("/v1/samples")
async def _push_samples(request: web.Request) -> web.Response:
    service, body = request.app[SERVICE], await read_body(request)
    if row := _lone_row(body):
        await request.app[LONE_ROWS].store({TIMESTAMP: service.clock() / SECOND} | row)
    else:
        await _store(service, body, request.content_type)
    return web.Response(status=204)


def _lone_row(body: bytes) -> Row | None:
    if len(body) <= LARGEST_LONE_ROW:
        with suppress(ValueError, RecursionError):
            match json.loads(body.decode()):
                case dict(row) | [dict(row)] if row.get(TIMESTAMP, 0) is not None:
                    return row
    return None


async def _store(service: Service, body: bytes, content_type: str) -> None:
    now = service.clock()

    def read() -> Batch:
        rows = read_pushed_rows(body, content_type)
        if not rows.num_rows:
            return empty_batch()
        batch = batch_from_rows(rows, service.config, now)
        return with_proxies_as_signals(batch, service.config, list(service.engine.buffer.roster.pools))

    await service.receive(read)
