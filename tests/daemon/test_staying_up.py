"""One sender's excess must not cost the others, the scalers or the probes."""

import asyncio
import errno
import gzip
import http.client
import io
import json
import resource
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import cramjam
import numpy as np
import pyarrow as pa
import pytest

from loadsel.errors import InputError
from loadsel.telemetry.batch import make_batch
from loadsel.times import MINUTE
from loadsel_adapters.push import Push
from loadsel_daemon.config import Config
from loadsel_daemon.http import bodies, server
from loadsel_daemon.ingest import pieces
from tests import support
from tests.daemon.rig import Rig, row
from tests.support import MONDAY, eventually

REVIEW = {"request": {"uid": "1", "name": "arena", "status": {"replicas": 3}}}


@pytest.fixture
async def rig(aiohttp_client, tmp_path):
    rig = await Rig(aiohttp_client, tmp_path / "state").start(pools={"arena": {"kind": "session"}})
    yield rig
    rig.stop()


@pytest.mark.parametrize(
    ("method", "path", "limit"),
    [
        ("POST", "/v1/agones", 320 << 10),
        ("POST", "/v1/metrics", 4 << 20),
        ("PUT", "/v1/controls/pause", 16 << 10),
    ],
)
async def test_each_endpoint_has_its_own_limit(rig, method, path, limit):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    for size in (limit, limit + 1):
        body = gzip.compress(b"{}".ljust(size))
        assert ((await rig.client.request(method, path, data=body, headers=headers)).status == 413) == (
            size > limit
        )


@pytest.mark.parametrize(
    "unpacked",
    [
        lambda: bytes(17 << 20),
        lambda: b"\x0a\x00" * (1 << 20),
        lambda: b"\x0a\x80\x80\x80\x01" + b"\x12\x00" * (1 << 20),
    ],
    ids=["bytes", "series", "samples"],
)
async def test_remote_write_is_limited_by_what_it_unpacks_to(rig, unpacked):
    body = bytes(cramjam.snappy.compress_raw(unpacked()))
    response = await rig.client.post(
        "/api/v1/write", data=body, headers={"Content-Type": "application/x-protobuf"}
    )
    assert response.status == 413


async def test_stalled_uploads_keep_nobody_out(rig, monkeypatch):
    for name, value in {"MAX_HELD": 2000, "SMALL": 100, "RESERVE": 100, "SLOW_SECONDS": 60}.items():
        monkeypatch.setattr(bodies, name, value)
    stalled = [await asyncio.open_connection(rig.client.host, rig.client.port) for _ in range(2)]
    for _, writer in stalled:
        writer.write(
            b"POST /v1/samples HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1001\r\n\r\n" + b" " * 1000
        )
    await asyncio.to_thread(eventually, lambda: rig.client.app[bodies.BUDGET].size == 2000)
    assert (await rig.client.post("/v1/agones", data=json.dumps(REVIEW).ljust(5000))).status == 200
    await rig.push([row(MONDAY, players=1)])
    large = json.dumps(row(MONDAY, players=2)).ljust(900).encode()
    assert (await rig.post(large)).status == 503
    monkeypatch.setattr(bodies, "SLOW_SECONDS", 0)
    await rig.push(large)
    assert b" 408 " in await stalled[0][0].readline()
    for _, writer in stalled:
        writer.close()


async def test_a_small_push_is_stored_between_the_pieces_of_a_large_one(rig, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 1000)
    lines = [f"game,host=s{n} players=1 {(MONDAY + n % 2 * 60 * MINUTE) * 10**6}" for n in range(6400)]
    large = asyncio.create_task(rig.client.post("/write", data="\n".join(lines)))
    while not rig.service.advisor.usage.accepted:
        await asyncio.sleep(0)
    await rig.push([row(MONDAY, players=1)])
    assert rig.service.advisor.usage.accepted < 3200
    assert "(3,200 samples refused, 3,200 stored)" in await (await large).text()


async def test_a_small_push_is_stored_while_a_large_one_is_parsed(rig):
    def slowly(pushes):
        freed.wait(60)
        return rig.service.sources.rows(pushes)

    freed, body = threading.Event(), json.dumps(row(MONDAY, "b", players=2)).ljust(2 << 20).encode()
    large = asyncio.create_task(rig.service.queue.put("rows", slowly, Push(body, MONDAY)))
    await rig.push([row(MONDAY, players=1)])
    assert not large.done()
    freed.set()
    await large
    assert await rig.column() == [1, 2]


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("/v1/samples", lambda: b'{"request": [' + b"1," * (1 << 20) + b"1]}", "unreadable"),
        ("/v1/samples", lambda: b"[" + b"{}," * (3 << 20) + b"{}]", "3,000,000 rows"),
        ("/write", lambda: b"game,host=a " + b"v=1," * (1 << 20) + b"v=1", "shorter lines"),
    ],
)
async def test_a_body_that_cannot_be_cut_is_refused_unread(rig, path, body, said):
    response = await rig.client.post(path, data=io.BytesIO(body()), headers={"Content-Type": "text/plain"})
    assert said in await response.text()


async def test_a_body_that_finds_no_memory_is_to_be_sent_again(rig, monkeypatch):
    monkeypatch.setattr("loadsel_adapters.push.rows._joined", lambda *_: pa.allocate_buffer(1 << 60))
    response = await rig.post([row(rig.now, players=1)])
    assert (response.status, response.headers["Retry-After"]) == (503, "5")


