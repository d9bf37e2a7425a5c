"""The status page: its content from the engine, and its behaviour in Chromium."""

import re

import numpy as np
import pytest
from playwright.async_api import expect

from loadsel.advisor import Advisor
from loadsel.report.overview import Overview
from loadsel.report.status import status_page
from loadsel.telemetry.batch import make_batch
from loadsel.times import HOUR, MINUTE
from tests.daemon.rig import Rig, row
from tests.support import MONDAY, eventually, readings, settings

MARKUP = '"><img src=x onerror=alert(1)></script>'
expect.set_options(timeout=60_000)  # it only stops a hang


def page_of(batches, now=MONDAY + 10_000, **values):
    advisor = Advisor(settings(**values))
    for batch in batches:
        advisor.ingest(batch)
    snapshot = advisor.cycle(now)
    return snapshot, status_page(snapshot)


def headline(page):
    return re.search(r'id="headline".*?<p>(.*?)</p>', page, re.DOTALL)[1].strip()


@pytest.mark.parametrize(
    ("loads", "values", "expected"),
    [
        ({}, {}, "Waiting for readings of <q>players</q>"),
        ({"a": 10}, {}, "Forecasts only"),
        ({"a": 10}, {"capacity": 100}, "All clear"),
        ({"a": 0}, {"capacity": 100, "totals": True}, "1 action advised, and no warnings"),
        ({"a": 1, "b": 1}, {"kind": "session"}, "1 action advised, and no warnings"),
        ({"a": 120, "b": 10}, {"capacity": 100}, "1 server at a limit now"),
        ({"a": 120}, {"capacity": 100, "kind": "persistent"}, "1 server at a limit now"),
    ],
)
def test_the_headline_is_the_gravest_thing(loads, values, expected):
    _, page = page_of([readings(MONDAY, **loads)] if loads else [], **values)
    assert headline(page) == expected


def test_a_blind_pool_is_never_all_clear():
    reports = [readings(MONDAY - minutes * MINUTE, a=10) for minutes in (2, 1, 0)]
    _, page = page_of(reports, now=MONDAY + 12 * MINUTE, capacity=100)
    assert headline(page) == "No sight of 1 pool"
    assert "Check the telemetry of" in page


def test_servers_come_by_risk_and_not_by_load():
    loads = readings(MONDAY, big=400, full=60, near=70, idle=1)
    limits = readings(MONDAY, "capacity", big=2000, full=50, near=100, idle=100)
    snapshot, _ = page_of([loads, limits])
    servers, count = Overview(snapshot, HOUR).servers(3)
    assert ([server.name for server in servers], count) == (["full", "near", "big"], 4)
    assert [server.name for server in Overview(snapshot, HOUR, "IDL").servers(3)[0]] == ["idle"]


def test_loads_in_different_units_are_not_added():
    assert "players now" in page_of([readings(MONDAY, a=10)])[1]
    assert "players now" not in page_of([readings(MONDAY, a=10)], pools={"arena": {"kind": "session"}})[1]


def test_relief_comes_before_savings():
    loads = {"idle-1": 0, "idle-2": 0, "full": 130, "calm": 10}
    pools = ["a", "a", "b", "b"]
    batch = make_batch(server=[*loads], pool=pools, metric="players", time=MONDAY, value=[*loads.values()])
    snapshot, _ = page_of([batch], capacity=100, moves=True, pools={"a": {"max_servers": 1}})
    assert [(a.pool, a.kind) for a in Overview(snapshot, HOUR).actions()] == [("b", "move"), ("a", "scale")]


def test_a_server_in_trouble_is_named_even_with_no_move_for_it():
    _, page = page_of([readings(MONDAY, full=250)], capacity=100)
    assert re.search(r"Grow .* to \d+ servers.*Keep an eye on <a[^>]*>full<", page, re.DOTALL)


