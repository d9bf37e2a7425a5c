"""`GET /v1/history`: everything stored, as a Parquet trace. It is sent a block at a time."""

import io
from collections.abc import Iterator
from math import inf

import pyarrow.parquet as pq
from aiohttp import web

from loadsel.errors import InputError
from loadsel.telemetry.blocks import overlaid
from loadsel.telemetry.export import trace_of, trace_schema
from loadsel.times import parse_duration, step_of
from loadsel_daemon.http.requests import SERVICE
from loadsel_daemon.service import Service

routes = web.RouteTableDef()


@routes.get("/v1/history", allow_head=False)
async def history(request: web.Request) -> web.StreamResponse:
    service, since = request.app[SERVICE], -inf
    if "last" in request.query:
        try:
            since = step_of(service.clock() - parse_duration(request.query["last"]), service.config.step)
        except (ValueError, OverflowError) as error:
            raise InputError(f"last: {error}") from None
    response = web.StreamResponse(headers={"Content-Type": "application/vnd.apache.parquet"})
    parts = _parquet(service, since)
    try:
        while (part := await service.on_advisor(next, parts, None)) is not None:
            await response.prepare(request)
            await response.write(part)
    except ConnectionError:
        pass  # the client has disconnected
    return response


def _parquet(service: Service, since: float) -> Iterator[bytes]:
    """The file in parts. Each holds the advisor briefly, and releases it in between."""
    advisor, store, settings = service.advisor, service.store, service.config
    newer = advisor.unsaved_blocks(with_open_steps=True)
    metrics = {name for block in newer for name in block.metrics}
    for names in store.archive.metrics() if store else (block.metrics for block in advisor.held_blocks()):
        metrics.update(names)
        yield b""
    schema, sink = trace_schema(metrics, settings), io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        for block in overlaid(store.archive.blocks(since) if store else advisor.held_blocks(), newer):
            if part := block.cut(since, inf):
                writer.write_batch(trace_of(part, schema, settings))
            yield _drained(sink)
    yield _drained(sink)


def _drained(sink: io.BytesIO) -> bytes:
    content = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return content
