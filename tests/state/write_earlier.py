"""Writes tests/state/earlier/format-N.tar.gz: a state folder as a crash leaves it, from simulated load.

Run `python -m tests.state.write_earlier` when the format's version goes up, and keep the older files for as
long as their formats can be read. Never rewrite one that was released: it is there to catch such changes.
"""

import asyncio
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import MINUTE, SECOND
from loadsel_daemon.config import Config
from loadsel_daemon.service import Service
from loadsel_daemon.state.folder import VERSION
from loadsel_daemon.state.store import StateStore
from tests.support import MONDAY

FOLDER = Path(__file__).with_name("earlier")
SETTINGS = {"step": "1m", "horizon": ["5m"], "capacity": 100}
MINUTES = 120  # the last is only in the log, and the one before only in the checkpoint
NOW = MONDAY + (MINUTES - 2) * MINUTE + 10 * SECOND


def rows():
    minutes, servers = np.divmod(np.arange(3, 3 * (MINUTES + 1)), 3)
    players = (40 + 10 * servers + 20 * np.sin(minutes / 9)).round()
    return pa.table(
        {
            "timestamp": (MONDAY + minutes * MINUTE) // SECOND,
            "server": [f"eu-{number}" for number in servers],
            "pool": ["eu"] * len(servers),
            "players": players,
            "cpu": players / 128,
        }
    )


async def write(folder):
    config = Config.checked(SETTINGS)
    with closing(StateStore(folder, config)) as store:
        service = Service(config, lambda: NOW, store)
        await service.ingest(batch_from_rows(rows()[:-3], config))
        await service.cycle()
        await service.refitting
        service.advisor.controls = replace(service.advisor.controls, paused=frozenset({"eu"}))
        await service.cycle()
        await service.ingest(batch_from_rows(rows()[-3:], config))


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(write(Path(scratch)))
        with tarfile.open(FOLDER / f"format-{VERSION}.tar.gz", "w:gz") as archive:
            archive.add(scratch, "state", filter=anonymous)
