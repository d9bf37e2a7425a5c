"""A snapshot as a Prometheus page."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from prometheus_client import Metric, generate_latest

from loadsel.balance.plan import Action, Controls, PoolPlan
from loadsel.forecast.calibration import FORECAST_METHODS
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecast
from loadsel.snapshot import Snapshot
from loadsel.times import SECOND, format_duration, format_time


def metrics_page(snapshot: Snapshot) -> bytes:
    made = gauges("cycle_timestamp_seconds", "When this advice was made.", [], [[snapshot.time / SECOND]])
    return b"".join(map(_text, [*forecast_metrics(snapshot), *advice_metrics(snapshot), made]))


def _text(family: Metric) -> bytes:
    return (
        family.text.encode(errors="replace") if isinstance(family, Gauges) else generate_latest(_One(family))
    )


@dataclass
class _One:
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_SPELLINGS = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}


class Gauges(Metric):
    """A family that holds its text and no samples: an object for each series would cost five times more."""

    def __init__(self, name: str, meaning: str, lines: str) -> None:
        super().__init__(name, meaning, "gauge")
        self.text = f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{lines}"


def gauges(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> Gauges:
    """Each row holds the values of the labels, then the value of the gauge."""
    name = f"loadsel_{name}"
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    series = (name + "{{" + pairs + "}}" if labels else name).format
    escaped = cache(lambda text: str(text).translate(_ESCAPES))
    lines = []
    for *values, value in rows:
        number = repr(float(value))
        lines.append(f"{series(*map(escaped, values))} {_SPELLINGS.get(number, number)}\n")
    return Gauges(name, meaning, "".join(lines))


def forecast_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    loads = zip(snapshot.servers.tolist(), snapshot.load.tolist(), strict=True)
    yield gauges(
        "load",
        "The latest reading of load, queue included.",
        ["pool", "server"],
        ((snapshot.pool_name(slot), snapshot.names[slot], load) for slot, load in loads),
    )
    yield gauges(
        "forecast_load",
        "A server's forecast load: the median, and the 0.95 quantile as upper.",
        ["pool", "server", "horizon", "bound"],
        (
            (snapshot.pool_name(slot), snapshot.names[slot], horizon, bound, value)
            for slot, horizon, bounds in _points(snapshot.forecasts.servers)
            for bound, value in bounds.items()
        ),
    )
    yield gauges(
        "pool_forecast_load",
        "A pool's forecast total load: the median, and the 0.95 quantile as upper.",
        ["pool", "horizon", "bound"],
        (
            (snapshot.names[slot], horizon, bound, value)
            for slot, horizon, bounds in _points(snapshot.forecasts.pools)
            for bound, value in bounds.items()
        ),
    )
    yield from _accuracy_metrics(snapshot)
    yield from _model_metrics(snapshot.model, snapshot.time)


def forecasts_json(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "origin": format_time(snapshot.forecasts.servers.origin),
        "model": "prior" if snapshot.model.fitted_at is None else "fitted",
        "accuracy": _accuracy(snapshot),
        "servers": [
            {"pool": snapshot.pool_name(slot), "server": snapshot.names[slot], "horizon": horizon, **bounds}
            for slot, horizon, bounds in _points(snapshot.forecasts.servers)
        ],
        "pools": [
            {"pool": snapshot.names[slot], "horizon": horizon, **bounds}
            for slot, horizon, bounds in _points(snapshot.forecasts.pools)
        ],
    }


def features_json(snapshot: Snapshot) -> dict[str, Any]:
    model = snapshot.model
    return {
        "fitted_at": None if model.fitted_at is None else format_time(model.fitted_at),
        "features": [
            {"rank": rank, **kept._asdict(), "lead": format_duration(kept.lead)}
            for rank, kept in enumerate(model.features, start=1)
        ],
    }


def _accuracy(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """By horizon, of the servers; or of the pools, in a fleet whose servers have no forecasts."""
    forecasts = snapshot.forecasts
    only_pools = len(forecasts.pools.slots) and not len(forecasts.servers.slots)
    forecast = forecasts.pools if only_pools else forecasts.servers
    accuracy, by_horizon = forecast.accuracy, {}
    for at, horizon in enumerate(forecast.horizons.tolist()):
        is_checked = not math.isnan(accuracy.coverage[at])
        by_horizon[format_duration(horizon)] = {
            "serving": accuracy.serving[at],
            "errors": {method: float(error[at]) for method, error in accuracy.errors.items() if is_checked},
            "coverage": float(accuracy.coverage[at]) if is_checked else None,
        }
    return by_horizon


def _accuracy_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    horizons = _accuracy(snapshot).items()
    yield gauges(
        "forecast_error",
        "Recent mean absolute error of what was served, of the model, and of each baseline.",
        ["horizon", "method"],
        ((horizon, *error) for horizon, scores in horizons for error in scores["errors"].items()),
    )
    yield gauges(
        "forecast_coverage_ratio",
        "The recent share of readings at or under their upper bound.",
        ["horizon"],
        ((horizon, scores["coverage"]) for horizon, scores in horizons if scores["errors"]),
    )
    yield gauges(
        "forecast_serving",
        "1 for the method that gives the median: the model, or a baseline while that scores better.",
        ["horizon", "method"],
        (
            (horizon, method, method == scores["serving"])
            for horizon, scores in horizons
            for method in FORECAST_METHODS
        ),
    )


def _model_metrics(model: Model, now: int) -> Iterator[Metric]:
    ages = [] if model.fitted_at is None else [[(now - model.fitted_at) / SECOND]]
    yield gauges(
        "model_ready",
        "1 once the model is fitted to this fleet; before, the prior serves.",
        [],
        [[len(ages)]],
    )
    yield gauges("model_age_seconds", "The time since the last refit.", [], ages)
    for name, meaning, values in (
        (
            "importance",
            "share of the importance of all kept features",
            [f.importance for f in model.features],
        ),
        ("lead_seconds", "lead on changes in load", [f.lead / SECOND for f in model.features]),
        (
            "stability_ratio",
            "share of recent selections that chose it",
            [f.stability for f in model.features],
        ),
    ):
        rows = ((kept.name, kept.metric, value) for kept, value in zip(model.features, values, strict=True))
        yield gauges(f"feature_{name}", f"A kept feature's {meaning}.", ["feature", "metric"], rows)


def _points(forecast: Forecast) -> Iterator[tuple[int, str, dict[str, float]]]:
    horizons = [format_duration(horizon) for horizon in forecast.horizons.tolist()]
    rows = zip(forecast.slots.tolist(), forecast.median.tolist(), forecast.upper.tolist(), strict=True)
    for slot, medians, uppers in rows:
        for horizon, median, upper in zip(horizons, medians, uppers, strict=True):
            yield slot, horizon, {"median": median, "upper": upper}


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
