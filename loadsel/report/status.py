"""The daemon's status page. However large the fleet, it shows a bounded part: what most needs a look."""

from base64 import b64encode
from collections.abc import Iterator
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files

import numpy as np
from markupsafe import Markup

from loadsel.arrays import Ints
from loadsel.report.charts import Line, time_chart
from loadsel.report.overview import Overview, PoolRow, ServerRow
from loadsel.report.page import render_page
from loadsel.snapshot import Snapshot

MAX_SERVERS = 12
CHART_SIZE = {"width": 340, "height": 140}
MAX_LIMIT_SHOWN = 4  # times the peak; a farther one would flatten the rest


def status_page(snapshot: Snapshot, find: str = "", simulated: bool = False, stale: bool = False) -> str:
    settings = snapshot.settings
    horizon = settings.horizon_steps[-1] * settings.step
    overview = Overview(snapshot, horizon, find)
    servers, server_count = overview.servers(MAX_SERVERS)
    script, script_hash = _script()
    return render_page(
        "status.html",
        "loadsel",
        snapshot=snapshot,
        settings=settings,
        horizon=horizon,
        overview=overview,
        actions=overview.actions(),
        problems=overview.problems(),
        pools=overview.pools(),
        # A session pool's load is a count of servers.
        adds_up=all(pool.load == settings.load and not pool.counts_sessions for pool in settings.every_pool),
        servers=servers,
        server_count=server_count,
        chart=partial(_chart, snapshot),
        find=find,
        simulated=simulated,
        stale=stale,
        script=script,
        script_hash=script_hash,
    )


def _chart(snapshot: Snapshot, row: PoolRow | ServerRow) -> Markup:
    recent = snapshot.recent
    forecast = snapshot.pool_forecast if isinstance(row, PoolRow) else snapshot.server_forecast
    past = recent.demand[row.slot] if row.slot < len(recent.demand) else np.empty(0)
    if not len(known := np.flatnonzero(~np.isnan(past))):
        return Markup('<p class="note">The chart begins when a step ends with a reading.</p>')
    step = recent.times[1] - recent.times[0]
    times = np.arange(recent.times[known[0]], forecast.origin + forecast.horizons[-1] + 1, step)
    actual = np.pad(past[known[0] :], (0, len(times) - len(past) + known[0]), constant_values=np.nan)
    lines = [Line("Actual", actual, "actual")]
    for at in np.flatnonzero(forecast.slots == row.slot):
        due = forecast.origin + np.append(0, forecast.horizons)
        median, upper = (
            np.interp(times, due, np.append(past[known[-1]], bound[at]), left=np.nan)
            for bound in (forecast.median, forecast.upper)
        )
        lines.append(Line("Forecast", median, "forecast", upper))
    farthest = MAX_LIMIT_SHOWN * past[known].max()
    lines += [line for line in _ceilings(row, times, forecast.origin) if line.values[-1] < farthest]
    return time_chart(times, lines, **CHART_SIZE)


def _ceilings(row: PoolRow | ServerRow, times: Ints, origin: int) -> Iterator[Line]:
    if isinstance(row, ServerRow):
        yield Line("Limit", np.full(len(times), row.limit), "limit")
        return
    yield Line("Capacity", np.full(len(times), row.capacity), "limit")
    if (plan := row.plan).capacity and plan.desired is not None and plan.desired != plan.current:
        yield Line("Advised", np.where(times >= origin, plan.desired * plan.capacity, np.nan), "supply")


@cache
def _script() -> tuple[Markup, str]:
    """With its hash, by which the page's policy lets it alone run."""
    source = files("loadsel.report").joinpath("templates/status.js").read_text(encoding="utf-8")
    return Markup(source), b64encode(sha256(source.encode()).digest()).decode()
