"""What a fleet costs: 30 metrics a server each 15 s, at a step of 5m, with 28 days of load already stored.

The daemon's clock is in this script's hand, and moves on 15 s as soon as a report has been planned on. So one
whole step, with its fold, forecast and checkpoint, takes under a minute, and a refit runs beside it. All the
while one client asks for /metrics and another calls the Agones webhook. Last comes a restart at the worst
moment: after a kill with a whole step in the log. Give fleet sizes as arguments.
"""

import json
import os
import re
import struct
import sys
import tempfile
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from loadsel import Advisor
from loadsel.telemetry.blocks import Block, usual_width
from loadsel.times import DAY, HOUR, MINUTE, SECOND
from loadsel_daemon.state.archive import Archive
from loadsel_daemon.state.folder import Folder
from tests.benchmarks.ingest import METRICS, arrow, json_lines
from tests.benchmarks.processes import loadsel_run, mebibytes
from tests.support import LOADSEL, MONDAY, eventually, loadsel

STEP, EVERY, POOLS = 5 * MINUTE, 15 * SECOND, 10
PERIOD = Advisor().period_steps * STEP
NOW = (MONDAY + 12 * HOUR) // PERIOD * PERIOD  # when a refit may begin
SIGNAL_DAYS = 2  # as much as fits in memory at 10,000 servers
REVIEW = json.dumps(
    {"request": {"uid": "u", "name": "pool-0", "status": {"replicas": 9, "allocatedReplicas": 5}}}
)
ON_OUR_CLOCK = (
    "import mmap, sys, time, loadsel_daemon.cli as cli;"
    "clock = mmap.mmap((file := open(sys.argv.pop(1), 'r+b')).fileno(), 8);"
    "time.time_ns = lambda: int.from_bytes(clock[:8], 'little') * 10**6; cli.main()"
)


def load_at(times, servers, chance):
    day = 2 * np.pi * (np.asarray(times) / DAY + np.arange(servers)[:, None] % POOLS / POOLS)
    return (50 + 30 * np.sin(day) + 8 * chance.random(day.shape)).round().astype(np.float32)


def store_history(path, names, chance):
    pools = [f"pool-{n % POOLS}" for n in range(len(names))]
    servers, owners = pa.array([*names, *[None] * POOLS]), pa.array([*pools, *pools[:POOLS]])
    width, end = usual_width(len(names) * len(METRICS), STEP), NOW // STEP + 1
    with closing(Folder(path)) as folder:
        archive = Archive(folder, STEP)
        for first in reversed(range(end - 28 * DAY // STEP, end, width)):
            load = load_at(np.arange(first, first + width) * STEP, len(names), chance)
            totals, none = (
                load.reshape(-1, POOLS, width).sum(axis=0),
                np.full((POOLS, width), np.nan, np.float32),
            )
            metrics = {
                "players": np.vstack([load, none]),
                ":total:players": np.vstack([load * np.nan, totals]),
            }
            for name in METRICS[1:] if (end - first) * STEP <= SIGNAL_DAYS * DAY else ():
                metrics[name] = np.vstack([load + 99 * chance.random(load.shape, np.float32), none])
            archive.add(Block(first, first + width, servers, owners, metrics))


def report(at, names, chance, encode=json_lines):
    numbers = chance.uniform(0, 500, (len(names), len(METRICS))).round(2)
    numbers[:, :1] = load_at([at], len(names), chance)
    return [encode(at, names[n : n + 500], numbers[n : n + 500]) for n in range(0, len(names), 500)]


def measure(size, scratch):
    names, chance = [f"world-{n}" for n in range(size)], np.random.default_rng(size)
    store_history(scratch / "state", names, chance)
    times = range(NOW + 20 * SECOND, NOW + STEP + 21 * SECOND, EVERY)
    reports = [report(at, names, chance) for at in times]
    (clock := scratch / "clock").write_bytes(struct.pack("<q", NOW + 5 * SECOND))
    began, program = time.monotonic(), [LOADSEL[0], "-c", ON_OUR_CLOCK, clock]
    run = partial(loadsel_run, "--capacity", "100", folder=scratch, program=program)
    with run() as server, clock.open("r+b", 0) as hand:
        done = threading.Event()
        memory, waits, cycled = [], {"/metrics": [], "/v1/agones": []}, [0]

        def probe(path, body, pause):
            while not done.wait(pause):
                asked = time.perf_counter()
                answer = server.request(path, body)
                waits[path].append(time.perf_counter() - asked)
                memory.append(mebibytes(server.process.pid))
                if made := re.search(rb"\nloadsel_cycle_timestamp_seconds (\d+)", answer[-20_000:]):
                    cycled.append(int(made[1]))

        def play(at, bodies):
            for body in bodies:
                server.request("/v1/samples", body)
            os.pwrite(hand.fileno(), struct.pack("<q", at), 0)
            with (
                server.connect() as connection
            ):  # the schedule keeps real time, so a control sets off the cycle
                connection.request("DELETE", "/v1/controls/pause")
                assert connection.getresponse().status == 200
            eventually(lambda: cycled[-1] >= at // SECOND)

        with ThreadPoolExecutor() as clients, ExitStack() as stack:
            stack.callback(done.set)
            probes = [clients.submit(probe, "/metrics", None, 0.25)]
            play(times[0], reports[0])
            probes.append(clients.submit(probe, "/v1/agones", REVIEW, 0.03))
            before = server.cpu_seconds(own=True)
            for at, bodies in zip(times[1:], reports[1:], strict=True):
                play(at, bodies)
            own_seconds = server.cpu_seconds(own=True) - before
        for finished in probes:
            finished.result()
        while not server.metric('loadsel_refits_total{outcome="done"}'):
            assert time.monotonic() < began + 600, "no refit finished"
            memory.append(time.sleep(0.5) or mebibytes(server.process.pid))
        refit_seconds = server.cpu_seconds() - server.cpu_seconds(own=True)
        cores = own_seconds * SECOND / (times[-1] - times[0]) + refit_seconds * SECOND / DAY
        p99 = [1000 * np.quantile(found, 0.99) for found in waits.values()]
        figures = cores, refit_seconds, max(memory), mebibytes(server.process.pid), *p99
        for at in range(times[-1] + EVERY, NOW + 2 * STEP, EVERY):
            for body in report(at, names, chance, arrow):
                server.request("/v1/samples", body)
    clock.write_bytes(struct.pack("<q", NOW + 2 * STEP + 5 * SECOND))
    began = time.monotonic()
    with run() as server:
        return *figures, time.monotonic() - began, server.cpu_seconds()


def main():
    columns = [
        "cores",
        "refit s",
        "peak MiB",
        "after MiB",
        "metrics ms",
        "webhook ms",
        "restart s",
        "its CPU s",
    ]
    print("servers" + "".join(f"{column:>12}" for column in columns))
    for size in map(int, sys.argv[1:] or (20, 1000, 10_000)):
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"{size:7}" + "".join(f"{figure:12.4g}" for figure in measure(size, Path(scratch))),
                flush=True,
            )
    seconds = min(timeit.repeat(lambda: loadsel("--help", check=True), number=1, repeat=5))
    print(f"loadsel --help: {seconds:.2f} s")


if __name__ == "__main__":
    main()
