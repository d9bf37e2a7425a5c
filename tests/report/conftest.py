import pytest_asyncio
from playwright.async_api import async_playwright, expect

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
expect.set_options(timeout=60_000)  # it only stops a hang


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(program):
    """A module's tests share it, so they must share an event loop too."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def tab(browser):
    """Its clock stands still until the test runs it."""
    tab = await browser.new_page()
    await tab.clock.install(time=0)
    await tab.clock.pause_at(3600)
    yield tab
    await tab.close()
