"""A snapshot, rendered once for every reader, and never on the event loop."""

import asyncio
import json
from collections.abc import Callable, Hashable
from typing import Any

from loadsel.snapshot import Snapshot
from loadsel_adapters.export.documents import features_json, forecasts_json
from loadsel_adapters.export.metrics import metrics_page

JSON_RESPONSES: dict[str, Callable[[Snapshot], dict[str, Any]]] = {
    "/v1/forecasts": forecasts_json,
    "/v1/actions": Snapshot.to_dict,
    "/v1/features": features_json,
}
MAX_KEPT = 64  # pages, as each search of the status page makes another


class ResponseCache:
    """The metrics are ready before anyone asks. Any other page is made for its first reader."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.metrics = metrics_page(snapshot)
        self._snapshot = snapshot
        self._made: dict[Hashable, asyncio.Task[bytes]] = {}

    async def json(self, path: str, pool: str | None = None) -> bytes:
        render = JSON_RESPONSES[path]
        return await self.once((path, pool), lambda snapshot: encoded(_of_pool(render(snapshot), pool)))

    async def once(self, key: Hashable, render: Callable[[Snapshot], bytes]) -> bytes:
        if (task := self._made.get(key)) is None:
            task = asyncio.create_task(asyncio.to_thread(render, self._snapshot))
            if len(self._made) < MAX_KEPT:
                self._made[key] = task
        return await asyncio.shield(task)


def _of_pool(page: dict[str, Any], pool: str | None) -> dict[str, Any]:
    """The page with only this pool's entries."""
    for part in page.keys() & {"pools", "servers"} if pool is not None else ():
        if isinstance(entries := page[part], dict):
            page[part] = {name: entry for name, entry in entries.items() if name == pool}
        else:
            page[part] = [entry for entry in entries if entry["pool"] == pool]
    return page


def encoded(page: object) -> bytes:
    # One call of `dumps` would hold the interpreter, and so every other request, until it was done.
    return "".join(json.JSONEncoder(allow_nan=False).iterencode(page)).encode()
