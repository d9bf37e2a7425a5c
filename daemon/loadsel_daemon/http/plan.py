"""`GET /v1/plan`: the coming hours, as JSON or CSV."""

from dataclasses import replace

from aiohttp import web

from loadsel.capacity_plan import DEFAULT_AHEAD, hours_ahead
from loadsel.errors import InputError
from loadsel.snapshot import Snapshot
from loadsel_adapters.export.plan_files import plan_csv
from loadsel_daemon.http.parameters import chosen_pool
from loadsel_daemon.http.requests import current_responses
from loadsel_daemon.http.response_cache import encoded

CONTENT_TYPES = {"json": "application/json", "csv": "text/csv"}

routes = web.RouteTableDef()


@routes.get("/v1/plan")
async def _plan(request: web.Request) -> web.Response:
    ahead, form = request.query.get("ahead") or DEFAULT_AHEAD, request.query.get("format", "json")
    if form not in CONTENT_TYPES:
        raise InputError(f"format: give {' or '.join(CONTENT_TYPES)}")
    pool = chosen_pool(request) if request.query.get("pool") else None

    def render(snapshot: Snapshot) -> bytes:
        plan = snapshot.capacity_plan(ahead)
        plan = replace(plan, pools=[each for each in plan.pools if pool in (None, each.pool)])
        return plan_csv(plan) if form == "csv" else encoded(plan.to_dict())

    body = await current_responses(request).once((request.path, hours_ahead(ahead), form, pool), render)
    return web.Response(body=body, content_type=CONTENT_TYPES[form], charset="utf-8")
