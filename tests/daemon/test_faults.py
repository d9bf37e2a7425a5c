import asyncio
import socket
import sys
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import apscheduler.schedulers.base
import pytest

from loadsel.forecast.model import Model
from loadsel.times import SECOND
from loadsel_daemon import process, schedule, service, worker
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
    monkeypatch.setattr(service, "RETRY_REFIT_AFTER", (0,))
    attempts, served = [worker.refit_in_worker], []

    async def fail_then_succeed(job):
        served.append(rig.service.snapshot.model)
        return await attempts.pop()(job) if attempts else refitted

    monkeypatch.setattr(service, "refit_in_worker", fail_then_succeed)
    async with rig.service.scheduled():
        await asyncio.to_thread(eventually, lambda: rig.service.snapshot.model is refitted)
    assert [model is last for model in served] == [True, True]
    for counted in (outcome, "done"):
        assert f'loadsel_refits_total{{outcome="{counted}"}} 1.0' in await rig.page()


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
    monkeypatch.setattr(service, "RETRY_REFIT_AFTER", (0,))
    async with rig.service.scheduled():
        await asyncio.to_thread(eventually, lambda: len(attempts) == 2 and not rig.service.refitting)
    assert attempts == ["job", "job"]
    assert 'loadsel_refits_total{outcome="failed"} 3.0' in await rig.page()


async def test_each_fresh_job_has_its_own_quick_retries(aiohttp_client, monkeypatch):
    rig, attempts, jobs = await Rig(aiohttp_client).start(), [], []

    async def fail(job):
        attempts.append(job)
        raise MemoryError

    rig.service.advisor.refit_job = lambda: jobs.pop() if jobs else None
    monkeypatch.setattr(service, "refit_in_worker", fail)
    monkeypatch.setattr(service, "RETRY_REFIT_AFTER", (0,))
    async with rig.service.scheduled():
        for job in ("first", "second"):
            jobs.append(job)
            await rig.service.cycle()
            await asyncio.to_thread(eventually, lambda job=job: attempts.count(job) == 2)
    assert attempts == ["first", "first", "second", "second"]


async def test_cycles_neither_pile_up_nor_delay_the_stop(aiohttp_client, monkeypatch, caplog):
    monkeypatch.setattr(schedule, "PLAN_EVERY", 5)
    rig, freed, cycles = await Rig(aiohttp_client).start(), asyncio.Event(), []

    async def slow():
        cycles.append(None)
        await freed.wait()

    monkeypatch.setattr(rig.service, "_refit_if_due", slow)
    async with rig.service.scheduled():
        await asyncio.to_thread(eventually, lambda: cycles)
        await asyncio.sleep(0.1)
        asyncio.get_running_loop().call_soon(freed.set)
    assert (len(cycles), caplog.messages) == (1, [])


async def test_a_failing_feed_is_restarted(aiohttp_client, monkeypatch):
    rig, faults = await Rig(aiohttp_client).start(), [KeyError("bug"), OSError("gone")]
    monkeypatch.setattr(process, "RESTART_SECONDS", 0)

    async def source(service):
        if faults:
            raise faults.pop()

    await process.keep_running(source, rig.service)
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


def test_cycles_come_every_15_seconds_and_as_each_step_closes():
    trigger, times = (
        schedule.CycleTrigger(60 * SECOND, 5 * SECOND),
        [datetime(2026, 1, 5, 0, 0, 28, tzinfo=UTC)],
    )
    for _ in range(4):
        times.append(trigger.get_next_fire_time(None, times[-1]))
    assert [time.second for time in times] == [28, 43, 58, 5, 20]


@pytest.mark.parametrize("days", [-400, 400])
async def test_the_beat_and_one_off_jobs_go_on_after_the_clock_jumps(monkeypatch, days):
    class Jumped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=days)

    beats = asyncio.Queue()

    async def beat():
        beats.put_nowait(None)

    async def one_off():
        has_run.set()

    has_run, jobs = asyncio.Event(), schedule.Schedule(beat, schedule.CycleTrigger(10, 0))
    async with jobs.running(beat), asyncio.timeout(30):
        await beats.get()
        jobs.once("retry", 20, one_off)
        for module in (schedule, apscheduler.schedulers.base):
            monkeypatch.setattr(module, "datetime", Jumped)
        for _ in range(5):
            await beats.get()
        await has_run.wait()
