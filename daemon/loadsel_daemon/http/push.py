"""The endpoints that take telemetry. Each answers as its senders expect."""

import json
import re
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel.errors import InputError
from loadsel_adapters.push import Push
from loadsel_adapters.relabel.routing import NO_SERVER
from loadsel_daemon.errors import RefusalError
from loadsel_daemon.http.requests import SERVICE, explain_refusals, read_body
from loadsel_daemon.ingest.queue import Receipt

PROTOBUF, JSON = "application/x-protobuf", "application/json"
INFLUX_VERSION = "1.8.10"  # the release that has both ways to write
_INFLUX_HEADERS = {"X-Influxdb-Version": INFLUX_VERSION}
_MAX_QUERY_BYTES = 4096

routes = web.RouteTableDef()


@routes.post("/v1/samples")
async def _rows(request: web.Request) -> web.Response:
    if refusal := (await _put(request, "rows", await _push(request))).refusal:
        raise refusal
    return web.Response(status=204)


@routes.post("/api/v1/write")
async def _remote_write(request: web.Request) -> web.StreamResponse:
    from loadsel_adapters.push.remote_write import V1, V2

    named = re.search(r'proto="?([\w.]+)', request.headers.get("Content-Type", ""))
    version = named[1] if named else V1
    written = {"Samples": 0, "Histograms": 0, "Exemplars": 0}

    async def write(request: web.Request) -> web.Response:
        is_protobuf = request.content_type == PROTOBUF or "Content-Type" not in request.headers
        if not is_protobuf or version not in (V1, V2):
            raise RefusalError(415, "content_type", f"Content-Type: give {PROTOBUF}, with proto={V1} or {V2}")
        push = await _push(request, version)
        mapped, refusal = await _put(request, "remote_write", push)
        # Several samples may make one reading, so this is exact only where each makes its own.
        refused = refusal.refused if refusal else 0
        if not refusal or refused < len(mapped.batch):
            written.update(Samples=max(push.samples - refused, 0), Histograms=push.histograms)
        if refusal:
            raise refusal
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
    mapped, refusal = await _put(request, "influx", await _push(request, request.query.get("precision", "")))
    if not (message := "; ".join([*mapped.problems, *([str(refusal)] if refusal else [])])):
        return web.Response(status=204)
    if not len(mapped.batch):
        raise InputError(message)
    # Telegraf knows these words, and does not send the batch again.
    status = 400 if request.path == "/write" else 422
    raise RefusalError(status, refusal.reason if refusal else "bad_input", f"partial write: {message}")


@routes.get("/ping")
async def _influx_ping(request: web.Request) -> web.Response:
    if request.query.get("verbose", "") in ("", "0", "false"):
        return web.Response(status=204, headers=_INFLUX_HEADERS)
    return web.json_response({"version": INFLUX_VERSION}, headers=_INFLUX_HEADERS)


@routes.get("/query")
@routes.post("/query")
async def _influx_query(request: web.Request) -> web.Response:
    """Clients create their database before they write. There is only one, so that always succeeds."""
    form = parse_qs((await read_body(request))[:_MAX_QUERY_BYTES].decode(errors="replace"))
    query = request.query.get("q") or form.get("q", [""])[0]
    if re.match(r"\s*CREATE\s+DATABASE\s", query, re.IGNORECASE):
        return web.json_response({"results": [{"statement_id": 0}]}, headers=_INFLUX_HEADERS)
    problem = "q: loadsel takes only CREATE DATABASE; read history from /v1/history"
    return web.json_response({"error": problem}, status=400, headers=_INFLUX_HEADERS)


@routes.post("/v1/metrics")
async def _otlp(request: web.Request) -> web.StreamResponse:
    from loadsel_adapters.push import otlp

    is_json = request.content_type == JSON

    async def export(request: web.Request) -> web.Response:
        if request.content_type not in (PROTOBUF, JSON):
            raise RefusalError(415, "content_type", f"Content-Type: give {PROTOBUF} or {JSON}")
        mapped, refusal = await _put(request, "otlp", await _push(request, request.content_type))
        rejected, why = mapped.dropped[NO_SERVER], "".join(mapped.problems)
        if refusal:
            request.app[SERVICE].health.refusals.labels(refusal.reason).inc()
            rejected, why = rejected + refusal.refused, str(refusal)
        return web.Response(body=otlp.success(is_json, rejected, why))

    response, problem = await _outcome(request, export)
    if problem:
        response.body = otlp.failure(is_json, problem)
    response.headers["Content-Type"] = JSON if is_json else PROTOBUF
    return response


async def _push(request: web.Request, dialect: str = "") -> Push:
    return Push(await read_body(request), request.app[SERVICE].clock(), dialect)


async def _put(request: web.Request, source: str, push: Push) -> Receipt:
    service = request.app[SERVICE]
    return await service.queue.put(source, getattr(service.sources, source), push)


async def _outcome(request: web.Request, handler: Handler) -> tuple[web.Response, str]:
    """The response, and the text of any refusal, for a protocol that has its own form of error."""
    response = await explain_refusals(request, handler)
    assert isinstance(response, web.Response)
    return response, (response.text or "").strip() if response.status >= 400 else ""
