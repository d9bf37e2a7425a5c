"""Different servers never become one, and one never becomes many."""

import random
import uuid

import pytest

from loadsel_adapters.relabel.identity import identify
from tests.sources.senders import Sample, Source, tick

each_kind = pytest.mark.parametrize("kind", Source.KINDS)


def loads(source, since):
    return {r["server"]: r["value"] for r in source.rows if r["metric"] == "players" and r["time"] >= since}


def process(number, **labels):
    return {"service.instance.id": str(uuid.UUID(int=number * 7919 % 101, version=4)), **labels}


@each_kind
@pytest.mark.parametrize("name", ["nakama", "nakama1"])
@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
@pytest.mark.parametrize("offset", [0, 7000])
def test_nodes_that_share_a_name_are_two_servers_whichever_comes_first(kind, name, order, offset):
    source, players = Source(kind, preset=["nakama"]), {1: 900, 2: 100}
    for number in range(3):
        for place, node in enumerate(order):
            labels, time = {"node_name": name, "instance": f"n{node}:9100"}, tick(number) + place * offset
            source.send([Sample("nakama_sessions", labels, time, players[node])])
    assert loads(source, tick(1)) == {
        name: 900,
        f"{name}@n2:9100": 100,
    }


@each_kind
def test_a_node_keeps_its_name_at_a_new_address(kind):
    source = Source(kind, preset=["nakama"])
    for number in range(9):
        labels = {"node_name": "a", "instance": f"10.0.0.{9 - number // 3}:9100"}
        source.send([Sample("nakama_sessions", labels, tick(number), 60)])
    assert loads(source, 0) == {"a": 60}


@pytest.mark.parametrize(
    ("pinged", "monitors", "expected"),
    [
        ("localhost", ("a:8080", "b:8080"), {"a:25565": 900, "b:25565": 100}),
        ("127.0.0.1", ("a:8080", "a:8081"), {"a:25565": 900, "a:25565@a:8081": 100}),
        ("mc.example", ("a:8080", "b:8080"), {"mc.example:25565": 100}),
    ],
)
def test_monitors_are_copies_only_if_they_ping_the_same_machine(pinged, monitors, expected):
    source = Source("scrape", preset=["mc-monitor"])
    for instance, players in zip(monitors, (900, 100), strict=True):
        page = (
            f'minecraft_status_players_online_count{{server_host="{pinged}",server_port="25565"}} {players}'
        )
        source.scrape(page.encode(), tick(0), instance=instance)
    assert loads(source, 0) == expected


@pytest.mark.parametrize("label", ["host.name", "service.name"])
def test_a_restarted_process_is_the_same_server(label):
    source = Source("otlp")
    for number in range(9):
        source.send([Sample("players", process(number // 3, **{label: "eu-1"}), tick(number), 60)])
    assert loads(source, 0) == {"eu-1": 60}
    assert source.values("players", "eu-1") == [60] * 9


@pytest.mark.parametrize("seed", range(10))
def test_processes_on_one_host_stay_apart_through_restarts(seed):
    source, rng, starts = Source("otlp"), random.Random(seed), [0, 1, 2, 3]
    for number in range(40):
        if number % 4 == 0:
            starts[rng.randrange(4)] = max(starts) + 1
        for place, start in enumerate(starts):
            labels, time = process(start, **{"host.name": "eu-1"}), tick(number) + 3000 * place
            source.send([Sample("players", labels, time, 10**place), Sample("cpu", labels, time, 10**place)])
        if number % 4 >= 2:
            found = loads(source, tick(number))
            assert sorted(found.values()) == [1, 10, 100, 1000]
            assert all(source.latest(server)["cpu"] == load for server, load in found.items())
    assert set(loads(source, 0)) == {"eu-1", "eu-1#2", "eu-1#3", "eu-1#4"}


def test_history_that_comes_newest_first_makes_no_more_servers():
    source = Source("range query")
    for start in (4, 2, 0):
        source.send(
            [
                Sample("players", process(start + place, host="eu-1"), tick(2 * start + number), 5)
                for place in (0, 1)
                for number in range(4)
            ]
        )
    assert {server: len(source.values("players", server)) for server in loads(source, 0)} == {
        "eu-1": 12,
        "eu-1#2": 12,
    }


def test_a_process_with_no_load_takes_no_name():
    source = Source("otlp")
    for number in range(3):
        source.send([Sample("chats", process(1, host="a"), tick(number), 2)])
        source.send([Sample("players", process(2, host="a"), tick(number), 60)])
    assert source.latest("a") == {"chats": 2, "players": 60}


@pytest.mark.parametrize(
    ("labels", "chosen", "name"),
    [
        ({"service.instance.id": "eu-1", "host.name": "box"}, (), "eu-1"),
        (process(1, host="box"), ("service.instance.id",), process(1)["service.instance.id"]),
        ({"instance": process(1)["service.instance.id"], "host_name": "box"}, (), "box"),
        (process(1), (), process(1)["service.instance.id"]),
        ({"instance": "localhost:9940", "host": "box"}, (), "box:9940"),
        ({"instance": "[::1]:9940", "hostname": "box"}, (), "box:9940"),
        ({"instance": "localhost.example:9940", "host": "box"}, (), "localhost.example:9940"),
    ],
)
def test_the_name_that_labels_give(labels, chosen, name):
    assert identify(labels, chosen, None).name == name


@pytest.mark.parametrize(
    ("targets", "names"),
    [
        (("host=t,url=http://a:1/metrics", "host=t,url=http://b:1/metrics"), ("a:1", "b:1")),
        (("host=a,url=http://localhost:1/metrics", "host=b,url=http://localhost:1/"), ("a:1", "b:1")),
        (("host=a,url=http://game:1/metrics", "host=b,url=http://game:1/metrics"), ("game:1", "game:1@b")),
        (("url=http://s:1/,address=a", "url=http://s:1/,address=b"), ("a:1", "b:1")),
        (("url=http://me:hunter2@a:1/x/metrics?key\\=hunter2", "url=https://a:1/y"), ("a:1/x", "a:1/y")),
    ],
)
def test_telegrafs_targets_are_servers(targets, names):
    source = Source("influx")
    source.lines(f"players,{targets[0]} gauge=900\nplayers,{targets[1]} gauge=100".encode(), tick(0))
    assert loads(source, 0) == dict(zip(names, (900, 100), strict=True))


def test_telegrafs_targets_that_differ_in_their_query_are_servers():
    source, url = Source("influx"), "url=http://a:1/metrics?key\\=hunter2&target\\="
    source.lines(f"players,{url}x gauge=900\nplayers,{url}y gauge=100".encode(), tick(0))
    assert sorted(loads(source, 0).values()) == [100, 900]
    assert "hunter2" not in str(source.rows)


def test_services_on_one_host_are_servers_if_they_report_load():
    source = Source("otlp")
    for number in range(2):
        for service, metric, value in (("lobby", "players", 9), ("arena", "players", 5), ("agent", "cpu", 1)):
            source.send([Sample(metric, {"host.name": "a", "service.name": service}, tick(number), value)])
    assert loads(source, tick(1)) == {"a": 5, "a@lobby": 9}
    assert source.latest("a")["cpu"] == 1
