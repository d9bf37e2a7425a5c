"""Samples taken in for each CPU second, at 60,000 series, beside Prometheus and VictoriaMetrics.

Every server gets the same numbers: 2,000 servers x 30 metrics, each 15 s. The first five minutes create the
series and are not timed. The time for the rest runs until loadsel has folded, forecast and checkpointed
them, and until VictoriaMetrics has flushed them. A shared machine's speed drifts, so every trial is repeated
in turn with the others. Name formats as arguments to run only those.
"""

import json
import struct
import sys
import time
from functools import cache

import cramjam
import numpy as np
import pyarrow as pa

from loadsel.times import MINUTE, SECOND
from loadsel_daemon.service import wall_clock
from tests.benchmarks.processes import loadsel_run, started
from tests.sources.senders import field, varint, wire_labels
from tests.support import arrow_stream, eventually

SERVERS = [f"world-{number}" for number in range(2000)]
METRICS = ["players", *(f"signal_{number}" for number in range(29))]
WARM_UP, ROUNDS, EVERY = 20, 40, 15 * SECOND
START = (wall_clock() // (5 * MINUTE) - 8) * 5 * MINUTE
TRIALS, SERVERS_A_REQUEST = 5, 500
SERVERS_A_WRITE = 67  # 2,010 samples; Prometheus sends 2,000 at a time

PROMETHEUS = [
    "prometheus",
    "--config.file=/dev/null",
    "--web.enable-remote-write-receiver",
    "--web.listen-address={address}",
    "--storage.tsdb.path={folder}/data",
]
VICTORIA = ["victoria-metrics", "-httpListenAddr={address}", "-storageDataPath={folder}/data"]


@cache
def values(number):
    """Whole numbers and short decimals, as gauges mostly are."""
    found = np.random.default_rng(number).uniform(0, 500, (len(SERVERS), len(METRICS)))
    return np.where(np.arange(len(METRICS)) % 2, found.round(2), found.round())


def rows(at, servers, numbers):
    return [
        {"timestamp": at // SECOND, "server": server, **dict(zip(METRICS, own, strict=True))}
        for server, own in zip(servers, numbers.tolist(), strict=True)
    ]


def json_array(*report):
    return json.dumps(rows(*report), separators=(",", ":")).encode()


def json_lines(*report):
    return json_array(*report)[1:-1].replace(b"},{", b"}\n{")


def arrow(at, servers, numbers):
    labels = {"timestamp": [at // SECOND] * len(servers), "server": servers}
    return arrow_stream(pa.table(labels | dict(zip(METRICS, numbers.T, strict=True))))


def influx(at, servers, numbers):
    line = "game,server={} " + ",".join(f"{metric}={{}}" for metric in METRICS) + f" {at * 10**6}\n"
    return "".join(line.format(s, *own) for s, own in zip(servers, numbers.tolist(), strict=True)).encode()


def csv(at, servers, numbers):
    lines = (",".join(map(str, [at, s, *own])) for s, own in zip(servers, numbers.tolist(), strict=True))
    return "\n".join(lines).encode()


@cache
def series_heads(server):
    """Each series up to its value. A sample is always 16 bytes long here."""
    return [
        field(1, wire_labels(name, {"server": server}) + field(2, b"\x09" + bytes(15)))[:-15]
        for name in METRICS
    ]


def remote_write(at, servers, numbers):
    tail, pack = b"\x10" + varint(at), struct.Struct("<d").pack
    heads = (head for server in servers for head in series_heads(server))
    body = b"".join(
        [head + pack(value) + tail for head, value in zip(heads, numbers.ravel().tolist(), strict=True)]
    )
    return bytes(cramjam.snappy.compress_raw(body))


def large_writes(*report):
    """Remote write with as many samples in a request as the other formats have."""
    return remote_write(*report)


CSV_COLUMNS = "1:time:unix_ms,2:label:server," + ",".join(f"{n}:metric:{m}" for n, m in enumerate(METRICS, 3))
SNAPPY = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
FORMATS = {  # the path, and who takes it
    arrow: ("/v1/samples", ["loadsel"]),
    json_lines: ("/v1/samples", ["loadsel"]),
    json_array: ("/v1/samples", ["loadsel"]),
    csv: (f"/api/v1/import/csv?format={CSV_COLUMNS}", ["VictoriaMetrics"]),
    influx: ("/write", ["loadsel", "VictoriaMetrics"]),
    remote_write: ("/api/v1/write", ["loadsel", "VictoriaMetrics", "Prometheus"]),
    large_writes: ("/api/v1/write", ["loadsel", "Prometheus"]),
}


def bodies(encode, rounds):
    size = SERVERS_A_WRITE if encode is remote_write else SERVERS_A_REQUEST
    return [
        encode(
            START + (number + 1) * EVERY, SERVERS[first : first + size], values(number)[first : first + size]
        )
        for number in rounds
        for first in range(0, len(SERVERS), size)
    ]


def settle(name, server):
    if name == "loadsel":
        cycles = server.metric("loadsel_cycle_seconds_count")
        time.sleep(2)  # asking for the page costs CPU too
        eventually(lambda: time.sleep(1) or server.metric("loadsel_cycle_seconds_count") > cycles)
        server.request("/v1/samples", b'{"server": "world-0", "players": 1}')  # it waits for the checkpoint
    elif name == "VictoriaMetrics":
        time.sleep(1.5)
        server.request("/internal/force_flush")


def rate(name, encode, warm_up, timed):
    start = {
        "loadsel": loadsel_run,
        "VictoriaMetrics": lambda: started(VICTORIA, "/health"),
        "Prometheus": lambda: started(PROMETHEUS, "/-/ready"),
    }
    counter = {
        "loadsel": "loadsel_samples_accepted_total",
        "VictoriaMetrics": "vm_rows_added_to_storage_total",
        "Prometheus": 'prometheus_tsdb_head_samples_appended_total{type="float"}',
    }
    headers = SNAPPY if encode in (remote_write, large_writes) else None
    with start[name]() as server:
        for part in (warm_up, timed):
            before = server.cpu_seconds()
            with server.connect() as connection:
                for body in part:
                    server.request(FORMATS[encode][0], body, headers, connection)
            settle(name, server)
        spent, series = server.cpu_seconds() - before, len(SERVERS) * len(METRICS)
        assert server.metric(counter[name]) >= 0.99 * series * (WARM_UP + ROUNDS), f"{name} dropped samples"
    return series * ROUNDS / spent


def main():
    formats = [encode for encode in FORMATS if encode.__name__ in sys.argv or not sys.argv[1:]]
    parts = {e: (bodies(e, range(WARM_UP)), bodies(e, range(WARM_UP, WARM_UP + ROUNDS))) for e in formats}
    rates = {(encode, name): [] for encode in formats for name in FORMATS[encode][1]}
    for _ in range(TRIALS):
        for (encode, name), found in rates.items():
            found.append(rate(name, encode, *parts[encode]) / 1e6)
    print(f"{'format':14}{'server':17}million samples a CPU second: median, least and most")
    for (encode, name), found in rates.items():
        print(f"{encode.__name__:14}{name:17}{np.median(found):.2f}  {min(found):.2f}  {max(found):.2f}")


if __name__ == "__main__":
    main()
