"""Stored history and controls outlive a change of settings."""

import time

import numpy as np
import pytest

from loadsel.telemetry.batch import make_batch
from loadsel.times import DAY, HOUR, MINUTE, SECOND, format_time
from loadsel_daemon.state import other_steps
from tests.daemon.rig import Rig, row
from tests.daemon.test_state import held, live
from tests.support import MONDAY, loadsel, series

HOURLY = {"step": "1h", "horizon": ["1h"]}


@pytest.fixture
async def rig(aiohttp_client, tmp_path):
    rig = Rig(aiohttp_client, tmp_path / "state")
    yield rig
    rig.stop()


async def with_60_days(rig):
    await rig.start(**HOURLY, retention="90d")
    await rig.service.ingest(series(np.ones(60 * 24), HOUR, start=MONDAY - 60 * DAY))
    await rig.cycle_at(MONDAY + 2 * HOUR)


async def floor(rig, pool, servers):
    fields = {"pool": pool, "servers": servers, "end": format_time(MONDAY + DAY)}
    assert (await rig.client.put("/v1/controls/floors", json=fields)).ok


@pytest.mark.parametrize("is_recorded", [True, False])
async def test_only_a_retention_that_is_given_deletes_history(rig, caplog, is_recorded):
    await with_60_days(rig)
    if not is_recorded:  # as in the first release
        (rig.folder / "retention.json").unlink()
    for _ in range(2):
        assert len(await (await rig.start(**HOURLY)).column()) == 60 * 24
    assert 28 * 24 <= len(await (await rig.start(**HOURLY, retention="28d")).column()) < 50 * 24
    assert "to 28d, so older history is deleted" in caplog.text


async def test_a_longer_step_gets_the_history_and_controls_and_the_finer_data_stays(rig):
    await live(await rig.start(), 10)
    await rig.push([row(MONDAY + 11 * MINUTE, players=7)])  # only the log has this
    await floor(rig, "default", 4)
    fine, controls = await rig.history(), rig.service.snapshot.controls
    rig.now = MONDAY + 16 * MINUTE
    await rig.start(step="5m")
    assert (await rig.column(), rig.service.snapshot.controls) == ([2, 2, 7, 7, 7], controls)
    store = rig.service.advisor._store
    steps = MONDAY // (5 * MINUTE) + np.array([1, 2])
    assert store.history.demand(np.array(store.index.pools["default"]), steps).tolist() == [4, 14]
    await rig.push([row(MONDAY + 20 * MINUTE, players=30)])
    await rig.cycle_at(MONDAY + 21 * MINUTE)

    await rig.start()
    history = await rig.history()
    assert history[: len(fine)] == fine and rig.service.snapshot.controls == controls
    assert history["players"][len(fine) :].to_pylist() == [30] * 5
    assert not list(rig.folder.glob("damaged/*"))


async def test_a_change_of_step_that_is_cut_short_is_taken_up_again(rig, monkeypatch):
    await live(await rig.start(), 10, "a")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(other_steps, "resampled", lambda *_: 1 / 0)
        await rig.start(step="5m")
    assert await (await rig.start(step="5m")).column() == [2, 7]
    assert await (await rig.start()).column() == list(range(10))


async def test_the_history_of_an_earlier_step_expires_with_the_rest(rig):
    await with_60_days(rig)
    await rig.start(step="2h", horizon=["2h"])
    assert len(await rig.column()) == 60 * 12
    files = len(list(rig.folder.glob("other-steps/1h/*")))
    await rig.start(step="2h", horizon=["2h"], retention="2d")
    assert 0 < len(list(rig.folder.glob("other-steps/1h/*"))) < files


async def regrouped(rig, minutes, regions):
    await rig.start(pool_by=["region"])
    for _ in range(minutes):
        rig.now += MINUTE
        await rig.push([row(rig.now, name, players=9, region=region) for name, region in regions.items()])
        await rig.service.cycle()


