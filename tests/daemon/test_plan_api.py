import pytest

from loadsel.times import DAY, HOUR, format_time
from tests.daemon.rig import Rig, row
from tests.support import MONDAY
from tests.test_calendar import EXPORT

SETTINGS = {"step": "30m", "horizon": ["1h", "1d"], "retention": "4d", "capacity": 100, "totals": True}
EVENTS, FLOORS = "/v1/controls/events", "/v1/controls/floors"


@pytest.fixture
async def rig(aiohttp_client, tmp_path):
    rig = await Rig(aiohttp_client, tmp_path).start(**SETTINGS)
    times = range(MONDAY - 3 * DAY, MONDAY + 1, HOUR // 2)
    await rig.push([row(time, pool="eu", players=500 + time % DAY // HOUR * 10) for time in times])
    await rig.cycle_at(MONDAY + 10_000)
    yield rig
    rig.stop()


async def get(rig, path):
    response = await rig.client.get(path)
    assert response.status == 200, await response.text()
    return await response.json()


async def size_after(rig, players):
    """One step later."""
    rig.now += HOUR // 2
    await rig.push([row(rig.now - 10_000, pool="eu", players=players)])
    await rig.cycle_at(rig.now)
    return rig.service.snapshot.plan_of["eu"].desired


async def test_the_plan_is_ready_after_a_backfill_with_its_coverage(rig):
    plan = (await get(rig, "/v1/plan?pool=eu&ahead=2d"))["pools"]["eu"]
    assert len(plan["hours"]) == 48
    assert plan["hours"][11]["median"] == pytest.approx(615, rel=0.03)
    assert plan["coverage"]["upper"] > 0.9
    assert (await get(rig, "/v1/forecasts"))["accuracy"]["1d"]["coverage"] > 0.9
    sheet = await (await rig.client.get("/v1/plan?format=csv")).text()
    assert sheet.splitlines()[1].startswith('"eu","2026-01-05T01:00:00Z",')
    assert (
        f'loadsel_plan_servers{{day="2026-01-05",pool="eu"}} {plan["days"][0]["servers"]}' in await rig.page()
    )
    for query, status in (("ahead=15d", 400), ("format=xml", 400), ("pool=us", 404)):
        assert (await rig.client.get(f"/v1/plan?{query}")).status == status


async def test_hourly_totals_outlive_the_retention_a_restart_and_a_new_step(rig):
    await rig.cycle_at(MONDAY + 6 * DAY)
    await rig.start(**SETTINGS | {"step": "15m"})
    hours = rig.service.advisor.hourly_totals["eu"]
    assert hours.cells[:, (MONDAY - 2 * DAY) // HOUR + 12 - hours.first].tolist() == [615, 620]


async def test_the_forecast_of_hours_is_made_once_an_hour(rig):
    outlook = rig.service.snapshot.outlook
    for now in (MONDAY + 30_000, MONDAY + HOUR - 1):
        await rig.cycle_at(now)
        assert rig.service.snapshot.outlook is outlook


async def test_an_event_is_added_kept_and_removed(rig):
    event = {
        "kind": "launch",
        "start": format_time(MONDAY),
        "lasts": "3h",
        "peak": 5000.0,
        "repeat": "weekly",
    }
    for _ in range(2):
        assert (await (await rig.client.put(EVENTS, json=event)).json())["events"] == [event]
    await rig.start(**SETTINGS)
    assert await get(rig, EVENTS) == {"events": [event], "in_settings": []}
    assert rig.service.snapshot.plan_of["eu"].desired >= 50
    assert "The event launch" in str(await get(rig, "/v1/actions"))
    assert (
        f'loadsel_event_start_timestamp_seconds{{kind="launch",pool="eu"}} {MONDAY / 1000}'
        in await rig.page()
    )
    assert len((await get(rig, "/v1/plan?ahead=8d"))["pools"]["eu"]["events"]) == 2

    assert (await rig.client.put(EVENTS, json=event | {"pool": "us"})).status == 400
    assert (await rig.client.delete(EVENTS, params={"kind": "lunch"})).status == 404
    assert (await (await rig.client.delete(EVENTS, params={"kind": "launch"})).json())["events"] == []
    await rig.cycle_at(MONDAY + HOUR)
    assert rig.service.snapshot.plan_of["eu"].desired < 50


async def test_a_calendar_file_adds_its_events(rig):
    response = await rig.client.put(EVENTS, data=EXPORT, headers={"Content-Type": "text/calendar"})
    events = (await response.json())["events"]
    assert len(events) == 3
    assert (await (await rig.client.delete(EVENTS, json=events[0])).json())["events"] == events[1:]


async def test_a_change_to_the_first_of_a_series_does_not_replace_the_series(rig):
    export = EXPORT.replace(b"20260324T200000", b"20260310T200000").replace(
        b"DTSTART:20260325T100000Z", b"DTSTART:20260310T190000Z\nDESCRIPTION:pool: eu"
    )
    for _ in range(2):
        response = await rig.client.put(EVENTS, data=export, headers={"Content-Type": "text/calendar"})
        assert ["repeat" in event for event in (await response.json())["events"]] == [True, False, False]


async def test_an_event_in_the_wrong_year_is_refused(rig):
    response = await rig.client.put(EVENTS, json={"kind": "patch", "start": "2016-03-01T18:00:00Z"})
    assert response.status == 400
    assert "check its year" in await response.text()


async def test_a_pool_that_has_sent_nothing_is_sized_for_its_launch(rig):
    launch = {"kind": "launch", "start": format_time(MONDAY), "pool": "new", "peak": 950}
    await rig.start(**SETTINGS, pools={"new": {}}, events=[launch])
    assert (await get(rig, "/v1/actions"))["pools"]["new"]["desired"] == 10
    assert [hour["servers"] for hour in (await get(rig, "/v1/plan"))["pools"]["new"]["hours"][:2]] == [
        10,
        None,
    ]
    assert (await rig.client.delete(EVENTS, params={"kind": "launch"})).status == 400


async def test_one_floor_is_removed_and_the_others_stay(rig):
    for day in (1, 2):
        floor = {"pool": "eu", "servers": 40, "end": format_time(MONDAY + day * DAY)}
        listed = (await (await rig.client.put(FLOORS, json=floor)).json())["floors"]
    assert (await rig.page()).count("loadsel_floor_servers{") == 2
    assert (await (await rig.client.delete(FLOORS, json=listed[0])).json())["floors"] == listed[1:]
    assert (await rig.client.delete(FLOORS, json=listed[0])).status == 404
    assert (await get(rig, "/v1/plan"))["pools"]["eu"]["floors"] == listed[1:]


@pytest.mark.parametrize(
    ("typo", "meant"), [({"peak": 200_000}, {"peak": 2000}), ({"factor": 150}, {"factor": 1.5})]
)
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_corrected_typo_lets_its_servers_go(rig, typo, meant, restarts):
    patch = {"kind": "patch", "start": format_time(MONDAY), "lasts": "8h"}
    season = {"kind": "season", "start": format_time(MONDAY - HOUR), "lasts": "2d"}
    for figure, sizes in ((typo, range(500, 5000)), (meant, range(8, 50))):
        if restarts:
            await rig.start(**SETTINGS, events=[season, patch | figure])
        for event in () if restarts else (season, patch | figure):
            await rig.client.put(EVENTS, json=event)
        assert await size_after(rig, 500) in sizes


async def test_an_event_that_is_made_longer_keeps_its_size(rig):
    restart = {"kind": "restart", "start": format_time(MONDAY), "lasts": "5h", "factor": 1}
    await rig.client.put(EVENTS, json=restart)
    held = await size_after(rig, 3000)
    for _ in range(7):
        await size_after(rig, 500)
    await rig.start(**SETTINGS)
    await rig.client.put(EVENTS, json=restart | {"lasts": "8h"})
    assert await size_after(rig, 500) >= held >= 30


async def test_a_launch_has_its_spare_servers_and_its_name_stays_text(rig):
    launch = {"kind": '<img src=x> {0} "a"', "start": format_time(MONDAY), "pool": "new", "peak": 950}
    await rig.start(**SETTINGS, pools={"new": {"spare": "20%"}}, events=[launch])
    assert (await get(rig, "/v1/actions"))["pools"]["new"]["desired"] == 12
    assert r'kind="<img src=x> {0} \"a\""' in await rig.page()
    page = await (await rig.client.get("/")).text()
    assert "&lt;img src=x&gt; {0}" in page and "<img src=x>" not in page
