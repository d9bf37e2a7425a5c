"""A replay's report and a sweep's index, in Chromium."""

import pyarrow.parquet as pq
import pytest
from playwright.async_api import expect

from loadsel.simulation import SimulatedFleet
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY, loadsel

LONG = "players_" + "on_a_very_long_metric_name_" * 4 + "total"
TEXT_HEIGHTS = """[...document.querySelectorAll('.chart text')]
    .map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a)"""

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    rows = SimulatedFleet(MONDAY, servers=6).run(MONDAY + DAY, 15 * MINUTE)
    rows = rows.select(["timestamp", "server", "pool", "players"]).rename_columns({"players": LONG})
    pq.write_table(rows, folder / "<b>week.parquet")
    flags = ["--load", LONG, "--capacity=100", "--price=2", "--simulate", "--sweep", "step=15m,1h"]
    done = loadsel("replay", folder / "<b>week.parquet", *flags, "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    return folder / "out"


async def test_a_sweep_marks_its_losses_and_keeps_steps_apart(sweep, tab):
    await tab.goto((sweep / "report.html").as_uri())
    await expect(tab.locator("h1 + #conclusion")).to_contain_text("Server-hours range from")
    await expect(tab.locator("#settings")).to_contain_text("2 runs of <b>week.parquet")
    await expect(tab.locator("#settings")).to_contain_text("price = 2.0")
    await expect(tab.locator("#settings")).not_to_contain_text("step =")
    for step in ("15m", "1h"):
        table = tab.locator(f"h2:has-text('in steps of {step}') + p + div")
        assert set(await table.locator("a").all_inner_texts()) == {f"step={step}"}

    # A run is marked if, and only if, its own report admits a loss.
    marked = await tab.locator("table").first.locator("tr.lost a").all_inner_texts()
    assert marked
    for run in ("step=15m", "step=1h"):
        await tab.get_by_role("link", name=run).first.click()
        assert ("bad" in await tab.locator(".verdict").first.get_attribute("class")) == (run in marked)
        await tab.get_by_role("link", name="a set of replays").click()
        await expect(tab).to_have_title("loadsel replays")


async def test_a_report_opens_with_the_bill_and_says_what_it_replayed(sweep, tab):
    await tab.goto((sweep / "001-step-15m" / "report.html").as_uri())
    opening = await tab.locator("h1 + #conclusion p").first.inner_text()
    assert all(words in opening for words in ("server-hours", "to pay", "a buffer of 20%", "the best rival"))
    for given in ("<b>week.parquet", 'step = "15m"', "capacity = 100.0"):
        await expect(tab.locator("#settings")).to_contain_text(given)
    defined = {term.lower() for term in await tab.locator("dfn").all_inner_texts()}
    assert defined >= {"idle hours", "shortage", "reversal", "breach", "false alarm", "ratio", "under bound"}


@pytest.mark.parametrize("page", ["report.html", "001-step-15m/report.html"])
async def test_the_pages_can_be_read_on_a_phone(sweep, tab, page):
    await tab.set_viewport_size({"width": 390, "height": 800})
    await tab.goto((sweep / page).as_uri())
    await tab.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert await tab.evaluate("document.documentElement.scrollWidth") == 390
    if "/" in page:
        await expect(tab.locator("td.name").first).to_contain_text(LONG)
        assert min(await tab.evaluate(TEXT_HEIGHTS)) >= 11
