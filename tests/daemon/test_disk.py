"""The state on a real file system that loses power, or fills up."""

import os
from contextlib import ExitStack, suppress

import pytest

from loadsel.times import MINUTE
from loadsel_daemon.errors import UnavailableError
from tests.daemon.disk import CannotMountError, small_disk
from tests.daemon.kills import lost_in
from tests.daemon.rig import Rig, row


@pytest.fixture
def disk(tmp_path):
    with ExitStack() as stack:
        try:
            mounted = stack.enter_context(small_disk(tmp_path))
        except CannotMountError as error:
            pytest.skip(str(error))
        yield mounted


@pytest.fixture
async def rig(aiohttp_client, disk):
    rig = await Rig(aiohttp_client, disk.path / "state").start()
    yield rig
    rig.stop()


def test_power_cuts_lose_no_acknowledged_sample(disk):
    acknowledged, lost = lost_in(2, disk.path, after_each=disk.cut_power)
    assert acknowledged and not lost


@pytest.mark.parametrize("syncs", [True, False])
async def test_it_is_the_sync_that_saves_samples_and_controls_from_a_power_cut(rig, disk, monkeypatch, syncs):
    if not syncs:
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for players in range(3):
        await rig.cycle_at(rig.now + MINUTE)
        await rig.push([row(rig.now, players=players)])
    assert (await rig.client.put("/v1/controls/pause", json={})).ok
    controls = await (await rig.client.get("/v1/controls")).json()
    rig.stop()
    disk.cut_power()

    await rig.start()
    assert (await rig.history()).to_pydict().get("players", []) == ([0, 1, 2] if syncs else [])
    assert (await (await rig.client.get("/v1/controls")).json() == controls) == syncs


async def test_a_full_disk_gives_503_and_all_that_got_204_is_kept(rig, disk):
    ballast, stored, statuses = disk.path / "ballast", [], set()

    async def push(players):
        with suppress(UnavailableError):
            await rig.cycle_at(rig.now + MINUTE)
        statuses.add(status := (await rig.post([row(rig.now, players=players)])).status)
        stored.extend([players] * (status == 204))

    await push(0)
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    for players in range(1, 30):
        await push(players)
    assert statuses == {204, 503}
    assert [(await rig.client.get(path)).status for path in ("/readyz", "/v1/actions")] == [503, 200]
    ballast.unlink()
    await push(99)
    rig.stop()
    disk.cut_power()
    assert await (await rig.start()).column() == stored and stored[-1] == 99
    assert rig.service.store.folder.set_aside == 0
