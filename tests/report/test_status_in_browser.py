"""The status page as an operator meets it, in Chromium."""

import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from loadsel.times import MINUTE
from tests.daemon.rig import row
from tests.report.site import PHONE, Site
from tests.support import eventually

MARKUP = '"><img src=x onerror=alert(1)></script> & #+'
FIVE_HUNDRED = {f"eu-{number}": 10 if number == 1 else 50 for number in range(1, 501)}

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(loop_scope="module")
async def site(tab):
    yield (site := Site(tab))
    await site.close()
    assert not site.complaints


async def expect_headline(tab, tone, text):
    await expect(tab.locator(f"#headline.{tone} > p")).to_have_text(text)


async def test_silence_is_shown_with_its_start_even_with_no_capacity(site, tab):
    await site.start()
    await site.play(3, {"eu-1": 444, "eu-2": 400})
    await site.play(13)
    await site.open()
    await expect_headline(tab, "bad", "No sight of 1 pool")
    await expect(tab.locator("#todo li")).to_have_text(
        [re.compile("eu.*since 00:03 UTC, 13m ago", re.DOTALL)]
    )
    await expect(tab.locator("#servers .tag")).to_have_text(["silent since 00:03"] * 2)
    await expect(tab.locator("#live")).not_to_contain_text("844")


async def test_a_dead_pool_and_a_silent_server_are_named_in_a_mixed_fleet(site, tab):
    await site.start(pools={"eu": {"capacity": 500}})
    alive = {"eu-1": 300, "eu-2": 300}
    await site.play(3, alive | {"eu-3": 200, "us-1": 244})
    await site.play(13, alive)
    await site.open()
    await expect_headline(tab, "bad", "No sight of 1 pool")
    await expect(tab.locator("#headline")).to_contain_text("players still reported600")
    await expect(tab.locator("#todo")).to_contain_text("Check the telemetry of us")
    await expect(tab.locator("#todo")).to_contain_text("eu-3 has not reported since 00:03 UTC")


async def test_a_pool_with_no_capacity_is_named_with_the_setting(site, tab):
    await site.start(pools={"eu": {"capacity": 500}})
    await site.play(2, {"eu-1": 100, "us-1": 100})
    await site.open()
    await expect_headline(tab, "forecast", "No capacity is known for 1 pool")
    await expect(tab.locator("#todo li")).to_have_text([re.compile("for us.*--capacity", re.DOTALL)])
    await site.open("?server=us-1")
    await expect_headline(tab, "forecast", "No capacity is known for 1 pool")


async def test_a_limit_on_a_metric_that_never_comes_is_named_until_it_does(site, tab):
    await site.start(capacity=500, limit=["tick_ms=50"])
    await site.play(2, {"eu-1": 100})
    await site.open()
    await expect_headline(tab, "warn", "A limit is not watched in 1 pool")
    await expect(tab.locator("#todo li")).to_have_text([re.compile("of eu.*tick_ms.*--limit", re.DOTALL)])
    await site.play(1, {"eu-1": 100}, tick_ms=10)
    await site.refresh()
    await expect_headline(tab, "good", "All clear")


async def test_of_an_unseen_pool_it_says_only_that(site, tab):
    await site.start(capacity=500, moves=True)
    await site.play(15, {"eu-1": 520, "eu-2": 362, "eu-3": 362})
    await site.play(13)
    assert {note.code for note in site.service.snapshot.plans[0].notes} == {"blind", "learning", "silent"}
    for view in ("", "?pool=eu", "?server=eu-1"):
        await site.open(view)
        await expect(tab.locator("#todo .tag")).to_have_text(["unseen"])
        present = await tab.locator("#headline, #todo, #pools, #outlook, #servers").all_inner_texts()
        assert not re.search(r"room|1,244|\bnow\b", " ".join(present))


async def test_a_pause_that_keeps_a_pool_from_growing_is_a_warning(site, tab):
    await site.start(capacity=100, spare="1")
    await site.play(15, {"eu-1": 30, "eu-2": 30})
    await site.client.put("/v1/controls/pause?pool=eu")
    await site.open()
    await expect_headline(tab, "forecast", "Advice is paused for 1 pool")
    await site.play(2, {"eu-1": 60, "eu-2": 60})
    await site.refresh()
    await expect_headline(tab, "warn", "A pause keeps 1 pool from growing")
    await expect(tab.locator("#todo")).to_contain_text("The pause keeps it at 2 servers.")