async def test_pools_totals_are_never_listed_as_servers_but_a_fleets_own_count_is(rig):
    await rig.start()
    await rig.service.ingest(make_batch(server=None, pool="arena", metric="players", time=MONDAY, value=[6]))
    await live(rig, 5)
    await regrouped(rig, 2, {"a": "eu", "b": "us"})
    assert sorted(set(await rig.column("server"))) == ["a", "arena", "b"]
    assert sum(await rig.column()) == 6 + 2 * 10 + 4 * 9
    assert held(rig, "eu") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("servers", "minutes"), [("abc", 1), ("abcd", 5)], ids=["all move", "one is dead"])
async def test_controls_follow_the_servers_to_their_new_pools(rig, servers, minutes):
    await live(await rig.start(), 2, servers)
    await floor(rig, "default", 9)
    await rig.client.put("/v1/controls/pause", json={"pool": "default"})
    event = {"kind": "patch", "start": "2030-01-01T18:00:00", "pool": "default", "peak": 90}
    await rig.client.put("/v1/controls/events", json=event)
    await regrouped(rig, minutes, {"a": "eu", "b": "eu", "c": "us"})
    controls = rig.service.snapshot.controls
    assert [(each.pool, each.peak) for each in controls.events] == [("eu", 60), ("us", 30)]
    assert [(each.pool, each.servers) for each in controls.floors] == [("eu", 6), ("us", 3)]
    assert controls.paused == {"eu", "us"}


async def test_controls_stay_on_a_pool_that_keeps_a_server(rig):
    await live(await rig.start(), 2)
    await floor(rig, "default", 9)
    await regrouped(rig, 6, {"a": "eu", "b": "default"})
    assert [(each.pool, each.servers) for each in rig.service.snapshot.controls.floors] == [("default", 9)]


async def test_a_new_horizon_leaves_the_scores_of_the_others(rig):
    async def accuracy():
        return (await (await rig.client.get("/v1/forecasts")).json())["accuracy"]

    await live(await rig.start(), 10)
    before = await accuracy()
    rig.now += 5 * MINUTE  # so that nothing is forecast, and scored, again
    await rig.start(horizon=["2m", "5m"])
    assert before["5m"]["errors"] and (await accuracy())["5m"] == before["5m"]


async def test_a_recording_is_imported_once_at_the_folders_step(rig, tmp_path):
    end = time.time_ns() // 10**6 // HOUR * HOUR - HOUR
    rig.now = end
    await live(await rig.start(), 2, "a")
    before = await rig.column()
    rig.stop()
    for first, said in ((0, "Imported 100 samples"), (500, "Left out 100 samples")):
        lines = [f"{(end - 3 * DAY + n * MINUTE) // SECOND},gone,{first + n}" for n in range(100)]
        (path := tmp_path / "old.csv").write_text("\n".join(["timestamp,server,players", *lines]))
        done = loadsel("import", path, "--state", rig.folder)
        assert said in done.stdout, done.stderr
    rig.now = end + 3 * HOUR
    assert await (await rig.start()).column() == [*range(100), *before]
    assert "another loadsel" in loadsel("import", path, "--state", rig.folder).stderr


def test_an_import_says_what_is_older_than_the_retention(tmp_path):
    lines = [f"{int(time.time()) - days * 86400},a,{days}" for days in (40, 1)]
    (path := tmp_path / "old.csv").write_text("\n".join(["timestamp,server,players", *lines]))
    refused = loadsel("import", path, cwd=tmp_path)
    assert refused.returncode == 2 and "raise --retention" in refused.stderr
    assert loadsel("import", path, "--retention", "60d", cwd=tmp_path).stdout.startswith("Imported 1 sample ")


async def test_controls_follow_their_servers_through_a_restart_amid_the_move(rig):
    await rig.start(capacity=100)
    await rig.push([row(rig.now, server, players=5) for server in "ab"])
    await floor(rig, "default", 6)
    for _ in range(2):
        await rig.start(capacity=100, pool_by=["region"])
        await rig.push([row(rig.now + SECOND, server, region="eu", players=5) for server in "ab"])
    await rig.cycle_at(rig.now + MINUTE)
    assert [(each.pool, each.servers) for each in rig.service.advisor.controls.floors] == [("eu", 6)]
