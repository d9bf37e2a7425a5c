"""Reports that come in pieces, histograms, shared signals and the presets."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadsel.errors import InputError
from loadsel.telemetry.batch import make_batch
from loadsel_adapters.push.remote_write import V2
from loadsel_adapters.relabel import catalog
from loadsel_adapters.relabel.routing import with_proxies_as_signals
from loadsel_adapters.relabel.rules import PRESETS, MappingSettings
from loadsel_daemon.config import load_config
from tests.sources.senders import STALE, Sample, Source, field, snappy, tick, write_v2

WRITE = "remote write 1.0"


def world(name, number, value, metric="players", **labels):
    return Sample(metric, {"server": "a", "world": name, **labels}, tick(number), value)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_sums_are_right_however_a_senders_queues_interleave(seed):
    rng, source = random.Random(seed), Source(WRITE)
    values = {name: [rng.randrange(100, 110) for _ in range(8)] for name in "wxyz"}
    queues = [
        [s for n in range(8) for s in (world(name, n, each[n]), world(name, n, 30 * n, "sent_total"))]
        for name, each in values.items()
    ]
    source.send([queue.pop(0) for queue in queues for _ in range(4)])
    while queue := rng.choice([queue for queue in queues if queue] or [None]):
        size = rng.randint(1, 6)
        for _ in range(rng.randint(1, 2)):
            source.send(queue[:size])
        del queue[:size]
    assert source.values("players") == [sum(column) for column in zip(*values.values(), strict=True)]
    assert source.values("sent_total") == [8] * 7
    assert all(row["value"] >= 400 for row in source.rows if row["metric"] == "players")  # no dip on the way


def test_a_stale_marker_ends_a_part_and_a_failed_scrape_is_missing():
    source = Source(WRITE)
    for number, values in enumerate([(5, 7), (5, 7), (5, STALE), (6, None), (6, 1), (STALE, STALE)]):
        samples = [world(name, number, v) for name, v in zip("xy", values, strict=True) if v is not None]
        for piece in [samples] if number == 0 else [[sample] for sample in samples]:
            source.send(piece)
    assert source.values("players") == [12, 12, 5, 6, 7]


def test_replicas_with_the_same_labels_cause_no_spike():
    source = Source(WRITE)
    for number, count in enumerate([47_000, 47_030, 66, 47_090, 126, 156]):
        source.send([world("x", number, count, "sent_total")])
    assert source.values("sent_total") == [2, 2]


def test_parts_stamped_one_by_one_add_up_from_the_first_report():
    source = Source("influx")
    for number in range(3):
        source.send(
            [world(name, number, 10)._replace(time=tick(number) + at) for at, name in enumerate("xyz")]
        )
    assert set(source.values("players")) == {30}


def test_zones_add_up_across_processes_but_a_restarted_pod_does_not():
    source = Source("scrape")
    for number in range(3):
        source.scrape(b'players{zone="city"} 30\n', tick(number), server="a", instance="1")
        source.scrape(b'players{zone="mine"} 12\n', tick(number) + 40, server="a", instance="2")
        for pod in "12":
            source.scrape(b"players 9\n", tick(number), server="b", instance=pod)
    assert source.values("players")[1:] == [42] * 5
    assert set(source.values("players", "b")) == {9}


@pytest.mark.parametrize("kind", [WRITE, "remote write 2.0", "scrape", "range query"])
def test_a_histogram_gives_its_mean_and_tail(kind):
    source = Source(kind, rules=[{"match": "tick_ms", "name": "tick", "scale": 0.001}])
    for number in (0, 1):
        counts = {"10": 50, "20": 90, "40": 100, "+Inf": 100}
        source.send(
            [world(w, number, number * n, "tick_ms_bucket", le=le) for le, n in counts.items() for w in "xy"]
            + [
                world(w, number, number * n, f"tick_ms_{p}")
                for p, n in (("count", 100), ("sum", 1200))
                for w in "xy"
            ]
        )
    assert source.latest("a") == pytest.approx({"tick_mean": 0.012, "tick_p95": 0.030})


@pytest.mark.parametrize("cpus", [("cpu0", "cpu1", "cpu-total"), ("cpu0", "cpu1"), ("cpu-total",)])
def test_telegrafs_cores_are_not_added_to_their_total(cpus):
    source, usage = Source("influx"), {"cpu0": 20, "cpu1": 60, "cpu-total": 40}
    source.lines("".join(f"cpu,cpu={cpu},host=a usage_user={usage[cpu]}\n" for cpu in cpus).encode(), tick(0))
    assert source.latest("a") == {"cpu_usage_user": 40}


def test_cpu_times_add_up_unless_their_total_is_among_them():
    source, times = Source("influx"), {"cpu0": 20, "cpu1": 60, "cpu-total": 80}
    lines = [f"cpu,cpu={cpu},host=a time_user={time}\n" for cpu, time in times.items()]
    lines += [f"docker_container_cpu,cpu={cpu},host=a usage_total={time}\n" for cpu, time in times.items()]
    lines += [f"busy,cpu={cpu},host=a value={times[cpu]}\n" for cpu in ("cpu0", "cpu1")]
    source.lines("".join(lines).encode(), tick(0))
    assert source.latest("a") == {"cpu_time_user": 80, "docker_container_cpu_usage_total": 80, "busy": 80}


def test_a_type_that_comes_late_does_not_mix_counts_with_rates():
    source = Source(WRITE)
    source.send([world("x", 0, 9000, "sent_bytes")])
    source.write(snappy(field(3, b"\x08\x01" + field(2, "sent_bytes"))), tick(0))
    source.send([world("x", number, 9000 + 30 * number, "sent_bytes") for number in (1, 2)])
    assert source.latest("a") == {"sent_bytes": 9000, "sent_bytes_total": 2}


def test_a_declared_gauge_or_the_load_may_end_in_total():
    source = Source(WRITE, load="online_total")
    source.write(write_v2([world("x", 0, 5, "mobs_total")], kind=2), tick(0), V2)
    source.send([world("x", 0, 7, "online_total")])
    assert source.latest("a") == {"mobs_total": 5, "online_total": 7}


def test_load_that_is_declared_a_counter_becomes_a_rate():
    source = Source("scrape", load="logins_total")
    for number in (1, 2):
        source.scrape(
            b"# TYPE logins_total counter\nlogins_total %d\n" % (30 * number), tick(number), server="a"
        )
    assert source.values("logins_total") == [2]


def test_a_proxy_among_rows_is_a_signal_if_the_operator_names_it():
    batch = make_batch(
        server=["gate", "a", "b"], pool=[None, "x", "y"], metric="players", time=0, value=[9, 4, 5]
    )
    assert with_proxies_as_signals(batch, MappingSettings()) == batch
    rows = with_proxies_as_signals(batch, MappingSettings(proxy=["gate"])).to_pylist()
    assert [(row["server"], row["pool"], row["metric"], row["value"]) for row in rows] == [
        ("a", "x", "players", 4),
        ("b", "y", "players", 5),
        (None, "x", "proxy_players", 9),
        (None, "y", "proxy_players", 9),
    ]


def test_a_proxy_is_known_in_any_case():
    source = Source("influx")
    source.send([Sample("players", {"server": name}, tick(0), 9) for name in ("a", "BungeeCord")])
    assert {(row["server"], row["metric"]) for row in source.rows} == {
        ("a", "players"),
        (None, "proxy_players"),
    }


def test_the_catalog_has_a_hard_limit(monkeypatch):
    monkeypatch.setattr(catalog, "MAX_SERIES", 100)
    source = Source("influx")
    for number in range(20):
        source.send([Sample("players", {"server": f"{number}-{n}"}, tick(0) + number, n) for n in range(50)])
        assert len(source.mapper.catalog.rows) <= 150
        assert source.latest(f"{number}-7") == {"players": 7}


def test_a_machines_signals_go_to_its_servers():
    source = Source("scrape", preset=["node"])
    for port in (1, 2):
        source.scrape(b"players 5\n", tick(0), instance=f"box:{port}")
    source.scrape(b"node_load1 3\n", tick(0), instance="box:9100")
    assert {row["server"] for row in source.rows if row["metric"] == "host_load1"} == {"box:1", "box:2"}


# Each page is scraped twice, 15 s apart, with @ as 15 and then 45: a rate of 2.
PAGES = {
    "sladkoff": (
        'mc_players_online_total{world="a"} 3\nmc_players_online_total{world="b"} 4\n'
        "mc_players_total 90\n"
        'mc_tick_duration_average 5e7\nmc_tick_duration_max -1\nmc_player_online{name="x",uid="1"} 1\n'
        'mc_entities_total{world="a",type="cow"} 2\nmc_entities_total{world="a",type="pig"} 6',
        {"i": {"players": 7, "tick_seconds_mean": 0.05, "entities": 8}},
    ),
    "cpburnz": ('mc_dimension_tick_seconds_count{id="0",name="overworld",} @', {"i": {"players": 0}}),
    "unifiedmetrics": (
        'minecraft_players_count 9\nminecraft_world_players_count{world="a"} 9\n'
        "minecraft_events_join_total @",
        {"i": {"players": 9, "joins": 2}},
    ),
    "mc-monitor": (
        'minecraft_status_players_online_count{server_host="h",server_port="1",server_version="@"} 3\n'
        'minecraft_status_players_max_count{server_host="h",server_port="1",server_version="@"} 20\n'
        'minecraft_status_healthy{server_host="h",server_port="2",server_version=""} 0',
        {"h:1": {"players": 3, "capacity": 20}},
    ),
    "agones": (
        'agones_fleets_replicas_count{name="f",namespace="n",type="allocated"} 6\n'
        'agones_fleets_replicas_count{name="f",namespace="n",type="total"} 10\n'
        'agones_fleets_replicas_count{name="f",namespace="n",type="reserved"} 1\n'
        'agones_gameservers_total{fleet_name="none",namespace="n",type="Allocated"} @\n'
        'agones_gameserver_player_connected_total{fleet_name="none",name="lone",namespace="n"} 4\n'
        'agones_gameserver_player_connected_total{fleet_name="f",name="f-1",namespace="n"} 4\n'
        'agones_gameserver_player_connected_total{fleet_name="f",name="f-2",namespace="n"} 5',
        {"n/f": {"allocated": 6, "reserved_replicas": 1, "replicas": 10, "players": 9}},
    ),
    "nakama": (
        'nakama_sessions{node_name="n1"} 70\nnakama_overall_count{node_name="n1"} @',
        {"n1": {"players": 70, "requests": 2}},
    ),
    "ss14": (
        "robust_player_count 61\nrobust_server_curtick @\n"
        "# TYPE robust_net_sent_bytes counter\nrobust_net_sent_bytes @",
        {"i": {"players": 61, "tps": 2, "sent_bytes": 2}},
    ),
    "factorio": (
        "factorio_connected_player_count 4\nfactorio_total_player_count 80\nfactorio_tick @",
        {"i": {"players": 4, "tps": 2}},
    ),
    "trinitycore": (
        'online_players{realm="Storm"} 800\nupdate_time_diff{realm="Storm"} 50\n'
        'map_creatures{realm="Storm"} 1',
        {"Storm": {"players": 800, "tick_seconds": 0.05}},
    ),
    "node": (
        'node_cpu_seconds_total{cpu="0",mode="user"} @\nnode_cpu_seconds_total{cpu="1",mode="user"} 0\n'
        'node_network_receive_bytes_total{device="lo"} @\nnode_network_receive_bytes_total{device="e"} @',
        {"i": {"host_cpu_user": 1, "host_received_bytes": 2}},
    ),
}


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_reads_its_exporter(preset):
    source, (text, expected) = Source("scrape", preset=[preset]), PAGES[preset]
    for number, count in enumerate(("15", "45")):
        source.scrape(f"{text}\n".replace("@", count).encode(), tick(number), instance="i")
    assert {row["server"] for row in source.rows} == set(expected)
    for server, metrics in expected.items():
        assert source.latest(server) == pytest.approx(metrics)


@pytest.mark.parametrize("preset", PRESETS)
def test_named_worlds_are_persistent_unless_the_operator_says_otherwise(preset):
    kind = {"agones": "session", "nakama": "elastic", "node": "elastic"}.get(preset, "persistent")
    assert load_config({"preset": (preset,), "drains": True}).kind == kind
    assert load_config({"preset": (preset,), "kind": "elastic"}).kind == "elastic"


@pytest.mark.parametrize(
    ("presets", "load", "kind"),
    [
        (("ss14",), "players", "persistent"),
        (("ss14",), "entities", "persistent"),
        (("agones", "ss14"), None, "session"),
        (("ss14", "agones"), None, "session"),
        (("agones", "ss14"), "players", "persistent"),
        (("agones",), "players", "elastic"),
    ],
)
def test_the_kind_is_that_of_the_preset_whose_load_is_used(presets, load, kind):
    assert load_config({"preset": presets, "load": load}).kind == kind


def test_a_metric_with_a_limit_keeps_its_name_and_no_preset_drops_it():
    source = Source("influx", preset=["ss14"], limit=["lag=5", "tick_gauge=50"])
    source.lines(b"game,server=a lag=1,other=2\ntick,server=a gauge=3", tick(0))
    assert source.latest("a") == {"lag": 1, "tick_gauge": 3}


def test_a_limit_on_an_undeclared_counter_is_on_its_rate():
    source = Source(WRITE, preset=["ss14"], limit=["errors_total=5"])
    for n in (1, 2):
        source.send([Sample("errors_total", {"server": "a"}, tick(n), 30 * n)])
    assert source.values("errors_total") == [2]


def test_nakama_has_no_players_before_its_first_login():
    source, idle = Source("scrape", preset=["nakama"]), b'nakama_db_max_open_conns{node_name="a"} 100\n'
    for number, page in enumerate([idle, idle + b'nakama_sessions{node_name="a"} 3\n', idle]):
        source.scrape(page, tick(number), instance="i")
    assert source.values("players") == [0, 3, 0]


@pytest.mark.parametrize(("seconds", "expected"), [(0, {}), (3, {"mean": 0.01, "p95": 0.0345})])
def test_spigots_ticks_of_no_length_are_no_reading(seconds, expected):
    source = Source("scrape", preset=["unifiedmetrics"])
    for n in (1, 2):
        parts = {'bucket{le="0.025"}': 0, 'bucket{le="0.035"}': 300, 'bucket{le="+Inf"}': 300, "count": 300}
        page = [
            f"minecraft_tick_duration_seconds_{p} {n * v}\n" for p, v in (parts | {"sum": seconds}).items()
        ]
        source.scrape("".join(page).encode(), tick(n), server="a")
    assert source.latest("a") == pytest.approx({f"tick_seconds_{k}": v for k, v in expected.items()})


def test_the_operators_capacity_beats_a_servers_slots():
    source = Source("scrape", preset=["mc-monitor"], capacity=10)
    source.scrape(f"{PAGES['mc-monitor'][0]}\n".encode(), tick(0))
    assert source.latest("h:1") == {"players": 3, "max_players": 20}


def test_real_payloads(real_data):
    def wire(name):
        return (real_data / "wire" / name).read_bytes()

    source = Source("scrape", preset=["cpburnz"])
    source.scrape(wire("cpburnz_minecraft.prom"), tick(0), instance="i")
    assert source.latest("i").items() >= {"players": 1, "entities": 104, "chunks": 1484}.items()

    source = Source("influx", preset=["mc-monitor"])
    source.lines(wire("mc_monitor.influx"), tick(0))
    assert source.values("players", "mc.hypixel.net:25565") == [51201, 51198, 51198]

    source, now = Source(WRITE, load="game_players"), 1_800_000_000_000
    assert not source.write(wire("remote_write_v1_metadata_only.snappy"), now).batch.num_rows
    source.write(wire("remote_write_v1_samples.snappy"), now)
    before = source.values("game_players", "b")
    source.write(wire("remote_write_v1_stale_marker.snappy"), now)
    assert source.values("game_players", "b") == before == [7]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"preset": ["quake"]}, "sladkoff"),
        ({"rules": [{"match": "x", "rename": "y"}]}, "rules.rename"),
        ({"query": ['up{job="a"}']}, "NAME=PROMQL"),
        ({"scrape": ["ftp://me:hunter2@host"]}, "scrape: 'ftp://host'"),
    ],
)
def test_bad_settings_are_named(settings, named):
    with pytest.raises(InputError, match=named):
        Source("scrape", **settings)


def test_no_preset_drops_a_histogram_that_has_a_limit():
    source = Source("scrape", preset=["ss14"], limit=["lag_mean=1"])
    for n in (1, 2):
        source.scrape(b"# TYPE lag histogram\nlag_sum %d\nlag_count %d" % (6 * n, 2 * n), tick(n), server="a")
    assert source.latest("a") == {"lag_mean": 3}
