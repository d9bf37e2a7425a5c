"""Kills a daemon at random moments while several senders push to it, and looks for what it acknowledged."""

import io
import itertools
import json
import random
import threading
import time
from http.client import HTTPException

import pyarrow as pa
import pyarrow.parquet as pq

from tests.benchmarks.processes import loadsel_run
from tests.support import LOADSEL

SENDERS, MAX_REQUESTS = 3, 2000
# A checkpoint each second, so that kills land in those too.
HASTY = "import loadsel_daemon.state.store as s, loadsel_daemon.cli as c; s.CHECKPOINT_EVERY = 0; c.main()"


def lost_in(kills, folder, seed=0, after_each=lambda: None):
    """The number of samples that were acknowledged, and those of them that are not in the history."""
    chance, numbers, acknowledged = random.Random(seed), itertools.count(), set()
    start = int(time.time())

    def send(server, name):
        for _ in range(MAX_REQUESTS):
            number = next(numbers)  # each sample has a cell of its own: some past, some still open
            second = start - number // 2 if number % 2 else int(time.time()) + 1
            row = {"timestamp": second, "server": name if number % 2 else f"live-{number % 499}"}
            if (second, row["server"]) in cells:
                continue
            cells.add((second, row["server"]))
            try:
                server.request("/v1/samples", json.dumps(row | {"players": number}))
            except (OSError, HTTPException):
                return
            acknowledged.add((second, row["server"], number))

    cells = set()
    for left in reversed(range(kills + 1)):
        flags = ("--step", "1s", "--horizon", "5s", "--retention", "2d")
        with loadsel_run(*flags, folder=folder, program=[LOADSEL[0], "-c", HASTY]) as server:
            if not left:
                rows = pq.read_table(io.BytesIO(server.request("/v1/history")))
                break
            senders = [threading.Thread(target=send, args=(server, f"past-{n}")) for n in range(SENDERS)]
            for sender in senders:
                sender.start()
            time.sleep(chance.uniform(0.05, 1.3))
        for sender in senders:
            sender.join()
        after_each()
    seconds = [time // 1000 for time in rows["timestamp"].cast(pa.int64()).to_pylist()]
    stored = set(zip(seconds, rows["server"].to_pylist(), rows["players"].to_pylist(), strict=True))
    return len(acknowledged), acknowledged - stored
