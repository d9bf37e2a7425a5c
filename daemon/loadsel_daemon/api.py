"""The HTTP interface."""

import asyncio
import io

import numpy as np
import pyarrow.parquet as pq
from aiohttp import web

from loadsel.errors import InputError
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import MINUTE, format_time
from loadsel_adapters.pushed_rows import read_pushed_rows
from loadsel_daemon import advice_api, receivers
from loadsel_daemon.access import add_safety_headers, check_access
from loadsel_daemon.handling import HELD_BY_ALL, SERVICE, Held, explain_refusals, read_body
from loadsel_daemon.pages import PATHS
from loadsel_daemon.service import Service

CLOCK_SKEW = 10 * MINUTE


def build_app(service: Service) -> web.Application:
    # `read_body` inflates within a budget; aiohttp would do it without one.
    app = web.Application(
        middlewares=[explain_refusals, check_access], handler_args={"auto_decompress": False}
    )
    app[SERVICE], app[HELD_BY_ALL] = service, Held()
    app.on_response_prepare.append(add_safety_headers)
    app.router.add_post("/v1/samples", _push_samples)
    app.router.add_get("/v1/history", _history)
    app.router.add_get("/healthz", _healthy)
    app.router.add_get("/readyz", _healthy)
    for path in PATHS:
        app.router.add_get(path, _page)
    app.add_routes([*receivers.routes, *advice_api.routes])
    return app


async def _push_samples(request: web.Request) -> web.Response:
    service, body = request.app[SERVICE], await read_body(request)

    def parse(now: int) -> Batch | None:
        rows = read_pushed_rows(body, request.content_type)
        if not rows.num_rows:
            return None
        batch = batch_from_rows(rows, service.config, now)
        if (newest := int(np.asarray(batch["time"]).max(initial=0))) > now + CLOCK_SKEW:
            raise InputError(f"timestamp: {format_time(newest)} is in the future; check the sender's clock")
        return batch

    if (batch := await asyncio.to_thread(parse, service.clock())) is not None:
        await service.ingest(batch)
    return web.Response(status=204)


async def _history(request: web.Request) -> web.Response:
    file = io.BytesIO()
    await asyncio.to_thread(pq.write_table, await request.app[SERVICE].history(), file)
    return web.Response(body=file.getvalue(), content_type="application/vnd.apache.parquet")


async def _healthy(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _page(request: web.Request) -> web.Response:
    page = request.app[SERVICE].pages[request.path]
    return web.Response(body=page.body, headers={"Content-Type": page.content_type})
