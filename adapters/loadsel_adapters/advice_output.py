"""A snapshot's plans, as metrics and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from prometheus_client import Metric

from loadsel.balance.plan import PoolPlan
from loadsel.snapshot import Snapshot
from loadsel.times import format_time
from loadsel_adapters.gauges import gauges


def advice_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    plans = snapshot.plans
    yield gauges(
        "pool_desired_servers",
        "How many servers the pool should have, booting ones included.",
        ["pool"],
        ((plan.pool, plan.desired) for plan in plans if plan.desired is not None),
    )
    yield gauges(
        "pool_blind",
        "1 while over half of the pool's load is silent.",
        ["pool"],
        ((plan.pool, plan.blind) for plan in plans),
    )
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
        ((plan.pool, move.source, move.destination, move.players) for plan in plans for move in plan.moves),
    )


def actions_json(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "time": format_time(snapshot.time),
        "pools": {
            plan.pool: {
                "desired": plan.desired,
                "blind": plan.blind,
                "admission": _admission(plan),
                "moves": [asdict(move) for move in plan.moves],
            }
            for plan in snapshot.plans
        },
    }


def _admission(plan: PoolPlan) -> dict[str, float]:
    return dict(zip(plan.servers, plan.admission.tolist(), strict=True))
