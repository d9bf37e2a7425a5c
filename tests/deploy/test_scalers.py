"""Agones and KEDA are not run. The calls that the examples describe are made to a daemon of the test's."""

import tomllib
from urllib.parse import urlsplit

import yaml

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


async def test_the_keda_trigger_finds_the_size(aiohttp_client):
    _, scaled = example("keda.yaml")
    trigger = scaled["triggers"][0]["metadata"]
    headers = {"Authorization": f"{trigger['authMode']} {SCALER_TOKEN}"}
    rig = await Rig(aiohttp_client).start(token=TOKEN, scaler_token=SCALER_TOKEN, capacity=100, min_servers=3)
    await rig.post([row(rig.now, pool="lobby", players=10)], params={"token": TOKEN})
    await rig.cycle_at(rig.now + 15_000)
    answer = await (await rig.client.get(path_of(trigger["url"]), headers=headers)).json()
    assert answer[trigger["valueLocation"]] / int(trigger["targetValue"]) == 3