async def test_drops_and_an_unknown_capacity_are_named(site, tab):
    await site.start(capacities=dict.fromkeys(("eu-1", "us-1", "us-2", "us-3", "us-4", "us-5"), 1000))
    us = {f"us-{number}": 300 for number in range(1, 7)}
    await site.play(20, {"eu-1": 400} | us)
    await site.play(3, {"eu-1": 40} | us | {"us-1": 3})
    await site.open()
    await expect_headline(tab, "bad", "Load has dropped in 1 pool")
    for text in ("Load is 40 where 400", "us-1 fell suddenly from 300 to 3", "Give a capacity for us-6"):
        await expect(tab.locator("#todo")).to_contain_text(text)
    await site.open("?pool=eu")
    await expect(tab.locator("#outlook .wide .legend")).to_contain_text("Estimated")


async def test_a_packed_pool_is_calm_and_says_why(site, tab):
    await site.start(capacity=100, drains=True)
    await site.play(15, {"eu-1": 100, "eu-2": 99, "eu-3": 60})
    await site.open("?pool=eu")
    await expect_headline(tab, "good", "All clear")
    await expect(tab.locator("#servers tr", has_text="eu-1")).to_contain_text(re.compile(r"0%\s+full"))
    await expect(tab.locator("#server-list")).to_contain_text("full on purpose")


async def test_a_search_puts_the_very_name_first_and_admits_to_no_match(site, tab):
    await site.start(capacity=100)
    await site.play(2, FIVE_HUNDRED)
    await site.open()
    await tab.get_by_role("searchbox").fill("eu-1")
    await expect(tab.locator("#closest .card:has(svg) h3")).to_have_text(["eu-1", "eu-10", "eu-11"])
    await expect(tab.locator("#servers a").first).to_have_text("eu-1")
    await tab.get_by_role("searchbox").fill("mars")
    await expect(tab.locator("#no-match")).to_have_text("No pool or server matches mars.")
    await expect(tab.locator("#live .good")).to_have_count(0)
    await tab.get_by_role("searchbox").fill("eu-1")
    await tab.keyboard.press("Enter")
    await expect(tab.locator("#trail h2")).to_have_text("Server eu-1")
    await site.open("?server=mars")
    await expect(tab.locator("#no-match")).to_contain_text("No server named mars")


async def test_a_large_pool_has_readable_weights_and_lists_that_admit_to_more(site, tab):
    await site.start(capacity=100)
    await site.play(2, FIVE_HUNDRED | {f"eu-{number}": 101 for number in range(10, 20)})
    await site.open("?server=eu-2")
    await expect(tab.locator("#headline")).to_contain_text(re.compile(r"of new logins0\.\d+%"))
    await site.open()
    await expect(tab.locator("#todo li").first).to_contain_text(
        re.compile("10 servers.*and 6 more", re.DOTALL)
    )
    await tab.get_by_text("488 more servers").click()
    await expect(tab.get_by_text("And 450 more.")).to_be_visible()


async def test_reasons_have_round_figures_that_agree(site, tab):
    await site.start(capacities={"eu-1": 487}, capacity=500)
    await site.play(20, {f"eu-{number}": 170 for number in range(1, 7)})
    await site.open("?pool=eu")
    why = r"Why 3 servers\? Load is 1,020, or 1,0[2-9]\d with a margin, which takes 3 servers of 498 each\."
    await expect(tab.locator("#why")).to_have_text(re.compile(why))


async def test_events_floors_and_the_weeks_plan_are_shown(site, tab):
    await site.start(capacity=100, step="10m", horizon=["10m"], price=0.5, pools={"moon": {}})
    await site.push([row(site.now - back * 10 * MINUTE, "eu-1", pool="eu", players=50) for back in range(30)])
    controls = {
        "events": {"kind": MARKUP, "start": "2026-01-06T18:00:00Z", "lasts": "2h", "factor": 3, "pool": "eu"},
        "floors": {
            "pool": "moon",
            "servers": 9,
            "start": "2026-01-05T06:00:00Z",
            "end": "2026-01-05T08:00:00Z",
        },
    }
    for kind, fields in controls.items():
        assert (await site.client.put(f"/v1/controls/{kind}", json=fields)).status == 200
    await site.open()
    await expect(tab.locator("#coming strong")).to_have_text(["Floor in moon", f"{MARKUP} in eu"])
    await tab.get_by_role("link", name="moon").click()
    await expect(tab.locator("#coming li")).to_have_text(
        [re.compile("06:00 until 08:00. At least 9 servers")]
    )
    await site.open("?pool=eu")
    planned = (await (await site.client.get("/v1/plan?pool=eu")).json())["pools"]["eu"]
    await expect(tab.locator("#week")).to_contain_text(f"takes {planned['server_hours']} server-hours")
    await expect(tab.locator("#week .wide .band")).to_be_visible()
    await expect(tab.locator("#coming")).to_contain_text("From Tue 6 Jan 18:00 until 20:00")


