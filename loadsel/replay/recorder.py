"""Collects what the engine said during a replay, as tables."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loadsel.advisor import Advisor
from loadsel.arrays import Floats, Ints
from loadsel.balance.plan import PoolPlan
from loadsel.balance.warnings import Limited, metric_of
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecast, Forecasts
from loadsel.telemetry.rows import UTC_TIME
from loadsel.times import SECOND

CLOSE = 0.8  # the share of a limit from which readings are kept

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()
_FORECAST = {"origin": UTC_TIME, "horizon": WHOLE, "median": REAL, "upper": REAL, "load": REAL, "pool": TEXT}
_OF_SERVER = {"pool": TEXT, "server": TEXT, "metric": TEXT, "timestamp": UTC_TIME}
COLUMNS = {
    "forecasts": {"server": TEXT} | _FORECAST,
    "totals": _FORECAST,
    "capacity": {"pool": TEXT, "timestamp": UTC_TIME, "desired": WHOLE, "current": WHOLE, "capacity": REAL},
    "features": {"timestamp": UTC_TIME, "feature": TEXT, "metric": TEXT, "rank": WHOLE},
    "actions": dict.fromkeys(("id", "pool", "kind", "server", "destination"), TEXT)
    | {"amount": WHOLE, "timestamp": UTC_TIME, "deadline": UTC_TIME, "expires": UTC_TIME, "reason": TEXT},
    "warnings": _OF_SERVER | {"seconds": WHOLE, "zone": TEXT},
    "pressure": _OF_SERVER | {"share": REAL},
}


@dataclass(frozen=True)
class Replay:
    forecasts: pa.Table
    totals: pa.Table  # forecasts of each pool's total
    capacity: pa.Table
    features: pa.Table
    actions: pa.Table  # each once, as it was issued
    warnings: pa.Table
    pressure: pa.Table  # each step's peak as a share of its limit, where that came close
    limits: dict[str, float]  # the load that each server could carry, as last known


class Recorder:
    def __init__(self, advisor: Advisor) -> None:
        self._advisor, self._index = advisor, advisor.buffer.index
        self._pending: list[Forecasts] = []
        self._pool_of = advisor.buffer.index.pool_of
        self._rows: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._tables: dict[str, list[pa.Table]] = defaultdict(list)
        self._limits: dict[str, float] = {}

    def add_forecasts(self, forecasts: Forecasts) -> None:
        if not self._pending:  # by the block's end, departed servers have no pool
            self._pool_of = self._advisor.buffer.index.pool_of.copy()
        self._pending.append(forecasts)

    def add_plans(self, now: int, plans: list[PoolPlan]) -> None:
        rows = self._rows
        for metric in self._advisor.planner.limited:
            self._add_pressure(now, metric)
        for plan in plans:
            if plan.desired is not None:
                rows["capacity"].append((plan.pool, now, plan.desired, plan.current, plan.capacity))
            rows["actions"] += [tuple(action) for action in plan.actions if action.issued == now]
            rows["warnings"] += [
                (plan.pool, w.server, w.metric, now, w.within // SECOND, w.zone) for w in plan.warnings
            ]
            if plan.servers:
                self._limits.update(zip(plan.servers, plan.limits.tolist(), strict=True))

    def add_model(self, model: Model) -> None:
        ranked = enumerate(model.features, start=1)
        self._rows["features"] += [(model.fitted_at, kept.name, kept.metric, rank) for rank, kept in ranked]

    def end_period(self) -> None:
        """Name the block's slots, before the next block can reuse them."""
        if pending := self._pending:
            horizons = np.array(self._advisor.settings.horizon_steps) * self._advisor.settings.step
            self._add_forecasts("forecasts", [forecasts.servers for forecasts in pending], horizons)
            self._add_forecasts("totals", [forecasts.pools for forecasts in pending], horizons)
        self._pending = []

    def result(self) -> Replay:
        tables = {}
        for name, columns in COLUMNS.items():
            from_rows = pa.Table.from_struct_array(pa.array(self._rows[name], pa.struct(columns)))
            tables[name] = pa.concat_tables([from_rows, *self._tables[name]]).combine_chunks()
        return Replay(**tables, limits={name: limit for name, limit in self._limits.items() if limit > 0})

    def _add_pressure(self, now: int, metric: Limited) -> None:
        names, slots = self._index.names, metric.forecast.slots
        # Cells are float32, so a reading exactly at its limit must be rounded alike.
        shares = metric.forecast.observed / metric.limit[slots].astype(np.float32)
        for slot, share in zip(
            slots[shares >= CLOSE].tolist(), shares[shares >= CLOSE].tolist(), strict=True
        ):
            pool = names[self._index.pool_of[slot]]
            name = metric_of(self._advisor.settings.pool(pool), metric.matrix)
            self._rows["pressure"].append((pool, names[slot], name, now, share))

    def _add_forecasts(self, table: str, issued: list[Forecast], horizons: Ints) -> None:
        """Keep the forecasts of the series that had a reading at the origin."""

        def joined(field: str) -> Floats:
            return np.concatenate([getattr(forecast, field) for forecast in issued])

        wanted = np.searchsorted(issued[0].horizons, horizons)
        median, upper, observed = joined("median")[:, wanted], joined("upper")[:, wanted], joined("observed")
        origins = np.repeat([forecast.origin for forecast in issued], [len(f.slots) for f in issued])
        row, horizon = np.nonzero(~np.isnan(median + observed[:, None]))
        names, slots = pa.array(self._index.names, TEXT), joined("slots")[row]
        columns = {
            "server": names.take(slots),
            "origin": origins[row],
            "horizon": horizons[horizon] // SECOND,
            "median": median[row, horizon],
            "upper": upper[row, horizon],
            "load": observed[row],
            "pool": names.take(self._pool_of[slots]),
        }
        self._tables[table].append(pa.table(columns, schema=pa.schema(COLUMNS[table])))
