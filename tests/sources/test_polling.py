"""Scrapes and game queries, against loopback servers that the tests start."""

import asyncio
import contextlib
import json
import socketserver
import struct
import threading

import dns.asyncresolver
import dns.resolver
import pytest
from mcstatus import JavaServer

from loadsel_adapters.pull import polling
from loadsel_adapters.pull.game_queries import GameQueries
from loadsel_adapters.pull.polling import open_session
from loadsel_adapters.pull.scraping import Scraper, TargetFiles
from loadsel_adapters.pull.settings import SourceSettings
from loadsel_adapters.relabel.mapper import Mapping
from loadsel_daemon.service import wall_clock
from tests.sources.senders import dead_address, http_server, varint
from tests.support import loadsel


@contextlib.asynccontextmanager
async def scraper(**values):
    settings = SourceSettings.checked(values)
    async with open_session() as session:
        yield Scraper(settings, Mapping(settings), session, wall_clock)


async def test_a_slow_or_dead_target_delays_no_other(caplog):
    release, heard = threading.Event(), asyncio.Queue()
    with (
        http_server(lambda request: release.wait() and b"") as slow,
        http_server(lambda request: b"players 3\n") as quick,
        dead_address() as dead,
    ):
        async with scraper(
            scrape=[slow, f"http://me:hunter2@{dead}/?key=hunter2", f"eu/a={quick}"]
        ) as poller:
            polling = asyncio.create_task(poller.run(50, heard.put))
            rows = [row for _ in range(3) for row in (await heard.get()).batch.to_pylist()]
            assert len(poller.health) == 2  # the slow one's first scrape is still under way
            polling.cancel()
            release.set()
    assert {(row["pool"], row["server"], row["value"]) for row in rows} == {("eu", "a", 3)}
    assert caplog.messages == [f"http://{dead}/: connection refused"]


@pytest.mark.parametrize("pages", [("/a/metrics", "/b/metrics"), ("/probe?target=a", "/probe?target=b")])
async def test_pages_of_one_address_are_servers_if_they_report_load(pages):
    content = dict(zip((*pages, "/jvm"), (b"players 900\n", b"players 100\n", b"heap 7\n"), strict=True))
    with http_server(lambda request: content[request.path]) as address:
        async with scraper(scrape=[f"http://{address}{page}" for page in content]) as poller:
            rows = (await poller.ask_all()).batch.to_pylist()
    loads = {row["server"]: row["value"] for row in rows if row["metric"] == "players"}
    assert sorted(loads.values()) == [100, 900]
    assert {row["server"] for row in rows if row["metric"] == "heap"} == {address} < loads.keys()


async def test_a_series_that_leaves_a_page_leaves_its_sum():
    pages = iter([b'players{id="1"} 1\nplayers{id="2"} 1\n', b'players{id="2"} 1\n'])
    with http_server(lambda request: next(pages)) as address:
        async with scraper(scrape=[address]) as poller:
            assert [(await poller.ask_all()).batch["value"].to_pylist() for _ in range(2)] == [[2], [1]]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [((500, b"x 1\n"), "status 500"), (b"<html>", "web page"), (b"x 1\n" * 99, "is over")],
)
async def test_a_bad_answer_gives_no_samples(monkeypatch, answer, problem):
    monkeypatch.setattr(polling, "MAX_BODY", 100)
    with http_server(lambda request: answer) as address:
        async with scraper(scrape=[address]) as poller:
            assert not (await poller.ask_all()).batch.num_rows
    assert problem in next(iter(poller.health.values()))


def test_target_files_are_read_again_and_survive_a_bad_write(tmp_path):
    files = TargetFiles([str(tmp_path / "*")])
    (tmp_path / "a.yml").write_text(
        "- targets: ['127.0.0.1:1']\n  labels: {pool: 007, __metrics_path__: /m}\n"
    )
    (tmp_path / "b.json").write_text('[{"targets": ["127.0.0.1:2"]}]')
    first, second = files.targets()
    assert (first.url, dict(first.labels)) == (
        "http://127.0.0.1:1/m",
        {"instance": "127.0.0.1:1", "pool": "007"},
    )
    (tmp_path / "b.json").write_text('[{"targ')
    assert files.targets() == [first, second]
    assert list(files.problems) == [str(tmp_path / "b.json")]
    (tmp_path / "a.yml").unlink()
    assert files.targets() == [second]


@pytest.mark.parametrize(
    ("name", "content", "count"),
    [
        *(
            ("a.yml", content, 0)
            for content in ("", "# none\n", "---\n", "null", "- targets:", "- targets: ~")
        ),
        *(
            ("a.json", content, 0)
            for content in ("null", "[{}]", '[{"labels": {"a": "b"}, "targets": null}]')
        ),
        ("a.yml", "- labels: {pool: eu}\n- {targets: ['127.0.0.1:1'], labels: null}", 1),
        ("a.json", '[{"targets": ["127.0.0.1:1"], "labels": {"pool": null}}]', 1),
    ],
)
def test_target_files_may_leave_out_what_prometheus_lets_them(tmp_path, name, content, count):
    files = TargetFiles([str(path := tmp_path / name)])
    path.write_text('[{"targets": ["127.0.0.1:2"]}]')
    assert files.targets()
    path.write_text(content)
    assert [dict(target.labels) for target in files.targets()] == [{"instance": "127.0.0.1:1"}] * count
    assert not files.problems


@pytest.mark.parametrize("content", ["", '[{"target": ["127.0.0.1:2"]}]'])
def test_a_truncated_or_misspelled_json_file_keeps_its_targets(tmp_path, content):
    files = TargetFiles([str(path := tmp_path / "a.json")])
    path.touch()
    assert (files.targets(), files.problems) == ([], {})
    path.write_text('[{"targets": ["127.0.0.1:2"]}]')
    before = files.targets()
    path.write_text(content)
    assert (files.targets(), list(files.problems)) == (before, [str(path)])


