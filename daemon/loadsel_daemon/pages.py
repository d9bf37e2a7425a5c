"""A snapshot, rendered once for every reader, and never on the event loop."""

import asyncio
import json

from loadsel.snapshot import Snapshot
from loadsel_adapters.advice_output import actions_json
from loadsel_adapters.forecast_output import features_json, forecasts_json
from loadsel_adapters.metrics_page import metrics_page

JSON_PAGES = {"/v1/forecasts": forecasts_json, "/v1/actions": actions_json, "/v1/features": features_json}


class Pages:
    """The metrics are ready before anyone asks. A JSON page is made for its first reader."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.metrics = metrics_page(snapshot)
        self._snapshot = snapshot
        self._json: dict[str, asyncio.Task[bytes]] = {}

    async def json(self, path: str) -> bytes:
        if path not in self._json:
            self._json[path] = asyncio.create_task(asyncio.to_thread(self._render, path))
        return await asyncio.shield(self._json[path])

    def _render(self, path: str) -> bytes:
        # One call of `dumps` would hold the interpreter, and so every other request, until it was done.
        return "".join(
            json.JSONEncoder(allow_nan=False).iterencode(JSON_PAGES[path](self._snapshot))
        ).encode()
