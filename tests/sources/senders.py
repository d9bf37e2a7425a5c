"""The same telemetry in each wire format, written without the parsers' code, and loopback servers."""

import contextlib
import json
import socket
import struct
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import cramjam
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from loadsel.times import SECOND
from loadsel_adapters.pull.polling import Answer
from loadsel_adapters.pull.range_results import histories_in
from loadsel_adapters.pull.scraping import Scraper
from loadsel_adapters.pull.settings import SourceSettings, Target
from loadsel_adapters.push import Push, influx, otlp
from loadsel_adapters.push.remote_write import V1, V2, RemoteWrite
from loadsel_adapters.relabel.mapper import COMPLETE, MARKED, UNMARKED, Mapper, Mapping
from loadsel_adapters.relabel.series import readings_of
from tests.support import MONDAY, eventually

STALE = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]


class Sample(NamedTuple):
    name: str
    labels: dict
    time: int
    value: float


def tick(number):
    return MONDAY + number * 15 * SECOND


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    content = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(content)) + content


def wire_sample(time, value):
    bits = struct.pack("<d", value)
    return field(2, (b"\x09" + bits if any(bits) else b"") + (b"\x10" + varint(time) if time else b""))


def wire_labels(name, labels):
    return b"".join(
        field(1, field(1, k) + field(2, v)) for k, v in sorted({"__name__": name, **labels}.items())
    )


def snappy(content):
    return bytes(cramjam.snappy.compress_raw(content))


def write_v1(samples):
    return snappy(b"".join(field(1, wire_labels(*s[:2]) + wire_sample(s.time, s.value)) for s in samples))


def write_v2(samples, kind=0):
    symbols, series = {"": 0}, b""
    for sample in samples:
        words = [word for pair in sorted({"__name__": sample.name, **sample.labels}.items()) for word in pair]
        refs = b"".join(varint(symbols.setdefault(word, len(symbols))) for word in words)
        metadata = field(5, b"\x08" + varint(kind))
        series += field(5, field(1, refs) + wire_sample(sample.time, sample.value) + metadata)
    return snappy(b"".join(field(4, symbol) for symbol in symbols) + series)


def escaped(text, characters):
    return "".join(f"\\{letter}" if letter in characters else letter for letter in text)


def influx_lines(samples):
    def line(sample):
        tags = "".join(f",{escaped(k, ' ,=')}={escaped(v, ' ,=')}" for k, v in sample.labels.items())
        return f"{escaped(sample.name, ' ,')}{tags} value={sample.value!r} {sample.time * 10**6}\n"

    return "".join(map(line, samples)).encode()


def page(samples):
    def line(sample):
        quoted = {k: escaped(v, '\\"').replace("\n", "\\n") for k, v in sample.labels.items()}
        labels = ",".join(f'{k}="{v}"' for k, v in quoted.items())
        return f"{sample.name}{{{labels}}} {sample.value!r}\n"

    return "".join(map(line, samples)).encode()


def otlp_request(samples):
    request = ExportMetricsServiceRequest()
    metrics = request.resource_metrics.add().scope_metrics.add().metrics
    for sample in samples:
        metric = metrics.add(name=sample.name)
        data = metric.gauge
        if sample.name.endswith("_total"):
            data = metric.sum
            data.is_monotonic, data.aggregation_temporality = True, 2
        point = data.data_points.add(time_unix_nano=sample.time * 10**6, as_double=sample.value)
        for key, value in sample.labels.items():
            point.attributes.add(key=key).value.string_value = value
    return request.SerializeToString()


class Source:
    """One adapter with its mapper. It keeps what comes out as the buffer does: the last value for a time."""

    KINDS = ("remote write 1.0", "remote write 2.0", "influx", "otlp", "scrape", "range query")

    def __init__(self, kind, **settings):
        self.kind, self.settings = kind, SourceSettings.checked(settings)
        mapping = Mapping(self.settings)
        patience = {"influx": UNMARKED, "otlp": UNMARKED, "range query": COMPLETE}.get(kind, MARKED)
        self.scraper = Scraper(self.settings, mapping, None, None)
        self.mapper = self.scraper.mapper if kind == "scrape" else Mapper(mapping, patience)
        self.types, self.rows = {}, []

    def send(self, samples):
        return self.keep(self._map(samples, max(sample.time for sample in samples)))

    def scrape(self, content, time, **labels):
        answer = Answer(Target("http://exporter", tuple(labels.items())), time, content)
        return self.keep(self.scraper.read([answer], time))

    def write(self, body, now, version=V1):
        return self.keep(self._written(body, now, version))

    def _written(self, body, now, version):
        return self.mapper.map(RemoteWrite(self.mapper, self.types).parse([Push(body, now, version)]), now)

    def lines(self, body, now):
        return self.keep(self.mapper.map(influx.parse_lines([Push(body, now, "")])[0], now))

    def keep(self, mapped):
        mapped.batch.validate(full=True)
        self.rows += mapped.batch.to_pylist()
        return mapped

    def values(self, metric, server="a", zone=None):
        wanted = (
            row for row in self.rows if (row["metric"], row["server"], row["zone"]) == (metric, server, zone)
        )
        return [value for _, value in sorted({row["time"]: row["value"] for row in wanted}.items())]

    def latest(self, server):
        return {
            row["metric"]: row["value"] for row in self.rows if row["server"] == server and not row["zone"]
        }

    def _map(self, samples, now):
        match self.kind:
            case "remote write 1.0":
                return self._written(write_v1(samples), now, V1)
            case "remote write 2.0":
                return self._written(write_v2(samples), now, V2)
            case "scrape":
                return self.scraper.read([Answer(Target("http://exporter", ()), now, page(samples))], now)
            case "influx":
                readings, _ = influx.parse_lines([Push(influx_lines(samples), now, "")])
            case "otlp":
                readings = otlp.parse_metrics([Push(otlp_request(samples), now)])
            case _:
                results = [
                    {"metric": {"__name__": s.name, **s.labels}, "values": [[s.time / 1000, str(s.value)]]}
                    for s in samples
                ]
                readings = readings_of(histories_in(results, "", {}))
        return self.mapper.map(readings, now)


@contextlib.contextmanager
def http_server(respond):
    """A loopback server's address. `respond` takes the request, and gives a body or a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = respond(self)
            status, body = answer if isinstance(answer, tuple) else (200, answer)
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def dead_address():
    """A loopback port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@contextlib.contextmanager
def running(command, ready_path):
    """The address of a Prometheus or one of its exporters, once it is ready."""
    with dead_address() as address:
        pass
    process = subprocess.Popen(
        [*map(str, command), f"--web.listen-address={address}"], stderr=subprocess.DEVNULL
    )

    def is_ready():
        assert process.poll() is None
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://{address}{ready_path}", timeout=5):
            return True

    try:
        eventually(is_ready)
        yield address
    finally:
        process.kill()
        process.wait()
