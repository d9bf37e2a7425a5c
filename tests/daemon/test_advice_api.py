import asyncio
import threading

import pytest

from loadsel.times import HOUR, MINUTE, SECOND, format_time
from loadsel_daemon.config import Config
from loadsel_daemon.http.app import build_app
from loadsel_daemon.service import Service
from tests.support import MONDAY

POOLS = {"arena": {"kind": "session", "max_servers": 200}, "worlds": {"kind": "persistent"}}


class Daemon:
    def __init__(self):
        self.now = MONDAY
        values = {"step": "1m", "capacity": 100, "moves": True, "limit": ["tick_ms=50"], "pools": POOLS}
        self.service = Service(Config.checked(values), lambda: self.now)
        self.service.advisor.refit_job = lambda: None

    async def report(self, **loads):
        rows = [{"server": s, "pool": "eu/pvp", "players": n, "tick_ms": n / 2} for s, n in loads.items()]
        assert (await self.client.post("/v1/samples", json=rows)).status == 204
        await self.wait(15 * SECOND)

    async def wait(self, duration):
        self.now += duration
        await self.service.cycle()

    async def review(self, name="arena", replicas=20, allocated=10, reserved=0, **query):
        status = {"replicas": replicas, "allocatedReplicas": allocated, "reservedReplicas": reserved}
        request = {"uid": "u-1", "name": name, "namespace": "games", "status": status | {"readyReplicas": 1}}
        return await self.client.post("/v1/agones", json={"request": request, "response": None}, params=query)

    async def replicas(self, **status):
        answer = (await (await self.review(**status)).json())["response"]
        assert (answer["uid"], answer["scale"]) == ("u-1", True)
        return answer["replicas"]

    async def get(self, path, **query):
        return await (await self.client.get(path, params=query)).json()


@pytest.fixture
async def daemon(aiohttp_client):
    daemon = Daemon()
    daemon.client = await aiohttp_client(build_app(daemon.service))
    await daemon.service.cycle()
    return daemon


async def test_the_webhook_alone_sizes_a_session_pool(daemon):
    answers = []
    for _ in range(70):
        answers.append(await daemon.replicas(replicas=50, allocated=10, reserved=3))
        await daemon.wait(30 * SECOND)
    assert set(answers[:20]) == {50}, "it must not shrink a fleet that it hardly knows"
    assert 10 + 3 + 2 <= answers[-1] <= 17
    assert await daemon.replicas(replicas=50, allocated=40) == 42, "a rise is met before any plan has seen it"


