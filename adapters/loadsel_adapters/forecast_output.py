"""A snapshot's forecasts and chosen features, as metrics and as JSON."""

import math
from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric

from loadsel.forecast.model import Model
from loadsel.forecast.scorecard import METHODS
from loadsel.forecast.track import Forecast
from loadsel.snapshot import Snapshot
from loadsel.times import SECOND, format_duration, format_time
from loadsel_adapters.gauges import gauges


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
            for slot, horizon, bounds in _points(snapshot.outlook.servers)
            for bound, value in bounds.items()
        ),
    )
    yield gauges(
        "pool_forecast_load",
        "A pool's forecast total load: the median, and the 0.95 quantile as upper.",
        ["pool", "horizon", "bound"],
        (
            (snapshot.names[slot], horizon, bound, value)
            for slot, horizon, bounds in _points(snapshot.outlook.pools)
            for bound, value in bounds.items()
        ),
    )
    yield from _accuracy_metrics(snapshot)
    yield from _model_metrics(snapshot.model, snapshot.time)


def forecasts_json(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "origin": format_time(snapshot.outlook.servers.origin),
        "model": "prior" if snapshot.model.fitted_at is None else "fitted",
        "accuracy": _accuracy(snapshot),
        "servers": [
            {"pool": snapshot.pool_name(slot), "server": snapshot.names[slot], "horizon": horizon, **bounds}
            for slot, horizon, bounds in _points(snapshot.outlook.servers)
        ],
        "pools": [
            {"pool": snapshot.names[slot], "horizon": horizon, **bounds}
            for slot, horizon, bounds in _points(snapshot.outlook.pools)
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
    outlook = snapshot.outlook
    only_pools = len(outlook.pools.slots) and not len(outlook.servers.slots)
    forecast = outlook.pools if only_pools else outlook.servers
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
            for method in METHODS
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
