import tarfile

import pytest

from loadsel_daemon.state.folder import VERSION
from tests.daemon.rig import Rig
from tests.state.write_earlier import FOLDER, NOW, SETTINGS, rows


@pytest.mark.parametrize("version", range(1, VERSION + 1))
async def test_state_that_an_earlier_commit_wrote_opens_whole(aiohttp_client, tmp_path, version):
    with tarfile.open(FOLDER / f"format-{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    rig = Rig(aiohttp_client, tmp_path / "state")
    rig.now = NOW
    await rig.start(**SETTINGS)
    columns = ["server", "pool", "players", "cpu"]
    assert (await rig.history()).select(columns).to_pydict() == rows().select(columns).to_pydict()
    assert not list(rig.folder.glob("damaged/*"))
    snapshot = rig.service.snapshot
    assert snapshot.model.features and snapshot.controls.paused == {"eu"}
    assert snapshot.plan_of["eu"].desired and len(snapshot.server_forecast.slots) == 3
    rig.stop()
