"""Memory, disk and series over a simulated month of servers that come and go, with a retention of 7 days.

About 100 servers report 5 metrics at each step, and arrive an hour at a time. Refits, which run in a process
of their own, are left out.
"""

import asyncio
import os
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, HOUR, MINUTE, SECOND
from loadsel_daemon.config import Config
from loadsel_daemon.process import tune_process
from loadsel_daemon.service import Service
from loadsel_daemon.state.store import StateStore
from tests.benchmarks.processes import mebibytes
from tests.support import MONDAY

SERVERS, STEP, DAYS = 100, 5 * MINUTE, (10, 20, 30)
FLEETS = {"10% replaced daily": (10 * DAY, "elastic"), "20-minute servers": (20 * MINUTE, "session")}


def rows(until, life, chance):
    times, places = (
        a.ravel() for a in np.meshgrid(np.arange(until - HOUR, until, STEP) + STEP, range(SERVERS))
    )
    generations = (times + places * life // SERVERS) // life
    names = [f"s{place}-{generation}" for place, generation in zip(places, generations, strict=True)]
    metrics = {
        name: chance.integers(1, 80, len(times)) for name in ("players", "cpu", "tick", "memory", "joins")
    }
    return pa.table({"timestamp": times // SECOND, "server": names, **metrics})


async def month(name, folder):
    life, kind = FLEETS[name]
    config, now = Config.checked({"retention": "7d", "capacity": 100, "kind": kind}), MONDAY
    chance = np.random.default_rng(0)
    with closing(StateStore(folder, config)) as store:
        service = Service(config, lambda: now, store)
        service.advisor.refit_job = lambda: None
        for until in range(MONDAY + HOUR, MONDAY + DAYS[-1] * DAY + 1, HOUR):
            now = until + 10 * SECOND
            await service.ingest(batch_from_rows(rows(until, life, chance), config))
            await service.cycle()
            if (day := (until - MONDAY) / DAY) in DAYS:
                disk = sum(path.stat().st_size for path in folder.rglob("*")) / 2**20
                series, known = (
                    service.responses.metrics.count(b"\nloadsel_"),
                    len(service.advisor._store.index.servers),
                )
                print(
                    f"{name:20}{day:4.0f}{mebibytes(os.getpid()):12.0f}{disk:10.1f}{series:8}{known:9}",
                    flush=True,
                )


if __name__ == "__main__":
    tune_process()
    print(f"{'fleet':20} day  memory MiB  disk MiB  series  servers")
    for fleet in FLEETS:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(month(fleet, Path(scratch)))
