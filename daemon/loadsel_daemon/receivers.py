"""Endpoints that take telemetry in the formats of other systems, and answer as their senders expect.

Protobuf and the parsers that need it are imported by their first request, which keeps start-up light.
"""

import json
import re

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel.errors import InputError, LimitError
from loadsel_adapters.live import influx
from loadsel_adapters.mapping.mapper import Mapped
from loadsel_adapters.mapping.routing import NO_SERVER
from loadsel_daemon.handling import SERVICE, explain_refusals, read_body
from loadsel_daemon.intake import deliver, intake_of
from loadsel_daemon.refusals import RefusalError

PROTOBUF, JSON = "application/x-protobuf", "application/json"

routes = web.RouteTableDef()


@routes.post("/api/v1/write")
async def _remote_write(request: web.Request) -> web.StreamResponse:
    from loadsel_adapters.live.remote_write import V1, V2, RemoteWrite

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
    service, body = request.app[SERVICE], await read_body(request)
    mapper, now = intake_of(service).influx, service.clock()

    problems: list[str] = []
    has_samples = False

    def read() -> Mapped:
        nonlocal has_samples
        readings, faults = influx.parse_lines(body, request.query.get("precision", ""), now)
        mapped = mapper.map(readings, now)
        problems.extend(f"unable to parse {line!r:.200}" for line in faults)
        problems.extend(
            f"a line was dropped, as {why}" for why in (influx.MALFORMED, NO_SERVER) if mapped.dropped[why]
        )
        has_samples = bool(mapped.batch.num_rows)
        return mapped

    reason = "bad_input"
    try:
        await deliver(service, "influx", read)
    except LimitError as error:
        reason, problems = error.reason, [*problems, str(error)]
    if problems and not has_samples:
        raise InputError("; ".join(problems))
    if problems:  # Telegraf knows these words, and does not send the batch again
        raise RefusalError(
            400 if request.path == "/write" else 422, reason, f"partial write: {'; '.join(problems)}"
        )
    return web.Response(status=204)


@routes.get("/ping")
async def _influx_ping(request: web.Request) -> web.Response:
    return web.Response(status=204)


@routes.post("/v1/metrics")
async def _otlp(request: web.Request) -> web.StreamResponse:
    from loadsel_adapters.live import otlp

    service, is_json = request.app[SERVICE], request.content_type == JSON
    mapper = intake_of(service).otlp

    async def export(request: web.Request) -> web.Response:
        if request.content_type not in (PROTOBUF, JSON):
            raise RefusalError(415, "content_type", f"Content-Type: give {PROTOBUF} or {JSON}")
        body, now = await read_body(request), service.clock()
        rejected = 0

        def read() -> Mapped:
            nonlocal rejected
            mapped = mapper.map(otlp.parse_metrics(body, is_json, now), now)
            rejected = mapped.dropped[NO_SERVER]
            return mapped

        try:
            await deliver(service, "otlp", read)
            why = NO_SERVER if rejected else ""
        except LimitError as error:  # the rest was stored
            service.health.refusals.labels(error.reason).inc()
            rejected, why = rejected + error.refused, str(error)
        return web.Response(body=otlp.success(is_json, rejected, why))

    response, problem = await _outcome(request, export)
    if problem:
        response.body = otlp.failure(is_json, problem)
    response.headers["Content-Type"] = JSON if is_json else PROTOBUF
    return response


async def _outcome(request: web.Request, handler: Handler) -> tuple[web.Response, str]:
    """The response, and the text of any refusal, for a protocol that has its own form of error."""
    response = await explain_refusals(request, handler)
    assert isinstance(response, web.Response)
    return response, (response.text or "").strip() if response.status >= 400 else ""
