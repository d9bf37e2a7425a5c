"""The report of a replay."""

import json
from textwrap import shorten
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from loadsel.arrays import Ints
from loadsel.replay.backtest import Backtest
from loadsel.report.charts import Line, time_chart
from loadsel.report.comparisons import comparisons
from loadsel.report.page import render_page
from loadsel.settings import Settings
from loadsel.simulation.scenario import AS_RECORDED
from loadsel.tables import at_shortest_horizon, on_grid, split_by, times_of
from loadsel.times import DAY, SECOND

MAX_POOLS, MAX_SERVERS, MAX_ROWS = 24, 12, 20
MAX_SETTING = 400  # characters, as a setting may list every server
CHART_STEPS = 500  # about one for each pixel


class Figure(NamedTuple):
    name: str
    chart: Markup


def replay_report(findings: Backtest, source: str = "", run: str = "") -> str:
    """`source` names the trace, and `run` this replay among those of a sweep."""
    result, step = findings, findings.settings.step
    totals, servers = at_shortest_horizon(result.pool_forecasts), at_shortest_horizon(result.forecasts)
    origins = times_of(totals if len(totals) else servers, "origin")
    grid = np.arange(origins.min(), origins.max() + 1, step) if len(origins) else origins
    recent = grid[-max(CHART_STEPS, DAY // step) :]
    latest = result.features.filter(
        pc.equal(result.features["timestamp"], pc.max(result.features["timestamp"]))
    )
    runs = result.features.group_by("feature").aggregate([([], "count_all")]).to_pydict()
    pool_figures = _pool_figures(findings, totals, grid)
    scaling = findings.simulation.scaling if findings.simulation else []
    pools = [*map(findings.settings.pool, totals["pool"].unique().to_pylist())]
    return render_page(
        "replay.html",
        "loadsel replay",
        settings=findings.settings,
        source=source,
        run=run,
        given=described(findings.settings),
        simulation=findings.simulation,
        is_recorded=any(outcome.policy == AS_RECORDED for outcome in scaling),
        could_drain=any(p.is_sized and p.advises_servers and p.steers_logins and not p.drains for p in pools),
        has_packed=any(pool.packs for pool in pools),
        tables=comparisons(findings),
        span=[f"{time:%Y-%m-%d %H:%M}" for time in grid[[0, -1]].astype("M8[ms]").tolist()]
        if len(grid)
        else [],
        pool_count=len(totals["pool"].unique()),
        server_count=len(servers["server"].unique()),
        pools=pool_figures,
        recent_pools=_pool_figures(findings, totals, recent) if len(recent) < len(grid) else [],
        servers=_server_figures(findings, servers, recent),
        breaches=findings.alerts.breaches[-MAX_ROWS:].to_pylist()[::-1],
        breach_count=len(findings.alerts.breaches),
        actions=result.actions[-MAX_ROWS:].to_pylist()[::-1],
        action_count=len(result.actions),
        features=latest[:MAX_ROWS].to_pylist(),
        kept_in=dict(zip(runs["feature"], runs["count_all"], strict=True)),
        selections=len(result.features["timestamp"].unique()),
    )


def described(settings: Settings) -> list[str]:
    """Each setting that was given."""
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in settings.given().items()}
    return [shorten(f"{name} = {value}", MAX_SETTING) for name, value in values.items()]


def _pool_figures(findings: Backtest, totals: pa.Table, grid: Ints) -> list[Figure]:
    sizes, figures = dict(split_by(findings.capacity, "pool")), []
    for name, rows in _busiest(totals, "pool", MAX_POOLS):
        lines = _forecast_lines(rows, grid)
        if (size := sizes.get(name)) is not None:
            carried = pc.multiply(size["desired"], size["capacity"])
            lines.insert(0, Line("Advised capacity", on_grid(grid, times_of(size), carried), "supply"))
        figures.append(Figure(name, time_chart(grid, lines)))
    return figures


def _server_figures(findings: Backtest, forecasts: pa.Table, grid: Ints) -> list[Figure]:
    figures = []
    shown = forecasts.filter(times_of(forecasts, "origin") >= grid[0]) if len(grid) else forecasts
    for name, rows in _busiest(shown, "server", MAX_SERVERS):
        lines, limit = _forecast_lines(rows, grid), findings.limits.get(name)
        if limit and limit < 3 * pc.max(rows["load"]).as_py():  # a far limit would flatten the rest
            lines.append(Line("Limit", np.full(len(grid), limit), "limit"))
        figures.append(Figure(name, time_chart(grid, lines)))
    return figures


def _busiest(forecasts: pa.Table, column: str, most: int) -> list[tuple[str, pa.Table]]:
    peaks = forecasts.group_by(column).aggregate([("load", "max")])
    names = peaks.sort_by([("load_max", "descending"), (column, "ascending")])[column][:most]
    rows = dict(split_by(forecasts.filter(pc.is_in(forecasts[column], names)), column))
    return [(name, rows[name]) for name in names.to_pylist()]


def _forecast_lines(rows: pa.Table, grid: Ints) -> list[Line]:
    origins = times_of(rows, "origin")
    due = origins + np.asarray(rows["horizon"]) * SECOND
    median, upper = (on_grid(grid, due, rows[bound]) for bound in ("median", "upper"))
    return [
        Line("Forecast", median, "forecast", upper),
        Line("Actual", on_grid(grid, origins, rows["load"]), "actual"),
    ]