async def test_the_tally_sets_the_advice_against_what_ran(site, tab):
    await site.start(capacity=100, max_servers=1)
    await site.play(31, {"eu-1": 10, "eu-2": 10, "us-1": 10})
    await site.service.cycle()
    await site.open()
    await expect(tab.locator("#tally")).to_contain_text("1.5 server-hours have run where 1 was advised")
    await site.open("?pool=eu")
    await expect(tab.locator("#tally")).to_contain_text("0.5 were advised. The advice comes to 50% less.")


async def test_a_setting_that_matches_no_series_is_named(site, tab):
    await site.start(capacity=100, events=[{"kind": "patch", "start": "2030-01-01T00:00", "pool": "ue"}])
    await site.play(2, {"eu-1": 10})
    await site.open()
    await expect_headline(tab, "warn", "A setting matches nothing that reports")
    await expect(tab.locator("#unmatched")).to_contain_text("events: there is no pool 'ue'")


async def test_a_pool_in_the_settings_is_named_until_it_reports(site, tab):
    await site.start(capacity=100, pools={"eu": {}, "us": {"capacity": 50}})
    await site.play(2, {"eu-1": 10})
    await site.open()
    await expect_headline(tab, "warn", "A setting matches nothing that reports")
    await expect(tab.locator("#unmatched")).to_contain_text("pools: nothing has reported in us;")
    await site.play(1, {"eu-1": 10, "us-1": 10})
    await site.refresh()
    await expect(tab.locator("#unmatched")).to_have_count(0)


async def test_focus_scroll_and_open_lists_outlast_a_refresh(site, tab):
    loads = {f"eu-{number}": 10 + number for number in range(14)}
    await site.start(capacity=100)
    await site.play(2, loads)
    await tab.set_viewport_size(PHONE)
    await site.open()
    await tab.locator("#more-servers summary").click()
    await tab.locator("#servers").get_by_role("link", name="eu-9").focus()
    await tab.evaluate("document.querySelector('#servers').scrollLeft = 60")

    await site.play(1, loads | {"eu-9": 120})  # it goes to the top, and the list above it grows
    await site.refresh()
    await expect_headline(tab, "bad", "1 server at a limit now")
    await expect(tab.locator("#servers").get_by_role("link", name="eu-9")).to_be_focused()
    assert await tab.evaluate("document.querySelector('#servers').scrollLeft") == 60
    await expect(tab.locator("#rest-of-servers")).to_be_visible()

    await tab.locator("#more-servers summary").click()
    refreshed = await tab.inner_html("#live")
    await tab.reload()
    assert await tab.inner_html("#live") == refreshed


async def test_a_click_opens_a_view_and_back_returns(site, tab):
    await site.start(capacity=100, moves=True, token="s3cret")
    await site.play(12, {"eu-1": 130, "eu-2": 10, "eu-3": 90})
    await site.open("?token=s3cret")
    await tab.locator("#pools").get_by_role("link", name="eu").click()
    await expect(tab).to_have_title("eu · loadsel")
    await expect(tab.locator("#sizes strong").first).to_have_text("3 servers")
    await expect(tab.locator("#earlier .wide .line.forecast")).to_be_attached()
    await tab.locator("#servers").get_by_role("link", name="eu-2").click()
    await expect(tab.locator("#trail h2")).to_be_focused()
    await expect(tab.locator("#trail h2")).to_have_text("Server eu-2")
    await expect(tab.locator("#earlier")).to_contain_text("Made 5m before")
    await expect(tab.locator("#decided")).to_contain_text("from eu-1 to eu-2")
    assert tab.url == f"{site.url}?server=eu-2"
    await tab.go_back()
    await expect(tab.locator("#trail h2")).to_have_text("Pool eu")
    await tab.go_back()
    await expect(tab.locator("#model")).to_be_visible()
    assert tab.url == site.url


async def test_long_names_can_be_told_apart_on_a_phone(site, tab):
    pod = "lobby-production-europe-west-4-gameserver-7d9f8c6b5d-"
    await site.start(capacity=100)
    await site.play(8, {pod + "x2k9p": 10, pod + "q7w4z": 20})
    await tab.set_viewport_size(PHONE)
    for view in ("", "?pool=lobby", f"?server={pod}x2k9p", "?find=lobby"):
        await site.open(view)
        assert await tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        is_cut = "name => name.scrollWidth > name.clientWidth || name.getBoundingClientRect().right > 390"
        for name in await tab.get_by_text(pod).all():
            assert not await name.evaluate(is_cut)
        assert (await tab.locator(".chart text:visible").first.bounding_box())["height"] >= 10


