"""A real Prometheus, node_exporter and OpenTelemetry SDK feed a real daemon."""

import io
import itertools
import json
import math
import subprocess
import time

import pyarrow.parquet as pq
import pytest

from loadsel.times import format_time
from tests.sources.senders import http_server, running
from tests.support import eventually, loadsel

FAST = ("--step", "1s", "--horizon", "2s", "--boot", "1s", "--retention", "4h", "--refit-every", "4h")
POINTS = 12_000


def history(daemon):
    return pq.read_table(io.BytesIO(daemon.get("/v1/history"))).to_pylist()


def row_with(daemon, *metrics):
    """The third row that has them all: the first may hold a sum whose parts had not all come."""

    def found():
        return [row for row in history(daemon) if all(row.get(name) is not None for name in metrics)][2:]

    return eventually(found)[0]


def prometheus(program, folder, config):
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    return running([program("prometheus"), *flags], "/-/ready")


def store(program, folder, lines):
    (folder / "history").write_text("\n".join([*lines, "# EOF\n"]))
    load = ["tsdb", "create-blocks-from", "openmetrics", folder / "history", folder / "data"]
    subprocess.run([program("promtool"), *load], check=True, capture_output=True)


@pytest.fixture
def exporter():
    """A Minecraft server whose tick histogram has a mean of 0.02 s."""
    scrapes = itertools.count(1)

    def page(request):
        n = next(scrapes)
        return (
            'mc_player_list{id="1"} 1\nmc_player_list{id="2"} 1\n# TYPE mc_entities_total gauge\n'
            'mc_entities_total{type="cow"} 4\nmc_entities_total{type="pig"} 5\n'
            f"# TYPE mc_server_tick_seconds histogram\nmc_server_tick_seconds_count {50 * n}\n"
            f'mc_server_tick_seconds_sum {n}\nmc_server_tick_seconds_bucket{{le="0.1"}} {50 * n}\n'
            f'mc_server_tick_seconds_bucket{{le="+Inf"}} {50 * n}\n'
        ).encode()

    with http_server(page) as address:
        yield address


def test_remote_write_polling_and_scraping_agree(start_daemon, program, tmp_path, exporter):
    def start(name, *flags):
        return start_daemon("run", "--preset", "cpburnz", "--state", name, *FAST, *flags)

    group = {"targets": [exporter], "labels": {"server": "a", "pool": "eu"}}
    (tmp_path / "targets.json").write_text(json.dumps([group]))
    written = start("written")
    # Three samples a request, so that every scrape is split.
    queue = {"max_samples_per_send": 3, "batch_send_deadline": "100ms"}
    config = {
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [{"job_name": "mc", "static_configs": [group]}],
        "remote_write": [{"url": f"{written.url}/api/v1/write", "queue_config": queue}],
    }
    with prometheus(program, tmp_path, config) as address:
        polled = start("polled", "--prometheus", address, "--backfill", "10s")
        scraped = start("scraped", "--file-sd", tmp_path / "targets.json")
        for daemon in (written, polled, scraped):
            row = row_with(daemon, "players", "entities", "tick_seconds_mean", "tick_seconds_p95")
            assert (row["server"], row["pool"], row["players"], row["entities"]) == ("a", "eu", 2, 9)
            assert [row["tick_seconds_mean"], row["tick_seconds_p95"]] == pytest.approx([0.02, 0.095])
            assert "Traceback" not in daemon.log
        checked = loadsel("check", "--prometheus", address, "--preset", "cpburnz")
    assert (checked.returncode, checked.stdout.splitlines()[1]) == (0, "Pool eu: 1 server, 2 players")


def test_a_server_that_lists_nobody_has_no_players_by_every_way_in(start_daemon, program, tmp_path):
    pages = [b'players{player="ash"} 1\nplayers{player="bo"} 1\n']
    with http_server(lambda request: pages[-1] + b"tick_ms 20\n") as exporter:
        written = start_daemon("run", "--state=written", *FAST)
        queue = {"batch_send_deadline": "100ms"}
        config = {
            "global": {"scrape_interval": "500ms"},
            "scrape_configs": [{"job_name": "game", "static_configs": [{"targets": [exporter]}]}],
            "remote_write": [{"url": f"{written.url}/api/v1/write", "queue_config": queue}],
        }
        with prometheus(program, tmp_path, config) as address:
            polled = start_daemon("run", "--state=polled", "--prometheus", address, "--backfill=10s", *FAST)
            daemons = written, polled, start_daemon("run", "--state=scraped", "--scrape", exporter, *FAST)
            assert [row_with(daemon, "players")["players"] for daemon in daemons] == [2, 2, 2]
            pages.append(b"")
            for daemon in daemons:
                eventually(lambda daemon=daemon: [row["players"] for row in history(daemon)].count(0) > 2)