@contextlib.contextmanager
def game_server(kind, reply):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if kind is socketserver.UDPServer:
                self.request[1].sendto(reply(self.request[0]), self.client_address)
                return
            self.request.sendall(reply(self.request.recv(1024)))
            while self.request.recv(1024):
                pass

    with kind(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def a2s(players, slots, keywords=b""):
    info = b"\xff\xff\xff\xffI\x11name\0map\0dir\0game\0\0\0" + bytes([players, slots, 2]) + b"dl\0\0v1\0\x20"
    return lambda asked: info + keywords + b"\0" if asked.endswith(b"salt") else b"\xff\xff\xff\xffAsalt"


def java(online, slots):
    status = {
        "description": "",
        "players": {"max": slots, "online": online},
        "version": {"name": "", "protocol": 1},
    }
    packet = b"\0" + varint(len(text := json.dumps(status).encode())) + text
    return lambda asked: varint(len(packet)) + packet


def bedrock(asked):
    text = b"MCPE;A server;422;1.18;7;69;1;World;Survival;1;19132;-1;"
    return b"\x1c" + bytes(16) + asked[9:25] + struct.pack(">H", len(text)) + text


@pytest.mark.parametrize(
    ("protocol", "reply", "expected", "warning"),
    [
        ("a2s", a2s(10, 24), {"players": 10, "capacity": 24, "bots": 2}, ""),
        (
            "a2s",
            a2s(24, 44, b"mp300,cp280,qp9,pve"),
            {"players": 280, "capacity": 300, "queue": 9, "bots": 2},
            "",
        ),
        ("a2s", a2s(200, 44), {"players": 200, "bots": 2}, "wrap above 255"),
        ("a2s", lambda asked: b"nonsense", {}, ""),
        ("minecraft", java(5, 20), {"players": 5, "capacity": 20}, ""),
        ("minecraft", java(0, 0), {}, ""),
        ("bedrock", bedrock, {"players": 7, "capacity": 69}, ""),
    ],
)
async def test_game_queries(caplog, protocol, reply, expected, warning):
    with game_server(
        socketserver.TCPServer if protocol == "minecraft" else socketserver.UDPServer, reply
    ) as at:
        settings = SourceSettings.checked({protocol: [at]})
        rows = (await GameQueries(settings, Mapping(settings), wall_clock).ask_all()).batch.to_pylist()
    assert {row["metric"]: row["value"] for row in rows if row["metric"] != "ping_seconds"} == expected
    assert all(row["server"] == at for row in rows)
    assert warning in caplog.text


@pytest.mark.parametrize("failure", [dns.resolver.NoNameservers, dns.exception.Timeout])
@pytest.mark.parametrize(("host", "look_ups"), [("127.0.0.1", 0), ("localhost", 1)])
async def test_minecraft_uses_its_default_port_if_dns_fails(monkeypatch, failure, host, look_ups):
    asked = []

    async def resolve(name, *arguments, **options):
        asked.append(name)
        raise failure

    monkeypatch.setattr(dns.asyncresolver, "resolve", resolve)
    with game_server(socketserver.TCPServer, java(5, 20)) as at:
        monkeypatch.setattr(JavaServer, "DEFAULT_PORT", int(at.partition(":")[2]))
        settings = SourceSettings.checked({"minecraft": [host]})
        rows = (await GameQueries(settings, Mapping(settings), wall_clock).ask_all()).batch.to_pylist()
    assert [row["value"] for row in rows if row["metric"] == "players"] == [5]
    assert len(asked) == look_ups


def test_check_keeps_nodes_apart_and_names_what_it_takes_for_copies():
    with (
        http_server(lambda request: b'nakama_sessions{node_name="nakama"} 900\n') as one,
        http_server(lambda request: b'nakama_sessions{node_name="nakama"} 100\n') as two,
    ):
        apart = loadsel("check", "--preset=nakama", f"--scrape={one}", f"--scrape={two}").stdout
        copies = loadsel("check", "--preset=nakama", f"--scrape=a={one}", f"--scrape=a={two}").stdout
    assert "Pool default: 2 servers, 1000 players" in apart
    assert "copies" not in apart
    assert "Several sources, taken for copies of one server: a (2)" in copies


def test_check_listens_for_pushes(start_daemon):
    checking = start_daemon("check", "--wait", "3s")
    checking.post("/write", b"game,server=a players=7,cpu=1", "text/plain")
    assert checking.process.wait(60) == 0
    assert "Servers: a (7)\n  Signals: game_cpu" in checking.log


def test_check_shows_servers_pools_signals_and_what_was_dropped():
    page = b'mc_players_online_total{world="a"} 3\nmc_tps 20\nmc_player_online{name="x"} 1\n'
    with http_server(lambda request: page) as address, dead_address() as dead:
        targets = [f"--scrape={name}={address}" for name in ("lobby/a", "lobby/b", "proxy-1")]
        done = loadsel("check", "--preset", "sladkoff", *targets, f"--scrape=http://me:hunter2@{dead}")
    assert done.stdout.splitlines() == [
        "Sources: 3 of 4 answered",
        f"  http://{dead}/metrics: connection refused",
        "Pool lobby: 2 servers, 6 players",
        "  Servers: a (3), b (3)",
        "  Signals: tps",
        "  Pool-wide signals: proxy_players, proxy_tps",
        "Dropped:",
        "  3 series, as no rule of the presets matches it: mc_player_online",
    ]
    assert done.returncode == 1
