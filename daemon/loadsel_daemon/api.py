"""The HTTP interface."""

from aiohttp import web
from prometheus_client import generate_latest

from loadsel_daemon import advice_api, history_api, receivers, samples_api, status_api
from loadsel_daemon.access import add_safety_headers, check_access
from loadsel_daemon.gathering import GATHERING, Gathering
from loadsel_daemon.handling import HELD_BY_ALL, SERVICE, Held, current_pages, explain_refusals
from loadsel_daemon.pages import JSON_PAGES
from loadsel_daemon.service import Service

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def build_app(service: Service) -> web.Application:
    # `read_body` inflates within a budget; aiohttp would do it without one.
    app = web.Application(
        middlewares=[explain_refusals, check_access], handler_args={"auto_decompress": False}
    )
    app[SERVICE], app[HELD_BY_ALL], app[GATHERING] = service, Held(), Gathering()
    app.on_response_prepare.append(add_safety_headers)
    app.router.add_get("/healthz", _healthy)
    app.router.add_get("/readyz", _ready)
    app.router.add_get("/metrics", _metrics)
    for path in JSON_PAGES:
        app.router.add_get(path, _json_page)
    app.add_routes([*samples_api.routes, *history_api.routes, *receivers.routes, *advice_api.routes])
    app.add_routes(status_api.routes)
    return app


async def _healthy(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _ready(request: web.Request) -> web.Response:
    if request.app[SERVICE].is_ready:
        return web.Response(text="ok\n")
    return web.Response(status=503, text="there is no fresh advice; see the log\n")


async def _metrics(request: web.Request) -> web.StreamResponse:
    parts = (current_pages(request).metrics, generate_latest(request.app[SERVICE].health))
    return web.Response(body=b"".join(parts), headers={"Content-Type": _PROMETHEUS_TEXT})


async def _json_page(request: web.Request) -> web.Response:
    return web.Response(body=await current_pages(request).json(request.path), content_type="application/json")
