"""A snapshot's forecasts and chosen features, as JSON."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from loadsel.forecast.long_range.tracker import is_long
from loadsel.forecast.stream import Forecast
from loadsel.snapshot import Snapshot
from loadsel.times import format_duration, format_time


def forecasts_json(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "origin": format_time(snapshot.server_forecast.origin),
        "model": "prior" if snapshot.model.fitted_at is None else "fitted",
        "accuracy": accuracy_by_horizon(snapshot),
        "servers": [
            {"pool": snapshot.pool_name(slot), "server": snapshot.names[slot], "horizon": horizon, **bounds}
            for slot, horizon, bounds in points(snapshot.server_forecast)
        ],
        "pools": [
            {"pool": snapshot.names[slot], "horizon": horizon, **bounds}
            for slot, horizon, bounds in points(snapshot.pool_forecast)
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


def accuracy_by_horizon(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """By horizon, of the servers; or of the pools, in a fleet whose servers have no forecasts."""
    servers, pools = snapshot.server_forecast, snapshot.pool_forecast
    forecast = pools if len(pools.slots) and not len(servers.slots) else servers
    accuracy, by_horizon, settings = forecast.accuracy, {}, snapshot.settings
    is_far = is_long(forecast.horizons // settings.step, settings)
    for at, horizon in enumerate(forecast.horizons.tolist()):
        is_checked = not math.isnan(accuracy.coverage[at])
        on_history = snapshot.outlook.overall_coverage if is_far[at] and not is_checked else None
        by_horizon[format_duration(horizon)] = {
            "serving": accuracy.serving[at],
            "errors": {method: float(error[at]) for method, error in accuracy.errors.items() if is_checked},
            "coverage": float(accuracy.coverage[at]) if is_checked else on_history,
        }
    return by_horizon


def points(forecast: Forecast) -> Iterator[tuple[int, str, dict[str, float]]]:
    horizons = [format_duration(horizon) for horizon in forecast.horizons.tolist()]
    quantiles = np.dstack([forecast.lower, forecast.median, forecast.upper]).tolist()
    for slot, by_horizon in zip(forecast.slots.tolist(), quantiles, strict=True):
        for horizon, (lower, median, upper) in zip(horizons, by_horizon, strict=True):
            yield slot, horizon, {"lower": lower, "median": median, "upper": upper}
