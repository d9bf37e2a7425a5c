"""`GET /`: the status page. It never waits for the advisor, so it can tell of a cycle that is stuck."""

from aiohttp import web

from loadsel.snapshot import Snapshot
from loadsel.telemetry.validation import MAX_NAME_BYTES
from loadsel_daemon.http.requests import SERVICE, current_responses

routes = web.RouteTableDef()


@routes.get("/")
async def _status(request: web.Request) -> web.Response:
    from loadsel.report.status import Condition, Records, View, status_page

    service, responses = request.app[SERVICE], current_responses(request)
    server, pool, find = (request.query.get(name, "")[:MAX_NAME_BYTES] for name in View._fields)
    view = View(server, pool, find.strip())
    # Rounded to ten seconds, so that readers can share a page.
    age = round(service.clock() - service.snapshot.time, -4) if service.snapshot else 0
    condition = Condition(
        is_simulated=service.is_simulated,
        stale_for=None if service.is_fresh else age,
        has_failed=service.has_failed,
        is_storing=not service.store or service.store.is_writable,
        unmatched=tuple(service.pool_changes.faults),
    )

    def render(snapshot: Snapshot) -> bytes:
        tally = {pool: (sums.advised, sums.actual) for pool, sums in service.tally.pools.items()}
        records = Records(service.decisions.latest, tally)
        return status_page(snapshot, view, condition, records).encode(errors="replace")

    body = await responses.once((view, condition), render)
    headers = {"Cache-Control": "no-store"}
    return web.Response(body=body, content_type="text/html", charset="utf-8", headers=headers)
