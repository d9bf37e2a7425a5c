"""`GET /`: the status page, made for its first reader, from the snapshot alone and off the event loop."""

from aiohttp import web

from loadsel.settings import Settings
from loadsel.snapshot import Snapshot
from loadsel_daemon.handling import SERVICE, current_pages

routes = web.RouteTableDef()

LONGEST_SEARCH = 256  # as long as a name


@routes.get("/")
async def status(request: web.Request) -> web.Response:
    service, find = request.app[SERVICE], request.query.get("find", "").strip()[:LONGEST_SEARCH]
    choices = (find, service.is_simulated, not service.is_ready)
    body = await current_pages(request).once(
        ("/", *choices), lambda snapshot: _render(snapshot, service.config, *choices)
    )
    return web.Response(
        body=body, content_type="text/html", charset="utf-8", headers={"Cache-Control": "no-store"}
    )


def _render(snapshot: Snapshot, settings: Settings, find: str, simulated: bool, stale: bool) -> bytes:
    from loadsel.report.status import status_page

    return status_page(snapshot, settings, find, simulated, stale).encode(errors="replace")
