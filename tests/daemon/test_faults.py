import asyncio
import socket
import sys
from datetime import datetime, timedelta
from urllib.parse import urlsplit

import apscheduler.schedulers.base
import pytest

from loadsel.forecast.model import Model
from loadsel.times import SECOND
from loadsel_daemon import process as serving
from loadsel_daemon import schedule as ticker
from loadsel_daemon import service, worker
from tests.daemon.kills import lost_in
from tests.daemon.rig import Rig
from tests.support import eventually, loadsel


def test_kills_lose_no_acknowledged_sample(tmp_path):
    acknowledged, lost = lost_in(3, tmp_path)
    assert acknowledged and not lost


def test_sigterm_finishes_an_upload_and_a_second_daemon_is_refused(start_daemon, tmp_path):
    daemon, body = start_daemon("run"), b'{"server": "a", "players": 3}'
    second = loadsel("run", "--listen", "127.0.0.1:0", cwd=tmp_path, timeout=60)
    assert (second.returncode, second.stderr.count("\n")) == (2, 1)
    assert "another loadsel is using" in second.stderr

    address = ("127.0.0.1", urlsplit(daemon.url).port)

    def has_stopped_listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) != 0

    with socket.create_connection(address, timeout=30) as upload:
        upload.sendall(
            b"POST /v1/samples HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n{" % len(body)
        )
        daemon.get("/healthz")  # by now it has begun on the upload
        daemon.process.terminate()
        eventually(has_stopped_listening)
        upload.sendall(body[1:])
        assert b" 204 " in upload.recv(100)
    assert daemon.process.wait(30) == 0
    assert 'loadsel_load{pool="default",server="a"} 3.0' in start_daemon("run").metrics_with("loadsel_load")


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("raise MemoryError", "failed"),
        ("import os; os.kill(os.getpid(), 9)", "failed"),
        ("import time; time.sleep(60)", "timed_out"),
    ],
)
async def test_a_failed_refit_is_counted_and_retried_while_the_last_model_serves(
    aiohttp_client, monkeypatch, fault, outcome
):
    rig = await Rig(aiohttp_client).start()
    jobs, last, refitted = iter(["job"]), rig.service.snapshot.model, Model()
    rig.service.advisor.refit_job = lambda: next(jobs, None)
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-S", "-c", fault])
    monkeypatch.setattr(worker, "MAX_REFIT", 0.2 if outcome == "timed_out" else 60)
    await rig.service.cycle()
    await eventually_idle(rig.service)
    await rig.service.cycle()
    assert rig.service.snapshot.model is last
    assert f'loadsel_refits_total{{outcome="{outcome}"}} 1.0' in await rig.page()

    async def succeed(job):
        return refitted

    monkeypatch.setattr(service, "refit_in_worker", succeed)
    await rig.cycle_at(rig.now + 20 * SECOND)
    await eventually_idle(rig.service)
    assert 'loadsel_refits_total{outcome="done"} 1.0' in await rig.page()
    assert rig.service.advisor.forecaster.model is refitted


async def test_a_refit_that_fails_within_the_daemon_is_counted_too(aiohttp_client, monkeypatch):
    rig, attempts = await Rig(aiohttp_client).start(), []

    def out_of_memory(*job):
        attempts.extend(job)
        raise MemoryError

    rig.service.advisor.refit_job = out_of_memory
    await rig.service.cycle()
    jobs = iter(["job"])
    rig.service.advisor.refit_job = lambda: next(jobs, None)
    monkeypatch.setattr(service, "refit_in_worker", out_of_memory)
    for _ in range(2):
        await rig.cycle_at(rig.now + 20 * SECOND)
        await eventually_idle(rig.service)
    assert attempts == ["job", "job"]
    assert 'loadsel_refits_total{outcome="failed"} 3.0' in await rig.page()


async def eventually_idle(running):
    if running.refitting:
        await running.refitting


async def test_a_failing_feed_is_restarted(aiohttp_client, monkeypatch):
    rig, faults = await Rig(aiohttp_client).start(), [KeyError("bug"), OSError("gone")]
    monkeypatch.setattr(serving, "FEED_RESTART_SECONDS", 0)

    async def feed(service):
        if faults:
            raise faults.pop()

    await serving.keep_feeding(feed, rig.service)
    assert "loadsel_feed_failures_total 2.0" in await rig.page()


async def test_a_failing_cycle_leaves_the_last_advice_and_says_it_is_not_ready(aiohttp_client, monkeypatch):
    rig = await Rig(aiohttp_client).start()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rig.service.advisor, "cycle", lambda now: 1 / 0)
        await rig.service.cycle()
    assert [(await rig.client.get(path)).status for path in ("/readyz", "/healthz", "/v1/actions")] == [
        503,
        200,
        200,
    ]
    await rig.service.cycle()
    assert (await rig.client.get("/readyz")).status == 200


@pytest.mark.parametrize("days", [-400, 400])
async def test_the_beat_goes_on_after_the_clock_jumps(monkeypatch, days):
    class Jumped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=days)

    beats = asyncio.Queue()

    async def beat():
        beats.put_nowait(None)

    async with ticker.ticking(beat, 0.01), asyncio.timeout(30):
        await beats.get()
        for module in (ticker, apscheduler.schedulers.base):
            monkeypatch.setattr(module, "datetime", Jumped)
        for _ in range(5):
            await beats.get()
