"""Collects what the engine said during a replay, as tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array
from loadsel.balance.plan import PoolPlan
from loadsel.forecast.model import Model
from loadsel.forecast.track import Forecast
from loadsel.telemetry.roster import Roster
from loadsel.telemetry.rows import UTC_TIME
from loadsel.times import SECOND

FORECASTS = pa.schema(
    {"server": pa.string(), "origin": UTC_TIME, "horizon": pa.int64()}
    | dict.fromkeys(("median", "upper", "load"), pa.float64())
)
CAPACITY = pa.schema({"pool": pa.string(), "timestamp": UTC_TIME, "desired": pa.int64()})
FEATURES = pa.schema(
    {"timestamp": UTC_TIME, "feature": pa.string(), "metric": pa.string(), "rank": pa.int64()}
)


class Recording:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._forecasts: list[tuple[Array, ...]] = []
        self._sizes: list[tuple[str, int, int]] = []
        self._features: list[tuple[int | None, str, str, int]] = []

    def add_forecast(self, forecast: Forecast) -> None:
        """Keep the forecasts of the servers that had a reading at the origin."""
        row, horizon = np.nonzero(~np.isnan(forecast.median + forecast.observed[:, None]))
        self._forecasts.append(
            (
                np.array(self._roster.names, object)[forecast.slots[row]],
                np.full(len(row), forecast.origin),
                forecast.horizons[horizon] // SECOND,
                forecast.median[row, horizon],
                forecast.upper[row, horizon],
                forecast.observed[row],
            )
        )

    def add_plans(self, time: int, plans: list[PoolPlan]) -> None:
        self._sizes += [(plan.pool, time, plan.desired) for plan in plans if plan.desired is not None]

    def add_model(self, model: Model) -> None:
        ranked = enumerate(model.features, start=1)
        self._features += [(model.fitted_at, feature.name, feature.metric, rank) for rank, feature in ranked]

    def forecasts(self) -> pa.Table:
        return pa.table(
            [np.concatenate(parts) for parts in zip(*self._forecasts, strict=True)], schema=FORECASTS
        )

    def capacity(self) -> pa.Table:
        return _table(self._sizes, CAPACITY)

    def features(self) -> pa.Table:
        return _table(self._features, FEATURES)


def _table(rows: Sequence[tuple[object, ...]], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))
