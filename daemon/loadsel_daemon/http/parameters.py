"""The query parameters of each endpoint. Any other is refused, so that a typo is noticed."""

from collections.abc import Collection

from aiohttp import web
from aiohttp.typedefs import Handler

from loadsel.errors import InputError
from loadsel.settings import Event
from loadsel.wording import listed
from loadsel_daemon.errors import RefusalError
from loadsel_daemon.http import push
from loadsel_daemon.http.access import LOGIN_PARAMETERS, PROBES
from loadsel_daemon.http.requests import SERVICE

_BY_POOL = ("/v1/actions", "/v1/forecasts", "/v1/size", "/v1/agones", "/v1/controls/pause")
PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_BY_POOL, ("pool",)),
    "/": ("find", "pool", "server"),
    "/v1/decisions": ("pool", "at", "since", "until"),
    "/v1/plan": ("pool", "ahead", "format"),
    "/v1/history": ("last",),
    "/v1/controls/pins": ("server",),
    "/v1/controls/floors": ("pool", "servers", "start", "end"),
    "/v1/controls/events": tuple(Event.model_fields),
}
# Other people's protocols and probes, whose senders add what they like.
FOREIGN = {*PROBES, *(route.path for route in push.routes if isinstance(route, web.RouteDef))} - {
    "/v1/samples"
}


@web.middleware
async def check_parameters(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.query_string and request.path not in FOREIGN and not request.match_info.http_exception:
        known = PARAMETERS.get(request.path, ())
        for name in (name for name in request.query if name not in LOGIN_PARAMETERS):
            if name not in known:
                fix = f"it takes {', '.join(known)}" if known else "remove it"
                raise InputError(f"{name:.40}: {request.path} has no such parameter; {fix}")
            if len(request.query.getall(name)) > 1:
                raise InputError(f"{name}: give it only once")
    return await handler(request)


def chosen_pool(request: web.Request, others: Collection[str] = ()) -> str | None:
    """The pool to filter by, if any. It must be heard, planned for, in the settings, or among `others`."""
    service, pool = request.app[SERVICE], request.query.get("pool")
    if pool is None or (snapshot := service.snapshot) is None:
        return pool
    heard = {snapshot.names[slot] for slot in set(snapshot.pool_of.tolist()) if slot >= 0}
    if pool not in (known := {*heard, *snapshot.plan_of, *service.config.pools, *others}):
        some = listed(sorted(known), 5) or "none yet"
        raise RefusalError(404, "bad_input", f"pool: there is no {pool!r:.80}; known ones are {some}")
    return pool
