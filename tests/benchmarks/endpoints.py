"""What each endpoint costs, for a small fleet and a large one. Give fleet sizes as arguments.

Servers have 8 metrics and three days of load. A reader's first answer after a cycle is timed apart from its
later ones, since pages are made once. Each receiver then gets the fleet's reports twice over: in large
requests, and in one request for each server, evenly spaced as those of 10,000 servers would be.
"""

import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
import pyarrow as pa
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from loadsel.times import DAY, MINUTE, SECOND
from loadsel_adapters.push.remote_write import V2
from loadsel_daemon.service import wall_clock
from tests.benchmarks.fleet import REVIEW, load_at
from tests.benchmarks.ingest import SNAPPY
from tests.benchmarks.processes import loadsel_run
from tests.sources.senders import Sample, influx_lines, otlp_request, write_v1, write_v2
from tests.support import arrow_stream, eventually

METRICS = ["players", "tick_ms", "cpu", "memory", "entities", "chunks", "joins", "packets"]
SERVERS_A_REQUEST, SENDERS, MIN_REPORTS = 250, 64, 2000
APART = 15 / 10_000  # seconds
READS = [
    "/healthz",
    "/metrics",
    "/",
    "/?find=world-1",
    "/v1/forecasts",
    "/v1/actions",
    "/v1/features",
    "/v1/decisions",
    "/v1/size?pool=pool-0",
    "/v1/agones",
    "/v1/history",
]


def rows(samples):
    found = {}
    for name, labels, at, value in samples:
        found.setdefault(labels["server"], {"timestamp": at / SECOND, **labels})[name] = value
    return list(found.values())


def otlp_json(samples):
    return MessageToJson(ExportMetricsServiceRequest.FromString(otlp_request(samples)), indent=None).encode()


WRITES = {  # the path, the headers, and the body for some samples
    "JSON": ("/v1/samples", {}, lambda samples: json.dumps(rows(samples)).encode()),
    "Arrow": ("/v1/samples", {}, lambda samples: arrow_stream(pa.Table.from_pylist(rows(samples)))),
    "Influx": ("/write", {}, influx_lines),
    "remote write 1.0": ("/api/v1/write", SNAPPY, write_v1),
    "remote write 2.0": ("/api/v1/write", {"Content-Type": f"application/x-protobuf;proto={V2}"}, write_v2),
    "OTLP": ("/v1/metrics", {"Content-Type": "application/x-protobuf"}, otlp_request),
    "OTLP as JSON": ("/v1/metrics", {"Content-Type": "application/json"}, otlp_json),
}


def backfill(server, labels, chance):
    now = wall_clock()
    for times in np.array_split(np.arange(now - 3 * DAY, now, 5 * MINUTE), 1 + len(labels) // 500):
        columns = {name: np.repeat([own[name] for own in labels], len(times)) for name in labels[0]}
        columns["timestamp"] = np.tile(times // SECOND, len(labels))
        columns["players"] = load_at(times, len(labels), chance).ravel()
        server.request("/v1/samples", arrow_stream(pa.table(columns)))
    eventually(lambda: time.sleep(1) or server.metric('loadsel_refits_total{outcome="done"}'), 600)
    time.sleep(2)


def milliseconds(call):
    began = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - began)


def time_reads(server):
    def pause():
        with server.connect() as connection:
            connection.request("DELETE", "/v1/controls/pause")
            assert connection.getresponse().status == 200

    pause()
    yield "a control, with its cycle", milliseconds(pause), milliseconds(pause)
    for path in READS:
        body = REVIEW if path == "/v1/agones" else None
        first, *later = (milliseconds(lambda: server.request(path, body)) for _ in range(4))  # noqa: B023
        yield path, first, min(later)


async def send(server, path, headers, bodies, senders, apart=0):
    async with aiohttp.ClientSession(f"http://127.0.0.1:{server.port}", headers=headers) as session:
        began = time.monotonic()

        async def send_each(first):
            for number in range(first, len(bodies), senders):
                await asyncio.sleep(began + number * apart - time.monotonic())
                async with session.post(path, data=bodies[number]) as response:
                    assert response.ok, await response.text()

        await asyncio.gather(*map(send_each, range(senders)))


def time_writes(server, labels, chance):
    """CPU for each server's report. The first report creates the series, and is not timed."""
    clock = iter(range(wall_clock(), sys.maxsize, 10))
    for name, (path, headers, encode) in WRITES.items():

        def report(size, encode=encode):
            at, values = next(clock), chance.uniform(1, 99, (len(labels), len(METRICS))).round(1).tolist()
            samples = [
                Sample(metric, own, at, value)
                for own, row in zip(labels, values, strict=True)
                for metric, value in zip(METRICS, row, strict=True)
            ]
            size *= len(METRICS)
            return [encode(samples[first : first + size]) for first in range(0, len(samples), size)]

        asyncio.run(send(server, path, headers, report(SERVERS_A_REQUEST), 1))
        rounds, costs = -(-MIN_REPORTS // len(labels)), []
        for size, *pace in ((SERVERS_A_REQUEST, 1), (1, SENDERS, APART)):
            bodies = [body for _ in range(rounds) for body in report(size)]
            before = server.cpu_seconds(own=True)
            asyncio.run(send(server, path, headers, bodies, *pace))
            costs.append(1000 * (server.cpu_seconds(own=True) - before) / (rounds * len(labels)))
        yield name, *costs


def main():
    for size in map(int, sys.argv[1:] or (30, 5000)):
        labels = [{"server": f"world-{number}", "pool": f"pool-{number % 3}"} for number in range(size)]
        chance = np.random.default_rng(size)
        with (
            tempfile.TemporaryDirectory() as scratch,
            loadsel_run("--capacity", "100", folder=Path(scratch)) as server,
        ):
            backfill(server, labels, chance)
            for heading, figures in {
                ("first ms", "later ms"): time_reads(server),
                ("CPU ms a report: together", "apart"): time_writes(server, labels, chance),
            }.items():
                print(f"\n{f'{size:,} servers':26}{heading[0]:>26}{heading[1]:>10}")
                for name, left, right in figures:
                    print(f"{name:26}{left:26.3f}{right:10.3f}", flush=True)


if __name__ == "__main__":
    main()
