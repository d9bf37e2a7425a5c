"""A snapshot as a Prometheus page."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from loadsel.balance.plan import PoolPlan
from loadsel.capacity_plan import CapacityPlan
from loadsel.forecast.calibration import FORECAST_METHODS
from loadsel.forecast.model import Model
from loadsel.snapshot import Snapshot
from loadsel.times import SECOND, format_time
from loadsel_adapters.export.documents import accuracy_by_horizon, points

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_SPELLINGS = {"nan": "NaN", "inf": "+Inf", "-inf": "-Inf"}


def metrics_page(snapshot: Snapshot) -> bytes:
    made = gauges("cycle_timestamp_seconds", "When this advice was made.", [], [[snapshot.time / SECOND]])
    families = [
        *_forecast_metrics(snapshot),
        *_pool_metrics(snapshot.plans),
        *_server_metrics(snapshot.plans),
        *_plan_metrics(snapshot.capacity_plan()),
    ]
    return "".join([*families, made]).encode(errors="replace")


def gauges(name: str, meaning: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A row holds the labels, then the value. Text is five times cheaper than an object per series."""
    name = f"loadsel_{name}"
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    series = (name + "{{" + pairs + "}}" if labels else name).format
    escaped = cache(lambda text: str(text).translate(_ESCAPES))
    lines = []
    for *values, value in rows:
        number = repr(float(value))
        lines.append(f"{series(*map(escaped, values))} {_SPELLINGS.get(number, number)}\n")
    return f"# HELP {name} {meaning}\n# TYPE {name} gauge\n" + "".join(lines)


def _forecast_metrics(snapshot: Snapshot) -> Iterator[str]:
    loads = zip(snapshot.servers.tolist(), snapshot.load.tolist(), strict=True)
    yield gauges(
        "load",
        "The latest reading of load, queue included.",
        ["pool", "server"],
        ((snapshot.pool_name(slot), snapshot.names[slot], load) for slot, load in loads if load >= 0),
    )
    yield gauges(
        "forecast_load",
        "A server's forecast load: the median, and the 0.05 and 0.95 quantiles as lower and upper.",
        ["pool", "server", "horizon", "bound"],
        (
            (snapshot.pool_name(slot), snapshot.names[slot], horizon, bound, value)
            for slot, horizon, bounds in points(snapshot.server_forecast)
            for bound, value in bounds.items()
        ),
    )
    yield gauges(
        "pool_forecast_load",
        "A pool's forecast total load: the median, and the 0.05 and 0.95 quantiles as lower and upper.",
        ["pool", "horizon", "bound"],
        (
            (snapshot.names[slot], horizon, bound, value)
            for slot, horizon, bounds in points(snapshot.pool_forecast)
            for bound, value in bounds.items()
        ),
    )
    yield from _accuracy_metrics(snapshot)
    yield from _model_metrics(snapshot.model, snapshot.time)


def _accuracy_metrics(snapshot: Snapshot) -> Iterator[str]:
    horizons = accuracy_by_horizon(snapshot).items()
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


def _model_metrics(model: Model, now: int) -> Iterator[str]:
    ages = [] if model.fitted_at is None else [[(now - model.fitted_at) / SECOND]]
    yield gauges(
        "model_ready",
        "1 once the model is fitted to this fleet; before, the pretrained one serves.",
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


def _pool_metrics(plans: list[PoolPlan]) -> Iterator[str]:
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
        "pool_demand",
        "The pool's estimated demand: its load, or more when servers are silent, or in an outage.",
        ["pool"],
        ((plan.pool, plan.demand) for plan in plans if plan.demand is not None),
    )
    yield gauges(
        "load_drop",
        "1 while load is far below what was expected: a server's, or with no server the whole pool's.",
        ["pool", "server"],
        ((plan.pool, n.server or "", 1) for plan in plans for n in plan.notes if n.code == "load_drop"),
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


def _plan_metrics(plan: CapacityPlan) -> Iterator[str]:
    """Prometheus stores no future samples, so the plan comes by the day, with the date as a label."""
    days = [(pool.pool, day) for pool in plan.pools for day in pool.days]
    yield gauges(
        "plan_peak_load",
        "The highest hourly load that is forecast for a coming day.",
        ["pool", "day", "bound"],
        (
            (pool, day.date, bound, load)
            for pool, day in days
            for bound, load in (("median", day.median), ("upper", day.upper))
            if load is not None
        ),
    )
    for name, meaning, field, unit in (
        ("servers", "The most servers that are planned for a coming day.", "servers", 1),
        ("server_seconds", "The server time that is planned for a coming day.", "server_hours", 3600),
        ("cost", "What that server time costs, at the pool's price.", "cost", 1),
    ):
        figures = ((pool, day.date, getattr(day, field)) for pool, day in days)
        rows = ((pool, date, unit * figure) for pool, date, figure in figures if figure is not None)
        yield gauges(f"plan_{name}", meaning, ["pool", "day"], rows)
    events = {(pool.pool, each.event.kind): each for pool in plan.pools for each in pool.events[::-1]}
    for edge in ("start", "end"):
        yield gauges(
            f"event_{edge}_timestamp_seconds",
            f"The {edge} of the pool's current or next event of a kind, if that begins within a week.",
            ["pool", "kind"],
            ((*labels, getattr(each, edge) / SECOND) for labels, each in events.items()),
        )
    floors = {
        (pool.pool, format_time(floor.start), format_time(floor.end)): floor.servers
        for pool in plan.pools
        for floor in sorted(pool.floors)
    }
    yield gauges(
        "floor_servers",
        "A floor that is in force, or begins within a week.",
        ["pool", "start", "end"],
        ((*labels, servers) for labels, servers in floors.items()),
    )


def _server_metrics(plans: list[PoolPlan]) -> Iterator[str]:
    yield gauges(
        "recommended_admission_weight",
        "The share of the pool's new logins to send to the server.",
        ["pool", "server"],
        ((plan.pool, *weight) for plan in plans for weight in plan.weights.items()),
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