def test_the_page_stays_small_for_a_large_fleet_in_trouble():
    names, pools = (
        [f"{kind}-{n % most}" for n in range(10_000)] for kind, most in (("s", 10_000), ("p", 200))
    )
    loads = np.random.default_rng(0).integers(600, size=10_000)
    loads[7777] = 9000
    batch = make_batch(server=names, pool=pools, metric="players", time=MONDAY, value=loads)
    _, page = page_of([batch], capacity=500, moves=True)
    assert len(page) < 100_000
    assert re.search(r'id="servers".*?data-find="(.*?)"', page, re.DOTALL)[1] == "s-7777"


async def test_readers_share_one_rendering_and_never_need_the_engine(aiohttp_client, monkeypatch):
    rig = await Rig(aiohttp_client).start()
    monkeypatch.setattr(rig.service, "on_advisor", None)
    first = await (await rig.client.get("/")).text()
    monkeypatch.setattr("loadsel.report.status.status_page", None)
    assert await (await rig.client.get("/")).text() == first
    assert "simulated" not in first


async def test_a_failed_cycle_is_admitted(aiohttp_client, monkeypatch):
    rig = await Rig(aiohttp_client).start()
    assert "last cycle failed" not in await (await rig.client.get("/")).text()
    monkeypatch.setattr(rig.service.advisor, "cycle", None)
    with pytest.raises(TypeError):
        await rig.cycle_at(MONDAY + MINUTE)
    assert "last cycle failed" in await (await rig.client.get("/")).text()


async def test_in_a_browser_behind_a_token(aiohttp_client, tab):
    rig = await Rig(aiohttp_client).start(token="s3cret", capacity=100, moves=True)
    url, asked, complaints = str(rig.client.make_url("/")), [], []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    assert (await rig.client.get("/")).status == 401
    await tab.clock.install()
    await tab.goto(f"{url}?token=s3cret")
    await expect(tab.locator("#headline")).to_contain_text("Waiting for readings")

    rows = [row(rig.now, MARKUP, pool=MARKUP, players=130), row(rig.now, "calm", pool=MARKUP, players=10)]
    rows += [row(rig.now, f"s{number}", pool=f"p{number}", players=5) for number in range(8)]
    assert (await rig.post(rows, params={"token": "s3cret"})).status == 204
    await rig.cycle_at(MONDAY + 20_000)
    await tab.clock.run_for(5000)
    await expect(tab.locator("#todo")).to_contain_text(f"from {MARKUP} to calm")
    assert await tab.locator("img").count() == 0

    await tab.locator("#more-pools summary").click()
    await rig.cycle_at(MONDAY + 35_000)
    await tab.clock.run_for(5000)
    await expect(tab.locator("#live")).to_contain_text("00:00:35 UTC")
    await expect(tab.locator("#more-pools table")).to_be_visible()

    await tab.locator("#servers a").first.click()
    await expect(tab.locator("#servers tr")).to_have_count(3)
    await expect(tab.get_by_role("searchbox")).to_have_value(MARKUP)
    await tab.get_by_role("searchbox").fill("s7")
    await expect(tab.locator("#servers tr")).to_have_count(2)
    assert tab.url == f"{url}?find=s7"
    assert "s3cret" not in await tab.content()
    assert not complaints
    assert all(address.startswith(url) for address in asked)

    await tab.route("**/*", lambda route: route.abort())
    await tab.clock.run_for(5000)
    await expect(tab.locator("#offline")).to_be_visible()
    await tab.unroute("**/*")
    await tab.clock.run_for(5000)
    await expect(tab.locator("#offline")).to_be_hidden()

    await tab.goto(url.replace("://", "://anyone:s3cret@"))
    await rig.cycle_at(MONDAY + 50_000)
    await tab.clock.run_for(5000)
    await expect(tab.locator("#live")).to_contain_text("00:00:50 UTC")


async def test_the_demo_says_simulated_and_fits_a_phone(start_daemon, tab):
    demo = start_daemon("demo")
    eventually(lambda: b'class="band forecast"' in demo.get("/"))
    await tab.set_viewport_size({"width": 390, "height": 800})
    await tab.goto(demo.url)
    await expect(tab.get_by_text("simulated fleet")).to_be_visible()
    await expect(tab.locator("#pools svg")).to_have_count(3)
    assert await tab.evaluate("document.documentElement.scrollWidth") == 390
