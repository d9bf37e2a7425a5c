"""A service with a clock in the test's hand, and a state folder if it wants one."""

import io
import json

import pyarrow.parquet as pq

from loadsel_daemon.config import Config
from loadsel_daemon.http.app import build_app
from loadsel_daemon.service import Service
from loadsel_daemon.state.store import StateStore
from tests.support import MONDAY


class Rig:
    def __init__(self, aiohttp_client, folder=None):
        self.now, self.folder, self.service = MONDAY, folder, None
        self._aiohttp_client = aiohttp_client

    async def start(self, **values):
        """Starting again is like a crash: nothing is saved on the way out."""
        self.stop()
        config = Config.checked({"step": "1m", "horizon": ["5m"]} | values)
        store = StateStore(self.folder, config) if self.folder else None
        self.service = Service(config, lambda: self.now, store)
        self.service.advisor.refit_job = lambda: None  # a worker takes seconds
        await self.service.cycle()
        self.client = await self._aiohttp_client(build_app(self.service))
        return self

    def stop(self):
        if self.service and self.service.store:
            self.service.store.close()
        self.service = None

    async def cycle_at(self, now):
        self.now = now
        await self.service.cycle()

    async def post(self, rows, **options):
        body = rows if isinstance(rows, bytes) else json.dumps(rows).encode()
        return await self.client.post("/v1/samples", data=io.BytesIO(body), **options)

    async def push(self, rows):
        response = await self.post(rows)
        assert response.status == 204, await response.text()

    async def history(self, query=""):
        return pq.read_table(io.BytesIO(await (await self.client.get(f"/v1/history{query}")).read()))

    async def column(self, name="players"):
        return (await self.history())[name].to_pylist()

    async def page(self):
        return await (await self.client.get("/metrics")).text()


def row(time, server="a", **fields):
    return {"timestamp": time / 1000, "server": server, **fields}