async def test_a_rollout_does_not_feed_on_its_own_surge(daemon):
    answers = [26]
    for _ in range(12):
        answers.append(await daemon.replicas(replicas=answers[-1] * 5 // 4, allocated=20))
        await daemon.wait(30 * SECOND)
    assert set(answers[1:]) == {32}


async def test_answers_are_bounded_and_an_exhausted_fleet_grows_fast(daemon):
    assert await daemon.replicas(replicas=100, allocated=100) == 125
    assert await daemon.replicas(replicas=190, allocated=190) == 200
    assert await daemon.replicas(replicas=230, allocated=210) == 210


async def test_the_webhook_answers_while_the_engine_is_busy(daemon):
    done = threading.Event()
    busy = asyncio.ensure_future(daemon.service.on_advisor(done.wait, 60))
    await asyncio.sleep(0)
    assert await daemon.replicas() == 20
    assert not busy.done()
    done.set()
    await busy


async def test_a_chain_falls_back_for_an_unknown_blind_or_stale_pool(daemon):
    assert (await daemon.review("lobby")).status == 404
    await daemon.report(a=60, b=60)  # two servers' worth, with any margin
    assert await daemon.replicas(name="lobby", pool="eu/pvp", replicas=1) == 2
    await daemon.wait(10 * MINUTE)
    assert (await daemon.review("eu/pvp")).status == 503
    assert (await daemon.get("/v1/size", pool="eu/pvp")).items() >= {"at_least": 2, "blind": True}.items()
    daemon.now += HOUR
    assert (await daemon.review()).status == 503
    assert (await daemon.client.get("/v1/size", params={"pool": "eu/pvp"})).status == 503


async def test_the_first_reports_of_an_elastic_pool_do_not_shrink_its_fleet(daemon):
    await daemon.report(a=40)
    assert await daemon.replicas(name="eu/pvp", replicas=50) == 50
    for _ in range(20):
        daemon.now += 45 * SECOND
        await daemon.report(a=40)
    assert await daemon.replicas(name="eu/pvp", replicas=50) == 1


@pytest.mark.parametrize("pool", ["arena", "default"])
async def test_a_floor_sizes_a_pool_before_its_first_sample(daemon, pool):
    floor = {"pool": pool, "servers": 40, "end": format_time(MONDAY + HOUR)}
    assert (await daemon.client.put("/v1/controls/floors", json=floor)).status == 200
    assert (await daemon.get("/v1/size", pool=pool))["at_least"] == 40
    assert [await daemon.replicas(name=pool, replicas=n, allocated=0) for n in (60, 3)] == [60, 40]
    for path in ("/", "/v1/actions", "/v1/forecasts"):
        assert (await daemon.client.get(path)).status == 200
    assert f'desired_servers{{pool="{pool}"}} 40' in await (await daemon.client.get("/metrics")).text()


async def test_a_bad_review_names_the_field(daemon):
    response = await daemon.review(allocated=-1)
    assert response.status == 400
    assert (await response.text()).startswith("request.status.allocatedReplicas: ")


async def test_advice_is_served_as_json_and_as_metrics(daemon):
    await daemon.report(a=110, b=10)
    plan = (await daemon.get("/v1/actions"))["pools"]["eu/pvp"]
    [move] = plan["actions"]
    assert (move["kind"], move["server"], move["destination"]) == ("move", "a", "b")
    assert await daemon.get("/v1/decisions") == [move]
    page = await (await daemon.client.get("/metrics")).text()
    for name in ("recommended_move_players", "time_to_breach_seconds", "load_limit", "pool_notes"):
        assert f"\nloadsel_{name}{{" in page


async def test_a_pool_of_any_kind_exports_its_load(daemon):
    await daemon.review(allocated=7)
    await daemon.report(a=110, b=10)
    lines = (await (await daemon.client.get("/metrics")).text()).splitlines()
    assert {'loadsel_pool_load{pool="arena"} 7.0', 'loadsel_pool_load{pool="eu/pvp"} 120.0'} <= set(lines)


async def test_controls_act_at_once_and_can_be_undone(daemon):
    await daemon.report(a=110, b=10)

    async def advice():
        plan = (await daemon.get("/v1/actions"))["pools"]["eu/pvp"]
        return plan["desired"], [action["kind"] for action in plan["actions"]]

    floor = {"servers": 9, "end": format_time(MONDAY + HOUR)}
    for control, which, more, expected in [
        ("pause", {"pool": "eu/pvp"}, {}, (2, [])),
        ("pause", {}, {}, (2, [])),
        ("pins", {"server": "a"}, {}, (2, [])),
        ("floors", {"pool": "eu/pvp"}, floor, (9, ["scale", "move"])),
    ]:
        assert (await daemon.client.put(f"/v1/controls/{control}", json=which | more)).status == 200
        assert await advice() == expected
        await daemon.client.delete(f"/v1/controls/{control}", params=which)
        assert await advice() == (2, ["move"])


@pytest.mark.parametrize(
    ("control", "body", "field"),
    [
        ("pause", {"pool": "ue"}, "pool"),
        ("pause", {"pol": "arena"}, "pol"),
        ("pause", [], "body"),
        ("pins", {}, "server"),
        ("floors", {"pool": "arena", "servers": 9}, "end"),
        ("floors", {"pool": "arena", "servers": 9, "end": "2030-01-01T00:00:00"}, "end"),
        ("floors", {"pool": "arena", "servers": 9, "end": "2020-01-01T00:00:00Z"}, "end"),
        ("floors", {"pool": "arena", "servers": 900, "end": "2030-01-01T00:00:00Z"}, "servers"),
        ("floors", {"pool": "worlds", "servers": 9, "end": "2030-01-01T00:00:00Z"}, "pool"),
    ],
)
async def test_a_bad_control_names_the_field_and_changes_nothing(daemon, control, body, field):
    response = await daemon.client.put(f"/v1/controls/{control}", json=body)
    assert (response.status, (await response.text()).partition(":")[0]) == (400, field)
    assert not any((await daemon.get("/v1/controls")).values())
