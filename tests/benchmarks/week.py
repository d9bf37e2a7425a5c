"""What a plan costs. With a recording of Old School RuneScape's total, also what declaring events gains."""

import sys
import time
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loadsel import Advisor, backtest
from loadsel.tables import times_of
from loadsel.times import HOUR, MINUTE, time_of
from tests.test_capacity_plan import trace

POOLS = 100
SETTINGS = {"capacity": 500, "boot": "15m", "totals": True, "selector": "all", "refit_every": "7d"}
UPDATES = {"kind": "update", "start": "2026-01-21T11:30", "timezone": "Europe/London", "repeat": "weekly"}
SURGE = {"kind": "launch", "start": "2026-04-15T10:45:00Z", "lasts": "3h"}


def plan_cost():
    advisor = Advisor(step="1h", capacity=100, totals=True, retention="56d")
    advisor.observe(pa.concat_tables(trace(56, pool=f"pool-{number}") for number in range(POOLS)))
    snapshot = advisor.cycle(time_of(trace(56)["timestamp"][-1].as_py()) + MINUTE)
    for name, make in (
        ("the table of 14 days", lambda: snapshot.capacity_plan("14d").table),
        ("then its JSON, with coverage", lambda: snapshot.capacity_plan("14d").to_dict()),
    ):
        began = time.process_time()
        make()
        print(f"{POOLS} pools, {name}: {time.process_time() - began:.2f} CPU s")


def outcome(rows, starts, hours, events):
    """From half an hour before each start: shortage and spare seats, and the error 15 minutes ahead."""
    result = backtest(rows, events=events, horizon="15m", **SETTINGS)
    times, load = times_of(result.forecasts, "origin"), result.forecasts["load"].to_numpy()
    paid = SETTINGS["capacity"] * np.interp(times, times_of(result.capacity), result.capacity["desired"])
    at = np.flatnonzero(
        ((times > starts[:, None] - HOUR // 2) & (times <= starts[:, None] + hours * HOUR)).any(0)
    )
    ready = np.min([paid[at - ago] for ago in range(1, 5)], axis=0)
    short, spare = (
        np.maximum(gap, 0).sum() / load[at].sum() for gap in (load[at] - ready, paid[at - 1] - load[at])
    )
    error = np.abs(result.forecasts["median"].to_numpy()[at - 3] - load[at]).mean()
    return f"shortage {short:.2%}, spare {spare:.1%}, error {error:,.0f}"


def event_gains(path):
    rows = pq.read_table(path)

    def between(*days):
        since, until = (datetime.fromisoformat(f"2026-{day}T00:00Z") for day in days)
        return rows.filter((pc.field("timestamp") > since) & (pc.field("timestamp") <= until))

    starts = np.array(
        [
            time_of(datetime.fromisoformat(f"2026-{day}T11:30Z"))
            for day in ("02-04", "02-11", "02-18", "02-25")
        ]
    )
    for name, events in (("not declared", []), ("declared", [UPDATES])):
        print(f"Weekly updates, {name}: {outcome(between('01-20', '02-26'), starts, 2, events)}", flush=True)
    starts = np.array([time_of(datetime.fromisoformat(SURGE["start"]))])
    for name, events in (
        ("not declared", []),
        ("declared", [SURGE]),
        ("with a factor of 2", [SURGE | {"factor": 2}]),
    ):
        print(f"The surge, {name}: {outcome(between('04-09', '04-16'), starts, 3, events)}", flush=True)


if __name__ == "__main__":
    event_gains(sys.argv[1]) if sys.argv[1:] else plan_cost()