def test_backfill_crosses_the_limit_of_11000_points(start_daemon, program, tmp_path):
    end = int(time.time())
    seconds = range(end - POINTS + 1, end + 1)
    players = [100 + round(50 * math.sin(second / 100)) for second in seconds]
    lines = [f'robust_player_count{{instance="a"}} {n} {s}' for n, s in zip(players, seconds, strict=True)]
    lines += [f'robust_server_curtick{{instance="a"}} {30 * s} {s}' for s in seconds]
    store(program, tmp_path, lines)

    with prometheus(program, tmp_path, {}) as address:
        daemon = start_daemon(
            "run", "--prometheus", f"http://me:hunter2@{address}", "--preset", "ss14", *FAST
        )
        eventually(lambda: "Backfilled" in daemon.log)
        daemon.metrics_with("loadsel_forecast_load")
        query = "--query=players=2 * robust_player_count"
        loadsel(
            "convert", f"http://{address}", tmp_path / "t.parquet", query, "--since=4h", *FAST, check=True
        )
        refused = loadsel(
            "convert", f"--prometheus={address}", tmp_path / "t.parquet", "--query=players=sum("
        )
    rows = [row for row in history(daemon) if row["timestamp"].timestamp() <= end]
    assert [row["players"] for row in rows] == players
    assert {row["tps"] for row in rows[1:]} == {30}
    assert "hunter2" not in daemon.log + daemon.get("/metrics").decode()
    assert pq.read_table(tmp_path / "t.parquet")["players"].to_pylist()[:POINTS] == [2 * n for n in players]
    assert "parse error" in refused.stderr


@pytest.mark.parametrize("has_up", [True, False])
def test_rates_are_steady_when_steps_are_shorter_than_scrapes(program, tmp_path, has_up):
    end = int(time.time()) // 60 * 60 - 600
    target, scrapes = '{job="a.b+c",instance="a"}', range(end - 1207, end, 60)
    metrics = {
        "robust_player_count": lambda _: 5,
        "robust_server_curtick": lambda s: 30 * s,
        "robust_net_sent_bytes": lambda s: 2 * s,
        "up" if has_up else "other": lambda _: 1,
    }
    store(program, tmp_path, [f"{name}{target} {at(s)} {s}" for name, at in metrics.items() for s in scrapes])
    with prometheus(program, tmp_path, {}) as address:
        flags = ["--preset=ss14", "--step=15s", f"--since={format_time(1000 * (end - 900))}"]
        flags += [f"--until={format_time(1000 * end)}"]
        loadsel("convert", f"http://{address}", tmp_path / "t.parquet", *flags, check=True)
    trace = pq.read_table(tmp_path / "t.parquet")
    assert trace["players"].to_pylist() == [5] * 60
    assert trace["tps"].to_pylist() == [None, None, None, 30] * 15


def test_node_exporter_and_the_opentelemetry_sdk(start_daemon, program):
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import Resource

    collectors = ["--collector.disable-defaults", "--collector.cpu", "--collector.meminfo"]
    with running([program("prometheus-node-exporter"), *collectors], "/metrics") as node:
        daemon = start_daemon(
            "run", "--scrape", f"a={node}", "--preset", "node", "--counter", "logins", *FAST
        )
        reader = PeriodicExportingMetricReader(OTLPMetricExporter(f"{daemon.url}/v1/metrics"), 200)
        provider = MeterProvider([reader], Resource({"service.instance.id": "a"}))
        meter = provider.get_meter("game")
        for world, players in (("city", 30), ("mine", 12)):
            meter.create_up_down_counter("players").add(players, {"world": world})
        meter.create_counter("logins").add(5)
        try:
            row = row_with(daemon, "players", "logins", "host_cpu_idle", "host_available_bytes")
        finally:
            provider.shutdown()
    assert (row["server"], row["players"], row["logins"]) == ("a", 42, 0)
    assert 0 <= row["host_cpu_idle"] < 2
    assert row["host_available_bytes"] > 1e6
