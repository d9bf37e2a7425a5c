"""A snapshot's forecasts and chosen features, as metrics and as JSON."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import Metric

from loadsel.forecast.track import Forecast
from loadsel.snapshot import Snapshot
from loadsel.times import format_duration, format_time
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
    yield gauges(
        "feature_importance",
        "A kept feature's share of the importance of all kept features.",
        ["feature", "metric"],
        ((feature.name, feature.metric, feature.importance) for feature in snapshot.model.features),
    )


def forecasts_json(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "origin": format_time(snapshot.outlook.servers.origin),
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
        "features": [{"rank": rank, **kept._asdict()} for rank, kept in enumerate(model.features, start=1)],
    }


def _points(forecast: Forecast) -> Iterator[tuple[int, str, dict[str, float]]]:
    horizons = [format_duration(horizon) for horizon in forecast.horizons.tolist()]
    rows = zip(forecast.slots.tolist(), forecast.median.tolist(), forecast.upper.tolist(), strict=True)
    for slot, medians, uppers in rows:
        for horizon, median, upper in zip(horizons, medians, uppers, strict=True):
            yield slot, horizon, {"median": median, "upper": upper}
