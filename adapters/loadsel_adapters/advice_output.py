"""A snapshot's plans, as metrics and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric

from loadsel.balance.controls import Controls
from loadsel.balance.plan import Action, PoolPlan
from loadsel.snapshot import Snapshot
from loadsel.times import SECOND, format_time
from loadsel_adapters.gauges import gauges


def advice_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _pool_metrics(snapshot.plans)
    yield from _server_metrics(snapshot.plans)


def actions_json(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "time": format_time(snapshot.time),
        "pools": {
            plan.pool: {
                "desired": plan.desired,
                "current": plan.current,
                "blind": plan.blind,
                "paused": plan.paused,
                "admission": _admission(plan),
                "actions": [action_json(action) for action in plan.actions],
                "warnings": [
                    {
                        "server": server,
                        "metric": metric,
                        "limit": limit,
                        "seconds": within // SECOND,
                        "zone": zone,
                    }
                    for server, metric, limit, within, zone in plan.warnings
                ],
                "notes": [note._asdict() for note in plan.notes],
            }
            for plan in snapshot.plans
        },
    }


def action_json(action: Action) -> dict[str, Any]:
    fields = action._asdict()
    return fields | {name: format_time(fields[name]) for name in ("issued", "deadline", "expires")}


def controls_json(controls: Controls) -> dict[str, Any]:
    return {
        "all_paused": None in controls.paused,
        "paused": sorted(filter(None, controls.paused)),
        "pins": sorted(controls.pins),
        "floors": [
            {"pool": pool, "servers": servers, "start": format_time(start), "end": format_time(end)}
            for pool, servers, start, end in controls.floors
        ],
    }


def _pool_metrics(plans: list[PoolPlan]) -> Iterator[Metric]:
    yield gauges(
        "pool_desired_servers",
        "How many servers the pool should have: booting ones included, draining ones not.",
        ["pool"],
        ((plan.pool, plan.desired) for plan in plans if plan.desired is not None),
    )
    yield gauges(
        "pool_servers",
        "How many servers the pool has: booting ones included, draining ones not.",
        ["pool"],
        ((plan.pool, plan.current) for plan in plans if plan.current is not None),
    )
    yield gauges(
        "pool_load",
        "The pool's latest total load, queue included; for a session pool, its allocated servers.",
        ["pool"],
        ((plan.pool, plan.load) for plan in plans if plan.load is not None),
    )
    yield gauges(
        "pool_blind",
        "1 while over half of the pool's load is silent.",
        ["pool"],
        ((plan.pool, plan.blind) for plan in plans),
    )
    yield gauges(
        "pool_notes",
        "Why the plan does less than it might, as the number of notes of each kind.",
        ["pool", "reason"],
        (
            (plan.pool, *count)
            for plan in plans
            for count in Counter(note.code for note in plan.notes).items()
        ),
    )


def _server_metrics(plans: list[PoolPlan]) -> Iterator[Metric]:
    yield gauges(
        "recommended_admission_weight",
        "The share of the pool's new logins to send to the server.",
        ["pool", "server"],
        ((plan.pool, *weight) for plan in plans for weight in _admission(plan).items()),
    )
    yield gauges(
        "recommended_move_players",
        "Players to move from one server to another.",
        ["pool", "source", "destination"],
        ((plan.pool, move.server, move.destination, move.amount) for plan in plans for move in plan.moves),
    )
    yield gauges(
        "recommended_drain",
        "1 for a server that should be emptied and stopped.",
        ["pool", "server"],
        ((plan.pool, drain.server, 1) for plan in plans for drain in plan.drains),
    )
    yield gauges(
        "load_limit",
        "The load that a server can carry: its capacity, or the head count at which it breaches a limit.",
        ["pool", "server"],
        (
            (plan.pool, server, limit)
            for plan in plans
            for server, limit in zip(plan.servers, plan.limits.tolist(), strict=True)
            if limit >= 0
        ),
    )
    yield gauges(
        "time_to_breach_seconds",
        "How long until the metric reaches its limit; 0 once it has, and absent while none is foreseen.",
        ["pool", "server", "metric"],
        ((plan.pool, w.server, w.metric, w.within // SECOND) for plan in plans for w in plan.warnings),
    )
    yield gauges(
        "crowded_zone",
        "1 for the most crowded zone of a server that has a warning.",
        ["pool", "server", "zone"],
        dict.fromkeys((plan.pool, w.server, w.zone, 1) for plan in plans for w in plan.warnings if w.zone),
    )


def _admission(plan: PoolPlan) -> dict[str, float]:
    return {} if plan.admission is None else dict(zip(plan.servers, plan.admission.tolist(), strict=True))
