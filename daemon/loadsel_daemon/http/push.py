"""`POST /v1/samples`."""

import json
import re
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel.errors import InputError, LimitError
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.rows import TIMESTAMP, batch_from_rows
from loadsel.times import SECOND
from loadsel_adapters.push import influx
from loadsel_adapters.push.rows import read_pushed_rows
from loadsel_adapters.relabel.mapper import Mapped
from loadsel_adapters.relabel.proxy_rows import with_proxies_as_signals
from loadsel_adapters.relabel.routing import NO_SERVER
from loadsel_adapters.relabel.series import Push
from loadsel_daemon.errors import RefusalError
from loadsel_daemon.http.requests import SERVICE, explain_refusals, read_body
from loadsel_daemon.ingest.queue import GATHERING, SMALL
from loadsel_daemon.ingest.sources import deliver, intake_of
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
        return with_proxies_as_signals(batch, service.config, list(service.advisor.buffer.index.pools))

    await service.receive(read, all_or_none)


PROTOBUF, JSON = "application/x-protobuf", "application/json"


class _PartlyStoredError(Exception):
    """Some samples were refused, and the rest are stored. `reason` names a limit, if one was passed."""

    def __init__(self, message: str, reason: str = "", refused: int = 0) -> None:
        super().__init__(message)
        self.reason, self.refused = reason, refused


@routes.post("/api/v1/write")
async def _remote_write(request: web.Request) -> web.StreamResponse:
    from loadsel_adapters.push.remote_write import V1, V2, RemoteWrite

    service, intake = request.app[SERVICE], intake_of(request.app[SERVICE])
    named = re.search(r'proto="?([\w.]+)', request.headers.get("Content-Type", ""))
    version = named[1] if named else V1
    written = {"Samples": 0, "Histograms": 0, "Exemplars": 0}

    async def write(request: web.Request) -> web.Response:
        is_protobuf = request.content_type == PROTOBUF or "Content-Type" not in request.headers
        if not is_protobuf or version not in (V1, V2):
            raise RefusalError(415, "content_type", f"Content-Type: give {PROTOBUF}, with proto={V1} or {V2}")
        reader = RemoteWrite(intake.remote_write, intake.metric_types)
        body, now = await read_body(request), service.clock()
        await deliver(service, "remote_write", lambda: reader.read(body, version, now))
        written.update(Samples=reader.samples, Histograms=reader.histograms)
        return web.Response(status=204)

    response = await explain_refusals(request, write)
    for what, count in written.items() if version == V2 else ():
        response.headers[f"X-Prometheus-Remote-Write-{what}-Written"] = str(count)
    return response


@routes.post("/write")
@routes.post("/api/v2/write")
async def _influx(request: web.Request) -> web.StreamResponse:
    response, problem = await _outcome(request, _write_lines)
    # TrinityCore never reads a body, so one would put its connection out of step.
    if problem and request.content_type == "application/octet-stream" and "Content-Type" in request.headers:
        response.body = None
    elif problem:
        code = "unavailable" if response.status == 503 else "invalid"
        response.text = json.dumps({"code": code, "message": problem, "error": problem})
        response.content_type = JSON
    return response


async def _write_lines(request: web.Request) -> web.Response:
    service, precision = request.app[SERVICE], request.query.get("precision", "")
    try:
        await _gathered(request, precision, partial(_store_lines, service, precision))
    except _PartlyStoredError as error:  # Telegraf knows these words, and does not send the batch again
        status = 400 if request.path == "/write" else 422
        raise RefusalError(status, error.reason or "bad_input", f"partial write: {error}") from None
    return web.Response(status=204)


async def _store_lines(service: Service, precision: str, pushes: list[Push]) -> None:
    problems: list[str] = []
    reason, has_samples = "", False

    def read() -> Mapped:
        nonlocal has_samples
        readings, faults = influx.parse_lines(pushes, precision)
        mapped = intake_of(service).influx.map(readings, pushes[-1].time)
        problems.extend(f"unable to parse {line!r:.200}" for line in faults)
        problems.extend(
            f"a line was dropped, as {why}" for why in (influx.MALFORMED, NO_SERVER) if mapped.dropped[why]
        )
        if problems and len(pushes) > 1:
            raise InputError(problems[0])
        has_samples = bool(mapped.batch.num_rows)
        return mapped

    try:
        await deliver(service, "influx", read, all_or_none=len(pushes) > 1)
    except LimitError as error:
        reason, problems = error.reason, [*problems, str(error)]
    if message := "; ".join(problems):
        raise _PartlyStoredError(message, reason) if has_samples else InputError(message)


@routes.get("/ping")
async def _influx_ping(request: web.Request) -> web.Response:
    return web.Response(status=204)


@routes.post("/v1/metrics")
async def _otlp(request: web.Request) -> web.StreamResponse:
    from loadsel_adapters.push import otlp

    service, is_json = request.app[SERVICE], request.content_type == JSON

    async def export(request: web.Request) -> web.Response:
        if request.content_type not in (PROTOBUF, JSON):
            raise RefusalError(415, "content_type", f"Content-Type: give {PROTOBUF} or {JSON}")
        try:
            await _gathered(request, is_json, partial(_store_metrics, service, is_json))
        except _PartlyStoredError as error:
            if error.reason:
                service.health.refusals.labels(error.reason).inc()
            return web.Response(body=otlp.success(is_json, error.refused, str(error)))
        return web.Response(body=otlp.success(is_json))

    response, problem = await _outcome(request, export)
    if problem:
        response.body = otlp.failure(is_json, problem)
    response.headers["Content-Type"] = JSON if is_json else PROTOBUF
    return response


async def _store_metrics(service: Service, is_json: bool, pushes: list[Push]) -> None:
    from loadsel_adapters.push.otlp import parse_metrics

    rejected = 0

    def read() -> Mapped:
        nonlocal rejected
        mapped = intake_of(service).otlp.map(parse_metrics(pushes, is_json), pushes[-1].time)
        if (rejected := mapped.dropped[NO_SERVER]) and len(pushes) > 1:
            raise InputError(NO_SERVER)
        return mapped

    try:
        await deliver(service, "otlp", read, all_or_none=len(pushes) > 1)
    except LimitError as error:
        raise _PartlyStoredError(str(error), error.reason, rejected + error.refused) from None
    if rejected:
        raise _PartlyStoredError(NO_SERVER, refused=rejected)


async def _gathered(
    request: web.Request, form: Hashable, store: Callable[[list[Push]], Awaitable[None]]
) -> None:
    """Store the request's body; if it is small, with others of the same path and form."""
    push = Push(await read_body(request), request.app[SERVICE].clock())
    if len(push.body) <= SMALL:
        await request.app[GATHERING].store((request.path, form), push, store)
    else:
        await store([push])


async def _outcome(request: web.Request, handler: Handler) -> tuple[web.Response, str]:
    """The response, and the text of any refusal, for a protocol that has its own form of error."""
    response = await explain_refusals(request, handler)
    assert isinstance(response, web.Response)
    return response, (response.text or "").strip() if response.status >= 400 else ""
