"""The application, with the endpoints that serve the latest advice."""

import asyncio
import json
from functools import cache
from importlib.metadata import version
from importlib.resources import files

from aiohttp import web
from prometheus_client import generate_latest

from loadsel_daemon.http import controls, decisions, history, plan, push, scalers, status
from loadsel_daemon.http.access import add_safety_headers, check_access
from loadsel_daemon.http.bodies import BUDGET, Budget
from loadsel_daemon.http.parameters import check_parameters, chosen_pool
from loadsel_daemon.http.requests import SERVICE, current_responses, explain_refusals
from loadsel_daemon.service import Service

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"

routes = web.RouteTableDef()


def build_app(service: Service) -> web.Application:
    # `read_body` inflates within a budget; aiohttp would do it without one.
    app = web.Application(
        middlewares=[explain_refusals, check_access, check_parameters],
        handler_args={"auto_decompress": False},
    )
    app[SERVICE], app[BUDGET] = service, Budget()
    app[scalers.ANSWERS] = {}
    app.on_response_prepare.append(add_safety_headers)
    app.add_routes(routes)
    for part in (push, history, plan, scalers, controls, decisions, status):
        app.add_routes(part.routes)
    return app


@routes.get("/healthz")
async def _healthy(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def _ready(request: web.Request) -> web.Response:
    service = request.app[SERVICE]
    if not service.is_fresh:
        return web.Response(status=503, text="there is no fresh advice; see the log\n")
    if service.store and not service.store.is_writable:
        return web.Response(status=503, text="the state folder cannot be written; see the log\n")
    return web.Response(text="ok\n")


@routes.get("/metrics")
async def _metrics(request: web.Request) -> web.StreamResponse:
    parts = (current_responses(request).metrics, generate_latest(request.app[SERVICE].health))
    return web.Response(body=b"".join(parts), headers={"Content-Type": _PROMETHEUS_TEXT})


@routes.get("/v1/forecasts")
@routes.get("/v1/actions")
@routes.get("/v1/features")
async def _json_page(request: web.Request) -> web.Response:
    return web.Response(
        body=await current_responses(request).json(request.path, chosen_pool(request)),
        content_type="application/json",
    )


@routes.get("/openapi.json")
async def _openapi(request: web.Request) -> web.Response:
    return web.json_response(text=await asyncio.to_thread(_description))


@cache
def _description() -> str:
    import yaml

    description = yaml.safe_load(files(__package__).joinpath("openapi.yaml").read_bytes())
    description["info"]["version"] = version("loadsel")
    return json.dumps(description)