async def test_names_stay_text_and_nothing_is_loaded_from_elsewhere(site, tab):
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("console", lambda message: site.complaints.append(message.text))
    await site.start(capacity=100, moves=True, token="s3cret")
    await site.open("?token=s3cret")
    await expect_headline(tab, "forecast", "Waiting for readings of players")
    await site.push([row(site.now, MARKUP, pool=MARKUP, players=130), row(site.now, pool=MARKUP, players=10)])
    await site.play()
    await site.refresh()
    await expect(tab.locator("#todo")).to_contain_text(f"from {MARKUP} to a")
    await tab.locator("#servers a").first.click()
    await expect(tab.locator("#trail h2")).to_have_text(f"Server {MARKUP}")
    await tab.locator("#trail a.name").click()
    await expect(tab.locator("#trail h2")).to_have_text(f"Pool {MARKUP}")
    await tab.get_by_role("searchbox").fill(MARKUP)
    await expect(tab.locator("#closest h3")).to_have_text(MARKUP)
    await expect(tab.locator("img")).to_have_count(0)
    assert "s3cret" not in await tab.content() + tab.url
    assert all(address.startswith(site.url) for address in asked)


async def test_each_way_of_losing_the_daemon_is_named(site, tab):
    banner = tab.locator("#trouble > :visible")
    await site.start(token="first")
    await site.open("?token=first")
    await site.close()
    await tab.clock.run_for(5000)
    await expect(banner).to_contain_text("not answering")
    await site.start(token="second")
    await site.refresh()
    await expect(banner).to_contain_text("no longer accepts this page's token")
    await site.start(token="first")
    responses, site.service.responses = site.service.responses, None
    await site.refresh()
    await expect(banner).to_contain_text("the first cycle has not finished")
    site.service.responses = responses
    await site.refresh()
    await expect(banner).to_have_count(0)


async def test_a_stuck_cycle_and_a_failed_one_are_named(site, tab, monkeypatch):
    await site.start(capacity=100)
    await site.play(2, {"eu-1": 10})
    await site.open()
    await expect_headline(tab, "good", "All clear")
    site.now += 110_000
    with site.service._advisor_lock:
        await site.refresh()
    await expect_headline(tab, "bad", "The advice is out of date")
    await expect(tab.locator("#stale")).to_contain_text("No cycle has finished for 110s")
    monkeypatch.setattr(site.service.advisor, "cycle", None)
    with pytest.raises(TypeError):
        await site.cycle_at(site.now + MINUTE)
    await site.refresh()
    await expect(tab.locator("#stale")).to_contain_text("The last cycle failed")


async def test_the_password_dialog_takes_the_token_and_is_not_opened_by_a_refresh(site, tab):
    """Chromium hands each dialog that it would show to its debugger, which types the next password."""
    passwords, dialogs = ["a slip", "first", "second"], []
    debugger = await tab.context.new_cdp_session(tab)

    async def type_password(event):
        dialogs.append(event["authChallenge"]["realm"])
        typed = {"response": "ProvideCredentials", "username": "anyone", "password": passwords.pop(0)}
        answer = {"requestId": event["requestId"], "authChallengeResponse": typed}
        await debugger.send("Fetch.continueWithAuth", answer)

    async def let_through(event):
        await debugger.send("Fetch.continueRequest", {"requestId": event["requestId"]})

    debugger.on("Fetch.authRequired", type_password)
    debugger.on("Fetch.requestPaused", let_through)
    await debugger.send("Fetch.enable", {"handleAuthRequests": True})

    await site.start(token="first", capacity=100)
    await site.open()
    await site.play(1, {"eu-1": 10})
    await site.refresh()
    await tab.locator("#servers a").first.click()
    await expect(tab.locator("#trail h2")).to_have_text("Server eu-1")
    assert dialogs == ["loadsel"] * 2

    await site.start(token="second")
    await site.refresh()
    await expect(tab.locator("#refused")).to_be_visible()
    assert len(dialogs) == 2
    await tab.reload()
    await expect(tab.locator("#no-match")).to_be_visible()
    assert len(dialogs) == 3


async def test_a_password_in_the_address_serves_the_refreshes_too(site, tab):
    await site.start(token="s3cret", capacity=100)
    await tab.goto(site.url.replace("://", "://anyone:s3cret@"))
    await site.play(1, {"eu-1": 10})
    await site.refresh()
    await tab.locator("#servers a").first.click()
    await expect(tab.locator("#trail h2")).to_have_text("Server eu-1")


async def test_the_demo_says_simulated_and_fits_a_phone(start_daemon, tab):
    demo = start_daemon("demo")
    eventually(lambda: b'class="band forecast"' in demo.get("/"))
    await tab.set_viewport_size(PHONE)
    await tab.goto(demo.url)
    await expect(tab.get_by_text("simulated fleet")).to_be_visible()
    await expect(tab.locator("#pools svg")).to_have_count(3)
    assert await tab.evaluate("document.documentElement.scrollWidth") == 390
