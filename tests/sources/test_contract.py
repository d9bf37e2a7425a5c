"""What every adapter of labelled series must do, whatever its wire format."""

import math

import numpy as np
import pytest

from loadsel.telemetry.batch import SCHEMA
from loadsel.telemetry.metric_names import LOAD
from loadsel.telemetry.store import TelemetryStore
from loadsel.times import step_of
from loadsel_adapters.relabel.routing import NO_SERVER
from tests.sources.senders import Sample, Source, tick

pytestmark = pytest.mark.parametrize("kind", Source.KINDS)


def of_a(name, number, value, **labels):
    return Sample(name, {"server": "a", **labels}, tick(number), value)


def test_a_sample_keeps_its_server_pool_time_and_value(kind):
    names = ["007", "NA", 'Łódź "1", x=y', "<b>{a} # b</b>"]
    samples = [
        Sample("players", {"server": n, "pool": "eu west"}, tick(0), i / 4) for i, n in enumerate(names)
    ]
    batch = Source(kind).send(samples).batch
    assert batch.schema == SCHEMA
    found = [
        (row["server"], row["pool"], row["metric"], row["time"], row["value"]) for row in batch.to_pylist()
    ]
    assert found == [(name, "eu west", "players", tick(0), i / 4) for i, name in enumerate(names)]


def test_labels_are_summed_away_and_zones_kept_for_load(kind):
    source = Source(kind, zone_label="world")
    parts = [("players", "city", 30), ("players", "mine", 12), ("mobs", "city", 5), ("mobs", "mine", 6)]
    source.send([of_a(name, 0, value, world=world) for name, world, value in parts])
    assert source.latest("a") == {"players": 42, "mobs": 11}
    assert source.values("players", zone="city") == [30]


def test_rules_rename_scale_combine_and_drop(kind):
    rules = [
        {"match": "tick_ms", "name": "tick", "scale": 0.001, "combine": "max", "least": 0},
        {"match": "heap", "where": {"area": "non*"}, "drop": True},
        {"match": "cpu", "combine": "mean"},
    ]
    source = Source(kind, rules=rules)
    parts = {"tick_ms": (20, 50), "heap": (7, 100), "cpu": (0.25, 0.75)}
    areas = ("heap", "nonheap")
    mapped = source.send(
        [of_a(n, 0, v, area=a) for n, vs in parts.items() for a, v in zip(areas, vs, strict=True)]
    )
    assert source.latest("a") == {"tick": 0.05, "heap": 7, "cpu": 0.5}
    assert mapped.dropped == {"a rule drops it": 1}
    source.send([of_a("tick_ms", 1, -1, area=area) for area in areas])
    assert source.values("tick") == [0.05]


def test_a_reset_or_a_resend_causes_no_spike_or_dip(kind):
    source = Source(kind, counter=["sent_total"])
    for number, (tcp, udp) in enumerate([(47_000, 0), (47_030, 15), (66, 30), (96, 45), (126, 60)]):
        for _ in range(2):
            source.send(
                [of_a("sent_total", number, tcp, by="tcp"), of_a("sent_total", number, udp, by="udp")]
            )
    assert source.values("sent_total") == [3, 3, 3]


def test_paired_replicas_neither_double_load_nor_spike(kind):
    source = Source(kind, counter=["sent_total"])
    seen = {"one": [47_000, 47_030, 66, 96, 126], "two": [47_010, 47_040, 47_070, 106, 136]}
    for number in range(5):
        source.send(
            [
                of_a(name, number, value, prometheus_replica=replica)
                for replica, counts in seen.items()
                for name, value in (("sent_total", counts[number]), ("players", 40))
            ]
        )
    assert {(row["metric"], row["value"]) for row in source.rows} == {("sent_total", 2), ("players", 40)}


def test_a_change_of_labels_keeps_the_server_and_does_not_double_it(kind):
    source = Source(kind)
    for number in range(30):
        source.send([of_a("players", number, 40, map=("dust", "nuke", "dust")[number // 10])])
    assert set(source.values("players")) == {40}
    assert len(source.values("players")) >= (14 if "remote" in kind else 28)  # with no stale marker, it waits


def test_per_player_labels_make_one_series_and_are_forgotten(kind):
    source, sizes = Source(kind, rules=[{"match": "online", "name": "players"}]), []
    for number in range(0, 1200, 20):
        source.send([of_a("online", number, 1, player=f"{number}-{player}") for player in range(20)])
        sizes.append(len(source.mapper.catalog.rows) + len(source.mapper.catalog.names))
    assert {(row["server"], row["metric"], row["value"]) for row in source.rows} == {("a", "players", 20)}
    assert max(sizes[30:]) <= max(sizes[:30]) < 200


def test_what_is_not_a_number_is_missing(kind):
    source = Source(kind)
    source.send([of_a("players", 0, 5), of_a("cpu", 0, math.nan), of_a("tps", 0, math.inf)])
    assert source.latest("a") == {"players": 5}


def test_a_series_with_no_server_is_counted(kind):
    assert Source(kind).send([Sample("players", {"x": "y"}, tick(0), 5)]).dropped == {NO_SERVER: 1}


def test_a_proxy_is_a_signal_of_each_pool_and_never_load(kind):
    fleet = [("proxy-1", "edge", 12 * 10 + 30 * 50)]
    fleet += [(f"lobby-{n}", "lobby", 10) for n in range(12)] + [(f"game-{n}", "game", 50) for n in range(30)]
    source = Source(kind)
    store, step = TelemetryStore(source.settings), step_of(tick(1), source.settings.step)
    store.append(
        source.send([Sample("players", {"server": s, "pool": p}, tick(1), v) for s, p, v in fleet]).batch
    )
    store.close_steps(step)
    assert len(store.index.servers) == 42
    assert "proxy-1" not in store.index.servers

    def by_pool(metric):
        cells = {
            name: store.matrices.read(metric, *np.array([[slot], [step]]))
            for name, slot in store.index.pools.items()
        }
        return {name: cell.item() for name, cell in cells.items()}

    assert by_pool(LOAD) == {"lobby": 120, "game": 1500}
    assert by_pool("proxy_players") == {"lobby": 1620, "game": 1620}
