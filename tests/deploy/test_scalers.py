"""Agones and KEDA are not run. The calls that the examples describe are made to a daemon of the test's."""

import tomllib
from urllib.parse import urlsplit

import yaml

from loadsel.times import HOUR, MINUTE
from tests.daemon.rig import Rig, row
from tests.deploy.parts import DEPLOY, TOKEN, example_settings

SCALER_TOKEN = "only-for-scalers"


def example(name):
    text = (DEPLOY / "scalers" / name).read_text().replace("${LOADSEL_SCALER_TOKEN}", SCALER_TOKEN)
    return [document["spec"] for document in yaml.safe_load_all(text)]


def path_of(url):
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


async def test_the_agones_webhook_is_answered_and_has_a_buffer_behind_it(aiohttp_client):
    [scaler] = example("agones.yaml")
    webhook, fallback = scaler["policy"]["chain"]
    pools = tomllib.loads(example_settings())["pools"]
    rig = await Rig(aiohttp_client).start(token=TOKEN, scaler_token=SCALER_TOKEN, pools=pools)
    request = {"uid": "1", "name": scaler["fleetName"], "status": {"replicas": 12, "allocatedReplicas": 10}}
    response = await rig.client.post(path_of(webhook["webhook"]["url"]), json={"request": request})
    assert (await response.json())["response"]["replicas"] == 10 + pools["arena"]["min_ready"]
    assert fallback["buffer"]["maxReplicas"] == pools["arena"]["max_servers"]


async def keda_replicas(rig, running):
    """The most that any trigger asks for. One that finds no number falls back on what is running."""
    _, scaled = example("keda.yaml")
    asked = []
    for trigger in (trigger["metadata"] for trigger in scaled["triggers"]):
        headers = {"Authorization": f"{trigger['authMode']} {SCALER_TOKEN}"}
        answer = await (await rig.client.get(path_of(trigger["url"]), headers=headers)).json()
        value = answer[trigger["valueLocation"]]
        asked.append(running if value is None else value / int(trigger["targetValue"]))
    return max(asked)


async def test_keda_grows_a_pool_at_once_and_shrinks_it_only_when_it_is_known(aiohttp_client):
    rig = await Rig(aiohttp_client).start(token=TOKEN, scaler_token=SCALER_TOKEN, capacity=100, totals=True)

    async def play(minutes):
        for _ in range(minutes):
            await rig.post([row(rig.now, pool="lobby", players=190)], params={"token": TOKEN})
            await rig.cycle_at(rig.now + MINUTE)

    await play(1)
    assert [await keda_replicas(rig, running) for running in (1, 50)] == [3, 50]
    await play(30)
    assert await keda_replicas(rig, 50) == 2
    await rig.cycle_at(rig.now + HOUR)  # blind
    assert [await keda_replicas(rig, running) for running in (1, 50)] == [2, 50]
