import re

import pytest

from loadsel.times import DAY, HOUR, MINUTE
from tests.daemon.rig import Rig, row

SETTINGS = {"capacity": 100, "min_servers": 5, "max_servers": 5, "retention": "1d"}


@pytest.fixture
async def rig(aiohttp_client, tmp_path):
    """Two servers have run for three minutes, where five were advised."""
    rig = await Rig(aiohttp_client, tmp_path / "state").start(**SETTINGS)
    await run(rig, 4)
    yield rig
    rig.stop()


async def run(rig, reports):
    for _ in range(reports):
        rig.now += MINUTE
        await rig.push([row(rig.now, server, players=50) for server in "ab"])
        await rig.cycle_at(rig.now)


async def minutes(rig):
    found = re.findall(
        r'loadsel_pool_server_seconds_total\{pool="default",size="(\w+)"\} (.*)', await rig.page()
    )
    return {size: float(seconds) / 60 for size, seconds in found}


async def test_the_tally_survives_a_crash_and_leaves_out_the_time_away(rig):
    assert await minutes(rig) == {"advised": 15, "actual": 6}
    rig.now += HOUR
    await rig.start(**SETTINGS)
    assert await minutes(rig) == {"advised": 15, "actual": 6}
    await run(rig, 2)
    assert await minutes(rig) == {"advised": 20, "actual": 8}


async def test_a_pool_that_is_gone_is_forgotten_after_the_retention(rig):
    await rig.cycle_at(rig.now + 2 * DAY)
    assert await minutes(rig) == {}


async def test_a_damaged_tally_is_set_aside(rig):
    (rig.folder / "tally.json").write_text('{"default": 7}')
    await rig.start(**SETTINGS)
    assert (await minutes(rig), rig.service.store.folder.set_aside) == ({"advised": 0, "actual": 0}, 1)
