"""How `load_drop` fares on a recording: `python -m tests.benchmarks.drops TRACE STEP [FROM UNTIL]`."""

import sys

import pandas as pd

from loadsel import Advisor
from loadsel.times import parse_duration

POOL = ""
BUSY = 50  # players; a fall from this many to none must be noted
IN_TIME, WARM_UP = pd.Timedelta("30min"), pd.Timedelta("2D")


def notes(rows, step):
    """The times at which each server, or the pool, had the note."""
    advisor, found = Advisor(step=step), {}
    advisor.refit_job = lambda: None  # the note does not use the model
    for time, part in rows.groupby(rows.timestamp.dt.ceil(pd.Timedelta(parse_duration(step), "ms"))):
        advisor.observe(part)
        for note in advisor.advise(time).plans[0].notes:
            if note.code == "load_drop":
                found.setdefault(note.server or POOL, []).append(time)
    return {server: pd.DatetimeIndex(times) for server, times in found.items()}


def main(trace, step, start="1971", end="2200"):
    rows = pd.read_parquet(trace, columns=["timestamp", "server", "players"]).dropna()
    rows = rows[(rows.timestamp >= start) & (rows.timestamp < end)].astype({"server": str})
    noted, every = notes(rows, step), pd.Timedelta(parse_duration(step), "ms")
    load = rows.groupby([rows.timestamp.dt.ceil(every), "server"]).players.mean().unstack().asfreq(every)
    since = load.index[0] + WARM_UP
    falls = ((load.shift() >= BUSY) & (load == 0))[since:].stack()
    falls = falls[falls].index
    caught = sum(
        any(time <= at <= time + IN_TIME for at in [*noted.get(POOL, []), *noted.get(name, [])])
        for time, name in falls
    )
    print(f"{(load.index[-1] - since).days} days; {caught} of {len(falls)} falls from {BUSY} to none noted")

    # An alarm is false if the load was not even a fifth below the highest of the hour before.
    load[POOL] = load.sum(axis=1, min_count=1)
    has_fallen = load < 0.8 * load.rolling(max(4 * every, pd.Timedelta("1h"))).max()
    for kind, names in (("pool", noted.keys() & {POOL}), ("server", noted.keys() - {POOL})):
        begun = [
            has_fallen.at[time, name]
            for name in names
            for time in noted[name].difference(noted[name] + every)
            if time >= since
        ]
        print(f"{kind}: {len(begun)} alarms, {begun.count(False)} false")


if __name__ == "__main__":
    main(*sys.argv[1:])
