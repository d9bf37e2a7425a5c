"""Collects what the engine said during a replay, as tables."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loadsel.balance.plan import PoolPlan
from loadsel.balance.warnings import Limited, metric_of
from loadsel.forecast.model import Model
from loadsel.settings import Settings
from loadsel.snapshot import Step
from loadsel.tables import COLUMNS, feature_table, forecast_table, table_of
from loadsel.telemetry.batch import CAPACITY
from loadsel.times import SECOND

CLOSE = 0.8  # the share of a limit from which readings are kept


@dataclass(frozen=True)
class Replay:
    """Everything that the advisor said over a trace."""

    forecasts: pa.Table
    pool_forecasts: pa.Table
    capacity: pa.Table
    pools: pa.Table  # each pool's demand and servers, as the trace has them
    features: pa.Table
    actions: pa.Table  # each once, as it was issued
    warnings: pa.Table
    pressure: pa.Table  # each step's peak as a share of its limit, where that came close
    limits: dict[str, float]  # the load that each server could carry, as last known


class Recorder:
    """Takes a replay's steps a period at a time, and gives its tables at the end."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rows: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._tables: dict[str, list[pa.Table]] = defaultdict(list)
        self._limits: dict[str, float] = {}

    def add_period(self, steps: list[Step]) -> None:
        """Within a period, slots keep their names."""
        _, names, pool_of, *_ = steps[0]
        for kind, field in (("forecasts", "servers"), ("pool_forecasts", "pools")):
            issued = [getattr(step.forecasts, field) for step in steps]
            self._tables[kind].append(forecast_table(kind, issued, names, pool_of, self._settings))
        for step in steps:
            for metric in step.limited:
                self._add_pressure(step, metric)
            for plan in step.plans:
                self._add_plan(step.time, plan)

    def add_model(self, model: Model) -> None:
        self._tables["features"].append(feature_table(model))

    def result(self) -> Replay:
        tables = {
            kind: pa.concat_tables([table_of(kind, self._rows[kind]), *self._tables[kind]]).combine_chunks()
            for kind in COLUMNS
        }
        return Replay(**tables, limits={name: limit for name, limit in self._limits.items() if limit > 0})

    def _add_plan(self, now: int, plan: PoolPlan) -> None:
        rows = self._rows
        if plan.desired is not None:
            rows["capacity"].append((plan.pool, now, plan.desired, plan.current, plan.capacity))
        # In an outage the plan provides for players who are not there. Those on silent servers are.
        is_outage = any(note.code == "load_drop" and not note.server for note in plan.notes)
        demand = plan.load if is_outage or plan.load is None else plan.demand
        rows["pools"].append((plan.pool, now, demand, plan.capacity, plan.current, plan.draining))
        rows["actions"] += [tuple(action) for action in plan.actions if action.issued == now]
        rows["warnings"] += [
            (plan.pool, w.server, w.metric, now, w.within // SECOND, w.zone) for w in plan.warnings
        ]
        self._limits.update(zip(plan.servers, plan.limits.tolist(), strict=True))

    def _add_pressure(self, step: Step, metric: Limited) -> None:
        slots, peak = metric.forecast.slots, metric.forecast.observed
        if metric.matrix == CAPACITY:  # what is forecast there is the step's mean, with any queue
            peak = np.fmax(peak, step.peak_load)
        # Cells are float32, so a reading exactly at its limit must be rounded alike.
        shares = peak / metric.limit[slots].astype(np.float32)
        close = shares >= CLOSE
        for slot, share in zip(slots[close].tolist(), shares[close].tolist(), strict=True):
            pool = step.names[step.pool_of[slot]]
            name = metric_of(self._settings.pool(pool), metric.matrix)
            self._rows["pressure"].append((pool, step.names[slot], name, step.time, share))
