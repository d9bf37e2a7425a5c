import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from loadsel.replay.driver import replay
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import HOUR, MINUTE
from loadsel_daemon.config import Config
from loadsel_daemon.http.app import build_app
from loadsel_daemon.service import Service
from tests.support import MONDAY, arrow_stream


class Clock:
    now = MONDAY

    def __call__(self):
        return self.now


@pytest.fixture
def service():
    return Service(Config.checked({"step": "10m", "horizon": ["20m"]}), Clock())


@pytest.fixture
async def client(service, aiohttp_client):
    return await aiohttp_client(build_app(service))


async def history(client):
    return pq.read_table(io.BytesIO(await (await client.get("/v1/history")).read()))


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b'[{"server": "a", "players": 3}, {"server": "b", "players": 4.5}]', "application/json"),
        (b'{"server": "a", "players": 3}\r\n{"server": "b", "players": 4.5}', "text/plain"),
        (
            arrow_stream(pa.table({"server": ["a", "b"], "players": [3, 4.5]})),
            "application/vnd.apache.arrow.stream",
        ),
    ],
)
async def test_each_body_format_is_stored(client, body, content_type):
    response = await client.post("/v1/samples", data=body, headers={"Content-Type": content_type})
    assert response.status == 204
    assert (await history(client)).select(["server", "players"]).to_pydict() == {
        "server": ["a", "b"],
        "players": [3, 4.5],
    }


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("{not json", "body"),
        ("[1, 2]", "body"),
        ('[{"server": "a", "players": 1}, {"players": 2}]', "server"),
        ('{"server": "a", "players": 1, "timestamp": "2036-01-01T00:00:00Z"}', "timestamp"),
    ],
)
async def test_a_bad_request_gets_one_line_and_changes_nothing(client, body, field):
    response = await client.post("/v1/samples", data=body)
    [line] = (await response.text()).splitlines()
    assert (response.status, line.partition(":")[0]) == (400, field)
    assert (await history(client)).num_rows == 0


async def test_the_daemon_and_the_replay_give_the_same_forecasts(service, client):
    fleet, pushed, served = SimulatedFleet(MONDAY, servers=6), [], []
    for step_end in range(MONDAY + 10 * MINUTE, MONDAY + 8 * HOUR, 10 * MINUTE):
        pushed.append(fleet.run(step_end, 2 * MINUTE))
        service.clock.now = step_end + MINUTE
        await client.post(
            "/v1/samples",
            data=arrow_stream(pushed[-1]),
            headers={"Content-Type": "application/vnd.apache.arrow.stream"},
        )
        await service.cycle()
        heard = pc.unique(pushed[-1]["server"]).to_pylist()
        forecasts = (await (await client.get("/v1/forecasts")).json())["servers"]
        served += [(row["median"], row["upper"]) for row in forecasts if row["server"] in heard]
        if service.refitting:
            await service.refitting

    replayed = replay(batch_from_rows(pa.concat_tables(pushed), service.config), service.config)
    assert service.snapshot.model.features
    expected = np.column_stack([replayed.forecasts["median"], replayed.forecasts["upper"]])
    np.testing.assert_allclose(served, expected, rtol=1e-4, atol=1e-3)
