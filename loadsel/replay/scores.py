"""How a replay's forecasts and warnings fared, beside naive baselines and plain thresholds."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints, paired, run_ends
from loadsel.clock import Clock
from loadsel.forecast.features.history_reader import yesterday
from loadsel.replay.recorder import CLOSE, Replay
from loadsel.settings import Settings
from loadsel.tables import times_of
from loadsel.telemetry.batch import as_names, name_codes
from loadsel.times import DAY, HOUR, SECOND

THRESHOLDS = (CLOSE, 0.9)


@dataclass(frozen=True)
class Score:
    """Mean absolute errors at one horizon, all over the same forecasts."""

    horizon_seconds: int
    forecasts: int
    error: float
    last_value_error: float
    yesterday_error: float
    coverage: float  # the share of readings at or under their upper bound


def score(forecasts: pa.Table, settings: Settings) -> list[Score]:
    """A score for each horizon at which some forecast could be checked against a later reading."""
    scores, clock = [], Clock(settings.step, settings.timezone)
    for horizon in sorted(pc.unique(forecasts["horizon"]).to_pylist()):
        rows = forecasts.filter(pc.equal(forecasts["horizon"], horizon))
        servers = name_codes(as_names(rows["server"], len(rows)))
        origins, ahead = times_of(rows, "origin") // settings.step, horizon * SECOND // settings.step
        median, upper, last = (np.asarray(rows[name]) for name in ("median", "upper", "load"))
        read = partial(_readings, pa.array(paired(origins, servers)), pa.array(last))
        actual = read(servers, origins + ahead)
        if (known := ~np.isnan(actual)).any():
            guesses = (median, last, yesterday(read, clock, servers, origins, np.array([ahead]), last)[0])
            error, last_error, yesterday_error = (float(np.abs(actual - g)[known].mean()) for g in guesses)
            coverage = float((actual <= upper)[known].mean())
            scores.append(Score(horizon, int(known.sum()), error, last_error, yesterday_error, coverage))
    return scores


def _readings(keys: pa.Array, load: pa.Array, servers: Ints, steps: Ints) -> Floats:
    """The load of these servers at these steps; NaN where there was no reading."""
    wanted = paired(steps, servers)
    return np.asarray(load.take(pc.index_in(wanted.ravel(), keys))).reshape(wanted.shape)


@dataclass(frozen=True)
class AlertScore:
    alert: str
    caught: int
    missed: int
    median_lead_seconds: float | None
    false_alarms_a_day: float
    alert_hours_a_day: float  # added up over servers; an alert that is always on would catch everything


@dataclass(frozen=True)
class Alerts:
    scores: list[AlertScore]  # loadsel's first; none if no server has a limit
    breaches: pa.Table  # the first step of each, with loadsel's `lead_seconds`, or null if it was missed
    under_way: int  # those that had begun when the trace did, which every alert misses


def score_alerts(result: Replay, settings: Settings) -> Alerts:
    """A breach is new after the longest horizon without one, and caught by an alert in that time."""
    pressure, reach = result.pressure, settings.horizon_steps[-1]
    origins = pc.min_max(result.forecasts["origin"].cast(pa.int64())).as_py()
    first, last = (origins[end] or 0 for end in ("min", "max"))
    steps = (last - first) // settings.step + 1
    near, warned = _positions([pressure, result.warnings], first, settings.step, steps + 2 * reach)
    order = np.argsort(near)
    near, share = near[order], np.asarray(pressure["share"])[order]
    breached = near[share >= 1]
    onsets = np.flatnonzero(np.diff(breached, prepend=-reach - 1) > reach)
    under_way = int(np.count_nonzero(breached % (steps + 2 * reach) == 0))

    def leads(alerts: Ints) -> Floats:
        earliest = np.append(alerts, np.inf)[np.searchsorted(alerts, breached[onsets] - reach)]
        return np.where(
            earliest < breached[onsets], (breached[onsets] - earliest) * settings.step / SECOND, np.nan
        )

    def score(name: str, alerts: Ints) -> AlertScore:
        lead, days = leads(alerts), steps * settings.step / DAY
        caught = lead[~np.isnan(lead)]
        # A long alert is judged a reach at a time, or one that is always on would never be false.
        began = np.maximum.accumulate(np.where(np.diff(alerts, prepend=-2) > 1, alerts, 0))
        starts = np.flatnonzero((alerts - began) % reach == 0)
        begun, ended = alerts[starts], alerts[run_ends(starts, len(alerts))]
        false = np.searchsorted(breached, begun - 1) == np.searchsorted(breached, ended + reach, side="right")
        median = float(np.quantile(caught, 0.5, method="lower")) if len(caught) else None
        hours = len(alerts) * settings.step / HOUR
        return AlertScore(
            name, len(caught), len(lead) - len(caught), median, int(false.sum()) / days, hours / days
        )

    warned = np.sort(warned)
    scores = [score("loadsel", warned)]
    scores += [score(f"Threshold at {level:.0%} of the limit", near[share >= level]) for level in THRESHOLDS]
    breaches = pressure.take(order[share >= 1][onsets]).append_column(
        "lead_seconds", pa.array(leads(warned), from_pandas=True)
    )
    has_limits = result.limits or any(pool.limits and not pool.totals for pool in settings.every_pool)
    return Alerts(scores if has_limits else [], breaches.sort_by("timestamp"), under_way)


def _positions(tables: list[pa.Table], first: int, step: int, spacing: int) -> list[Ints]:
    """Each row's place on one line of steps, along which every server's metrics lie `spacing` apart."""
    rows = pa.concat_tables(table.select(["server", "metric", "timestamp"]) for table in tables)
    server, metric = (
        name_codes(as_names(rows[name], len(rows))).astype(int) for name in ("server", "metric")
    )
    series = server * (metric.max(initial=0) + 1) + metric
    places = series * spacing + (times_of(rows) - first) // step
    return np.split(places, np.cumsum([len(table) for table in tables[:-1]]))
