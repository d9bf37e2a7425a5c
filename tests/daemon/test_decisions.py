import pytest

from loadsel.times import DAY, HOUR, MINUTE, format_time
from tests.daemon.rig import Rig, row
from tests.support import MONDAY

SETTINGS = {"capacity": 100, "totals": True, "retention": "2d"}


@pytest.fixture
async def rig(aiohttp_client, tmp_path):
    """Its pool has grown once, after ten minutes."""
    rig = await Rig(aiohttp_client, tmp_path / "state").start(**SETTINGS)
    for minute in range(1, 14):
        await report(rig, MONDAY + minute * MINUTE, 150 if minute < 10 else 950)
    yield rig
    rig.stop()


async def report(rig, time, players):
    rig.now = time
    await rig.push([row(time, players=players)])
    await rig.cycle_at(time + 6000)


async def ask(rig, **times):
    query = {name: format_time(time) for name, time in times.items()}
    return await (await rig.client.get("/v1/decisions", params=query | {"pool": "default"})).json()


async def test_the_size_at_a_past_moment_is_explained_after_a_restart(rig):
    await rig.start(**SETTINGS)
    [before], [after] = [await ask(rig, at=MONDAY + minutes * MINUTE) for minutes in (9, 11)]
    assert before["amount"] < 10 <= after["amount"]
    assert (after["kind"], after["figures"]["load"]) == ("size", 950)
    assert after["reason"].startswith("Load is 950")
    assert await ask(rig, at=MONDAY - HOUR) == []


async def test_a_span_gives_each_action_once(rig):
    await rig.start(**SETTINGS)
    found = await ask(rig, since=MONDAY, until=MONDAY + HOUR)
    assert [each for each in found if each["kind"] != "size"] == await ask(rig)
    assert {each["amount"] > 5 for each in await ask(rig, since=MONDAY + 10 * MINUTE)} == {True}


@pytest.mark.parametrize(("later", "is_kept"), [(DAY, True), (2 * DAY + HOUR, False), (400 * DAY, True)])
async def test_decisions_last_for_the_retention_and_outlast_a_wrong_clock(rig, later, is_kept):
    await report(rig, MONDAY + later, 150)
    assert bool(await ask(rig, at=MONDAY + 11 * MINUTE)) == is_kept


async def test_a_damaged_log_is_set_aside(rig, tmp_path):
    rig.stop()
    (tmp_path / "state" / "decisions.db").write_bytes(b"not a database" * 100)
    await rig.start(**SETTINGS)
    assert len(list((tmp_path / "state" / "damaged").iterdir())) == 1
    assert len(await ask(rig, at=rig.now)) == 1


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("at=2026-03-02T01:00:00+01:00", 200),
        ("at=2026-03-02T03:10", 400),
        ("at=tuesday", 400),
        ("at=2026-03-02T03:10Z&since=2026-03-02T03:10Z", 400),
        ("at=2026-03-02T03:10Z&pool=typo", 404),
    ],
)
async def test_a_question_that_is_unclear_is_refused(rig, query, status):
    assert (await rig.client.get(f"/v1/decisions?{query}")).status == status


async def test_a_view_gets_only_changes_of_size_and_the_actions_that_name_its_server(aiohttp_client):
    rig = await Rig(aiohttp_client).start(capacity=100, moves=True, min_servers=3)
    for minute, floor in enumerate((None, 7, None, None, 9), start=1):
        await rig.push([row(rig.now, name, players=load) for name, load in (("a", 110), ("b", 0), ("c", 50))])
        if floor:
            await rig.client.put(f"/v1/controls/floors?pool=default&servers={floor}&end=2030-01-01T00:00:00Z")
        await rig.cycle_at(MONDAY + minute * MINUTE)
    await rig.cycle_at(MONDAY + 70 * MINUTE)  # by when the size is logged again
    latest = rig.service.decisions.latest
    assert [each["amount"] for each in latest("default", None, 0, 50) if each["kind"] == "size"] == [9, 7, 3]
    assert {each["kind"] for each in latest("default", None, 0, 50)} == {"size", "move"}
    assert {(each["server"], each["destination"]) for each in latest("default", "b", 0, 50)} == {("a", "b")}
    assert not latest("default", "c", 0, 50)
