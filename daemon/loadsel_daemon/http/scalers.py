"""Pool sizes for Agones and KEDA. Answers come from the snapshot, and never wait for the advisor."""

import asyncio

from aiohttp import web

from loadsel.balance.bounds import size_for_scaler
from loadsel.balance.plan import PoolPlan
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.validation import MAX_POOLS
from loadsel.times import MINUTE
from loadsel_adapters.push.agones import Review
from loadsel_daemon.http.requests import SERVICE, read_body
from loadsel_daemon.service import Service, log

STALE = 5 * MINUTE  # twenty missed plans
MAX_PENDING = 1000

ANSWERS = web.AppKey("answers", dict[str, tuple[int, int]])  # by pool, the last to Agones and its time

routes = web.RouteTableDef()
_pending: set[asyncio.Task[None]] = set()


@routes.post("/v1/agones")
async def _agones(request: web.Request) -> web.Response:
    service, review = request.app[SERVICE], Review.parsed(await read_body(request))
    pool, status = request.query.get("pool") or review.request.name, review.request.status
    settings = service.config.pool(pool)
    if settings.counts_sessions:
        _record(service, status.samples(pool, settings.load, service.clock()))
        plan = _fresh_snapshot(service).plan_of.get(pool)
    elif (plan := _sized_plan(service, pool)).blind:
        raise web.HTTPServiceUnavailable(text=f"pool: {pool!r:.80} is blind. {plan.notes[0].text}\n")
    answers, now = request.app[ANSWERS], service.clock()
    time, last = answers.pop(pool, (now, None))
    replicas = size_for_scaler(settings, plan, status.count, last if 0 <= now - time <= STALE else None)
    if len(answers) < MAX_POOLS:
        answers[pool] = now, replicas
    return web.json_response(review.answered(replicas))


@routes.get("/v1/size")
async def _size(request: web.Request) -> web.Response:
    plan = _sized_plan(request.app[SERVICE], request.query.get("pool", "default"))
    # KEDA does not say how many replicas run, but keeps them all while a trigger finds no number.
    sizes = {"desired": None if plan.is_lower_bound else plan.desired, "at_least": plan.desired}
    return web.json_response({"pool": plan.pool, **sizes, "blind": plan.blind})


def _sized_plan(service: Service, pool: str) -> PoolPlan:
    plan = _fresh_snapshot(service).plan_of.get(pool)
    if plan is None or plan.desired is None:
        fix = 'send its load and set a capacity, or set its kind to "session"'
        raise web.HTTPNotFound(text=f"pool: {pool!r:.80} has no size; {fix}\n")
    return plan


def _fresh_snapshot(service: Service) -> Snapshot:
    if service.snapshot is None or service.clock() - service.snapshot.time > STALE:
        raise web.HTTPServiceUnavailable(text="There is no recent advice; see the daemon's log.\n")
    return service.snapshot


def _record(service: Service, samples: Batch) -> None:
    if len(_pending) < MAX_PENDING:
        _pending.add(task := asyncio.create_task(service.ingest(samples)))
        task.add_done_callback(_recorded)


def _recorded(task: asyncio.Task[None]) -> None:
    _pending.remove(task)
    if not task.cancelled() and (error := task.exception()):
        log.warning("The counts from Agones were not stored: %s", error)
