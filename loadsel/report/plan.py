"""A capacity plan as a page, and the parts of it that other pages show."""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup

from loadsel.capacity_plan import CapacityPlan, PoolHours
from loadsel.report.charts import Line, time_chart
from loadsel.report.page import format_percent, render_page
from loadsel.times import HOUR, SECOND, format_duration, format_time
from loadsel.wording import counted, format_number, printable

MAX_HOURS_BEHIND = 168


class Summary(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]  # one for each pool
    verdict: str


def plan_report(plan: CapacityPlan) -> str:
    charts = {each.pool: plan_chart(plan, each, width=1040, height=260) for each in plan.pools}
    values = {"summary": plan_summary(plan), "charts": charts, "local": local_time}
    return render_page("plan.html", "loadsel plan", plan=plan, **values)


def plan_chart(plan: CapacityPlan, pool: PoolHours, width: int = 520, height: int = 170) -> Markup:
    """The pool's last days, then its forecast between both bounds, under what its servers will carry."""
    behind = pool.times[0] // HOUR + np.arange(-min(plan.hours, MAX_HOURS_BEHIND), 0)
    before, after = np.full(len(behind), np.nan), np.full(plan.hours, np.nan)
    lower, median, upper, seats = (
        np.append(before, ahead)
        for ahead in (pool.lower, pool.median, pool.upper, pool.servers * (pool.capacity or np.nan))
    )
    lines = [
        Line("Load", np.append(plan.outlook.forecaster.totals[pool.pool].read(behind), after), "actual"),
        Line("Forecast, with both bounds", median, "forecast", upper, lower),
        *([] if np.isnan(seats).all() else [Line("What the planned servers carry", seats, "supply")]),
    ]
    return time_chart(np.append(behind * HOUR, pool.times), lines, width, height)


def plan_summary(plan: CapacityPlan) -> Summary:
    rows = []
    for each in plan.pools:
        coverage = plan.outlook.coverage.get(each.pool)
        highest = (np.fmax.reduce(hours) for hours in (each.median, each.upper, each.servers))
        figures = map(format_number, (*highest, each.server_hours, each.cost))
        rows.append([printable(each.pool), *figures, format_percent(coverage and coverage.upper, 0)])
    hours, costs = (
        [value for each in plan.pools if (value := getattr(each, name)) is not None]
        for name in ("server_hours", "cost")
    )
    verdict = f"The plan takes {counted(sum(hours), 'server-hour')}"
    verdict += f", which cost {format_number(sum(costs))}." if costs else ". Set a price to see their cost."
    return Summary(
        title=f"The {format_duration(plan.hours * HOUR)} from {format_time(plan.time)}",
        headings=["Pool", "Peak load", "Upper bound", "Most servers", "Server-hours", "Cost", "Coverage"],
        rows=rows,
        verdict=verdict if hours else "No pool is sized. Set a capacity to see its servers.",
    )


def local_time(time: int, timezone: str) -> datetime:
    return datetime.fromtimestamp(time // SECOND, ZoneInfo(timezone))