def test_influx_lines_are_never_cut_within_a_string(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 1)
    lines = b'# a="\nodd"name,t="x v=1\nevents text="one\ntwo \\" \nthree",v=1\n' * 100 + b"last v=1"
    parts = [piece.body for piece in pieces.pieces_of("influx", Push(lines, 0))]
    assert b"".join(parts) == lines and len(parts) > 3
    assert all(part.startswith((b"#", b"odd", b"events", b"last")) for part in parts)


def report(servers, metrics, time):
    names = {"server": np.repeat(servers, len(metrics)).tolist(), "metric": metrics * len(servers)}
    return make_batch(**names, time=time, value=np.ones(len(servers) * len(metrics)))


def live_servers(rig):
    return {rig.service.snapshot.names[slot] for slot in rig.service.snapshot.servers}


async def test_dead_pods_make_way_for_live_ones_and_stay_in_history(rig):
    await rig.start(memory_mb=1)  # room for about 200 servers
    for minute in range(40):
        pods = [f"pod-{minute // 2}-{n}" for n in range(30)]
        await rig.service.ingest(report(["steady", *pods], ["players", "cpu"], rig.now))
        await rig.cycle_at(rig.now + MINUTE)
        assert {"steady", *pods} <= live_servers(rig)
    assert await rig.column() == await rig.column("cpu") == [1] * 31 * 40


@pytest.mark.parametrize("restarts", [False, True])
async def test_leaked_metric_names_make_way_for_new_servers(rig, restarts):
    await rig.start(memory_mb=1)
    await rig.service.ingest(
        report(["leaky"], ["players", "tick", *(f"leak{n}" for n in range(200))], rig.now)
    )
    await rig.service.ingest(report(["a", "b"], ["players", "tick"], rig.now))
    await rig.cycle_at(rig.now + 2 * MINUTE)
    if restarts:
        await rig.start(memory_mb=1)
    servers = [f"s{n}" for n in range(110)]
    await rig.service.ingest(report(servers, ["players", "tick"], rig.now))
    await rig.cycle_at(rig.now + 2 * MINUTE)
    await rig.service.ingest(report(servers, ["players", "cpu", "memory"], rig.now))
    await rig.cycle_at(rig.now + 2 * MINUTE)
    matrices = rig.service.advisor._store.matrices
    assert set(servers) <= live_servers(rig) and {"tick", "cpu", "memory"} <= set(matrices.metrics)
    assert len(matrices.metrics) * matrices.slots <= 2048


async def test_readiness_needs_a_recent_cycle_and_a_folder_that_takes_writes(rig, monkeypatch):
    async def readiness():
        return (await rig.client.get("/readyz")).status

    def read_only(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    rig.now += 2 * MINUTE
    assert await readiness() == 503
    await rig.service.cycle()
    assert await readiness() == 200
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "TemporaryFile", read_only)
        await rig.service.cycle()
        assert await readiness() == 503
    await rig.service.cycle()
    assert await readiness() == 200


def test_more_senders_than_files_are_all_served(start_daemon, monkeypatch):
    monkeypatch.setattr(support, "LOADSEL", ["sh", "-c", 'ulimit -n 128; exec "$@"', "sh", *support.LOADSEL])
    daemon = start_daemon("run")
    address = ("127.0.0.1", urlsplit(daemon.url).port)
    with ExitStack() as stack:
        for _ in range(150):
            stack.enter_context(socket.create_connection(address))  # these never speak
        senders = [
            stack.enter_context(closing(http.client.HTTPConnection(*address, timeout=30))) for _ in range(150)
        ]
        for number, sender in enumerate(senders):
            sender.request("POST", "/v1/samples", json.dumps({"server": f"s{number}", "players": 1}))
            assert sender.getresponse().status == 204
        assert daemon.get("/readyz") == b"ok\n"
    assert "open files" not in daemon.log


def test_the_soft_limit_on_files_is_raised(start_daemon, monkeypatch):
    monkeypatch.setattr(support, "LOADSEL", ["sh", "-c", 'ulimit -Sn 128; exec "$@"', "sh", *support.LOADSEL])
    assert resource.prlimit(start_daemon("run").process.pid, resource.RLIMIT_NOFILE)[0] > 128


def activated(listening, folder):
    """A daemon that is handed this socket, as systemd hands it."""
    command = [
        "sh",
        "-c",
        'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null',
        "sh",
        *support.LOADSEL,
        "run",
    ]
    return subprocess.Popen(command, stdin=listening, cwd=folder, stderr=subprocess.PIPE, text=True)


def test_an_inherited_socket_takes_connections_between_two_daemons(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        for _ in range(2):
            with closing(http.client.HTTPConnection(*listening.getsockname(), timeout=60)) as sender:
                sender.request("POST", "/write?db=world", "players,host=a value=3i")
                with activated(listening, tmp_path) as daemon:
                    try:
                        assert sender.getresponse().status == 204
                    finally:
                        daemon.terminate()
            assert daemon.returncode == 0


def test_an_inherited_socket_beyond_loopback_needs_a_token(monkeypatch):
    unbound = SimpleNamespace(getsockname=lambda: ("0.0.0.0", 9480))
    monkeypatch.setattr(server, "_inherited_sockets", lambda: [unbound])
    with pytest.raises(InputError, match=r"^token: 0\.0\.0\.0:9480 "):
        server.Listener(Config())
