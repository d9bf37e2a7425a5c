"""A daemon whose clock is in the test's hand, and a tab of Chromium that looks at it."""

from aiohttp.test_utils import TestClient, TestServer

from loadsel.times import MINUTE
from tests.daemon.rig import Rig, row

PHONE = {"width": 390, "height": 800}


class Site(Rig):
    """Starting it again keeps its address. A server's pool is its name up to the first hyphen."""

    def __init__(self, tab):
        super().__init__(self._serve)
        self.tab, self.client, self.port, self.complaints = tab, None, None, []
        tab.on("pageerror", lambda error: self.complaints.append(error))

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    async def play(self, minutes=1, loads=None, **fields):
        for _ in range(minutes):
            self.now += MINUTE
            rows = [
                row(self.now - 10_000, name, pool=name.partition("-")[0], players=load, **fields)
                for name, load in (loads or {}).items()
            ]
            if rows:
                await self.push(rows)
            await self.service.cycle()

    async def open(self, query=""):
        await self.tab.goto(self.url + query)

    async def refresh(self):
        """Let five seconds pass in the page, and wait for the answer that it then asks for."""
        async with self.tab.expect_response(lambda response: response.url.startswith(self.url)):
            await self.tab.clock.run_for(5000)

    async def close(self):
        if self.client:
            await self.client.close()

    async def _serve(self, app):
        await self.close()
        token = self.service.config.token
        headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else {}
        client = TestClient(TestServer(app, port=self.port), headers=headers)
        await client.start_server()
        self.port = client.port
        return client
