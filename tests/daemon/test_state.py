import asyncio
import errno
import json
import os
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from loadsel.advisor import Advisor
from loadsel.errors import InputError
from loadsel.telemetry.metric_names import LAST, LOAD
from loadsel.times import DAY, HOUR, MINUTE, SECOND
from loadsel_adapters.storage.state_file import read_state, write_state
from loadsel_daemon.config import Config
from loadsel_daemon.service import Service
from loadsel_daemon.state.store import StateStore
from tests.daemon.rig import Rig, row
from tests.support import MONDAY, eventually, settings

GRACE = 6 * SECOND


@pytest.fixture
async def rig(aiohttp_client, tmp_path):
    rig = await Rig(aiohttp_client, tmp_path / "state").start()
    yield rig
    rig.stop()


async def live(rig, minutes, servers="ab", base=0):
    """A report from each server at the end of each minute."""
    for minute in range(minutes):
        end = (rig.now // MINUTE + 1) * MINUTE
        rig.now = end
        await rig.push([row(end, name, players=base + minute, cpu=0.5, capacity=100) for name in servers])
        await rig.cycle_at(end + GRACE)


def held(rig, name, matrix=LOAD, steps=5):
    store = rig.service.advisor._store
    slot = (store.index.servers | store.index.pools)[name]
    return store.matrices.read(matrix, np.array(slot), MONDAY // MINUTE + 1 + np.arange(steps)).tolist()


async def test_history_and_advice_survive_a_restart_with_no_new_samples(rig):
    await live(rig, 5)
    await rig.push([row(rig.now, players=40)])
    await rig.service.cycle()
    before, forecasts = await rig.history(), (await (await rig.client.get("/v1/forecasts")).json())["servers"]
    await rig.start()
    assert await rig.history() == before
    assert before["players"].to_pylist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 40]
    assert (held(rig, "a"), held(rig, "a", LAST), held(rig, "default")) == ([0, 1, 2, 3, 4],) * 2 + (
        [0, 2, 4, 6, 8],
    )
    after = (await (await rig.client.get("/v1/forecasts")).json())["servers"]
    assert [row["median"] for row in after] == pytest.approx([row["median"] for row in forecasts])
    assert 'loadsel_load{pool="default",server="a"} 40.0' in await rig.page()
    assert 'loadsel_pool_desired_servers{pool="default"}' in await rig.page()


@pytest.mark.parametrize("down", [0, 20 * MINUTE])
async def test_servers_that_are_cut_off_are_awaited_across_a_restart(rig, down):
    servers = [f"s{number}" for number in range(40)]
    for minute in range(19):
        await live(rig, 1, servers if minute < 16 else servers[:4], base=98)
    rig.now += down
    await rig.start()
    await live(rig, 4, servers[:4], base=96)
    [plan] = rig.service.snapshot.plans
    assert plan.blind
    assert plan.desired == 40


async def test_an_open_step_and_a_counter_carry_on_across_a_checkpoint_and_a_restart(rig):
    await rig.start(counter=["joins"])
    await rig.push([row(MONDAY + MINUTE, players=1, joins=600), row(MONDAY + 90 * SECOND, players=10)])
    await rig.cycle_at(MONDAY + 95 * SECOND)
    await rig.start(counter=["joins"])
    await rig.push([row(MONDAY + 2 * MINUTE, players=20, joins=720)])
    assert (await rig.column(), await rig.column("joins")) == ([1, 15], [None, 2])


async def test_the_model_and_the_operators_pause_survive(rig):
    await live(rig, 2)
    forecaster = rig.service.advisor._forecaster
    forecaster.model = replace(forecaster.model, fitted_at=MONDAY)
    assert (await rig.client.put("/v1/controls/pause", json={})).ok
    paused = rig.service.snapshot.controls
    await rig.start()
    assert (rig.service.snapshot.model.fitted_at, rig.service.snapshot.controls) == (MONDAY, paused)
    assert paused != type(paused)()


async def test_history_opens_whole_under_another_load_metric_and_back(rig):
    await live(rig, 5)
    await rig.push([row(rig.now, players=7, cpu=0.25)])
    before = await rig.history()
    await rig.start(load="cpu")
    assert await rig.history() == before
    assert (held(rig, "a"), held(rig, "default"), held(rig, "a", "players")) == (
        [0.5] * 5,
        [1] * 5,
        [0, 1, 2, 3, 4],
    )
    await rig.start()
    assert await rig.history() == before
    assert held(rig, "default") == [0, 2, 4, 6, 8]


async def test_a_new_pool_made_of_known_servers_starts_with_their_past(rig):
    await live(rig, 5)
    await rig.start(pool_by=["region"])
    await rig.push([row(rig.now, players=9, region="eu")])
    await rig.service.cycle()
    assert held(rig, "eu") == [0, 1, 2, 3, 4]


async def test_a_second_daemon_and_a_later_format_are_refused(rig):
    with pytest.raises(InputError, match="another loadsel"):
        StateStore(rig.folder, settings(step="1m"))
    (rig.folder / "format.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(InputError, match="has format 99"):
        await rig.start()


async def test_history_keeps_servers_that_memory_has_forgotten(rig):
    await live(rig, 2, "ab")
    for _ in range(4):
        await rig.cycle_at(rig.now + HOUR)
        await live(rig, 1, "a")
    assert set(rig.service.advisor._store.index.servers) == {"a"}
    assert 'server="b"' not in await rig.page()
    assert (await rig.column("server")).count("b") == 2
    assert (await rig.history("?last=30m")).num_rows == 1


def flip(path, share):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 0xFF
    path.write_bytes(content)


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


@pytest.mark.parametrize(
    ("pattern", "damage", "share", "survivors"),
    [
        ("log/*", cut, 0.9, [0, 1, 2, 10, 11]),
        ("log/*", flip, 0.5, [0, 1, 2, 10, 12]),
        ("history/*", cut, 0.5, [10, 11, 12]),
        ("buffer.zip", flip, 0.1, [0, 1, 2, 10, 11, 12]),
        ("learned.zip", cut, 0.5, [0, 1, 2, 10, 11, 12]),
        ("format.json", cut, 0, [0, 1, 2, 10, 11, 12]),
    ],
)
async def test_damage_is_set_aside_and_reported_once_and_the_rest_loads(
    rig, caplog, pattern, damage, share, survivors
):
    await live(rig, 3, "a")
    for minute in range(3):
        await rig.push([row(rig.now + minute * MINUTE, players=10 + minute)])
    [path] = rig.folder.glob(pattern)
    damage(path, share)
    await rig.start()
    assert await rig.column() == survivors
    assert "loadsel_state_damaged_files_total 1.0" in await rig.page()
    assert path.name in caplog.text
    await rig.start()
    assert len(list(rig.folder.glob("damaged/*"))) == 1
    if survivors[0] == 0:
        assert held(rig, "a", steps=3) == [0, 1, 2]


async def test_a_model_that_does_not_restore_is_set_aside_but_the_pause_holds(rig):
    await live(rig, 3, "a")
    await rig.client.put("/v1/controls/pause", json={"pool": "default"})
    state = read_state(rig.folder / "learned.zip") | {"forecaster": {"from": "another release"}}
    with (rig.folder / "learned.zip").open("wb") as file:
        write_state(file, state)
    await rig.start()
    assert held(rig, "a", steps=3) == [0, 1, 2]
    assert rig.service.snapshot.controls.paused == {"default"}
    assert [path.name.startswith("learned.zip") for path in rig.folder.glob("damaged/*")] == [True]


async def test_a_full_disk_gives_503_and_leaves_the_log_whole(rig, monkeypatch):
    await live(rig, 2, "a")
    await rig.push([row(rig.now, players=5)])
    pwrite = os.pwrite

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    def half_then_full(descriptor, content, offset):
        pwrite(descriptor, content[: len(content) // 2], offset)
        full()

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", half_then_full)
        patch.setattr(os, "fsync", full)
        response = await rig.post([row(rig.now, "b", players=6)])
        assert (response.status, response.headers["Retry-After"]) == (503, "5")
        assert "No space left" in await response.text()
        rig.now += MINUTE
        assert (await rig.client.put("/v1/controls/pause", json={})).status == 503
        assert await rig.column() == [0, 1, 5]
    await rig.push([row(rig.now, players=7)])
    await rig.start()
    assert await rig.column() == [0, 1, 5, 7]
    assert not list(rig.folder.glob("damaged/*"))


async def test_a_sample_that_could_not_be_synced_is_not_acknowledged(rig, monkeypatch):
    await rig.push([row(rig.now, players=1)])

    def failing(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        assert (await rig.post([row(rig.now, "b", players=2)])).status == 503
    assert await (await rig.start()).column() == [1]


async def test_a_record_that_the_engine_rejects_does_not_cost_the_rest_of_its_log(rig, monkeypatch):
    ingest = Advisor.ingest

    def choking(advisor, batch, refused=None):
        if "bad" in batch["server"].to_pylist():
            raise KeyError("bug")
        ingest(advisor, batch)

    monkeypatch.setattr(Advisor, "ingest", choking)
    answers = [await rig.post([row(rig.now, name, players=1)]) for name in ("a", "bad", "c")]
    assert [answer.status for answer in answers] == [204, 500, 204]
    assert await (await rig.start()).column("server") == ["a", "c"]
    assert "loadsel_state_damaged_files_total 1.0" in await rig.page()


async def test_damage_is_kept_after_the_operator_has_deleted_the_last(rig):
    await live(rig, 3, "a")
    shutil.rmtree(rig.folder / "damaged", ignore_errors=True)
    [path] = rig.folder.glob("history/*")
    cut(path, 0.5)
    await rig.history()
    assert [kept.name.startswith(path.name) for kept in rig.folder.glob("damaged/*")] == [True]


async def test_odd_names_come_back_from_disk(rig):
    names = ["", " ", "a.b", "a\0b", "__index_level_0__", "é\n"]
    await rig.push([row(rig.now, name or "a", players=1, **dict.fromkeys(names, 2)) for name in names])
    before = await rig.history()
    await rig.cycle_at(rig.now + 2 * MINUTE)
    assert await (await rig.start()).history() == before
    assert (before.num_rows, set(names) - set(before.column_names)) == (len(names), set())


async def test_advice_is_ready_before_the_first_checkpoint_which_follows_by_itself(tmp_path):
    config = Config.checked({})
    with closing(StateStore(tmp_path, config)) as store:
        service = Service(config, store=store)
        async with service.scheduled():
            assert service.is_fresh and not (tmp_path / "buffer.zip").exists()
            await asyncio.to_thread(eventually, (tmp_path / "buffer.zip").exists)


async def test_a_deleted_folder_gives_503(rig):
    await rig.push([row(rig.now, players=1)])
    shutil.rmtree(rig.folder)
    assert [(await rig.post([row(rig.now, players=2)])).status for _ in range(2)] == [503, 503]


@pytest.mark.parametrize("jump", [400 * DAY, -400 * DAY, HOUR, -HOUR])
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_clock_that_jumps_and_returns_does_no_harm(rig, jump, restarts):
    await live(rig, 5)
    true_time = rig.now
    rig.now += jump
    await (rig.start() if restarts else rig.service.cycle())
    await live(rig, 2, base=50)
    assert 'loadsel_load{pool="default",server="a"} 51.0' in await rig.page()
    await rig.cycle_at(true_time + 2 * MINUTE)
    await live(rig, 1, base=70)
    assert 'loadsel_load{pool="default",server="a"} 70.0' in await rig.page()
    assert held(rig, "a", steps=8) == pytest.approx([0, 1, 2, 3, 4, np.nan, np.nan, 70], nan_ok=True)
    assert held(rig, "default") == [0, 2, 4, 6, 8]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
async def test_a_backfill_cut_within_steps_equals_one_sent_whole(rig, order):
    times = MONDAY - 20 * DAY + 15 * SECOND * np.arange(1, 41)
    rows = [row(time, players=number) for number, time in enumerate(times.tolist())]
    for part in order:
        await rig.push([rows[:14], rows[14:27], rows[27:]][part])
        await rig.cycle_at(rig.now + MINUTE)
        await rig.start()
    assert await rig.column() == [1.5 + 4 * step for step in range(10)]
    store = rig.service.advisor._store
    steps = times[3::4] // MINUTE
    assert store.history.demand(np.array(store.index.pools["default"]), steps).tolist() == await rig.column()
