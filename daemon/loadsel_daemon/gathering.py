"""Small requests that come at about the same time are read as one.

Reading and storing cost a millisecond or two however little there is, and every server may send its own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from aiohttp import web

from loadsel_daemon.deliveries import check_waiting
from loadsel_daemon.refusals import UnavailableError

SMALL = 16_384  # bytes in a body
MOST_AT_ONCE = 256
LINGER = 0.01  # seconds between writes, while several senders are at work

Item = TypeVar("Item")


class _Waiting(NamedTuple):
    item: Any
    write: Callable[[list[Any]], Awaitable[None]]
    stored: asyncio.Future[None]


class Gathering:
    def __init__(self) -> None:
        self._groups: dict[Hashable, list[_Waiting]] = {}
        self._waiting = 0
        self._writing: asyncio.Task[None] | None = None

    async def store(self, kind: Hashable, item: Item, write: Callable[[list[Item]], Awaitable[None]]) -> None:
        """Items of one kind must mean the same together as apart. Of several, `write` stores all or none."""
        check_waiting(self._waiting)
        self._groups.setdefault(kind, []).append(waiting := _Waiting(item, write, asyncio.Future()))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_waiting())
        self._waiting += 1
        try:
            await waiting.stored
        finally:
            self._waiting -= 1

    async def _write_waiting(self) -> None:
        while self._groups:
            groups, self._groups = self._groups.values(), {}
            lots = [
                each[at : at + MOST_AT_ONCE] for each in groups for at in range(0, len(each), MOST_AT_ONCE)
            ]
            await asyncio.gather(*map(_write, lots))
            if max(map(len, lots)) > 1:
                await asyncio.sleep(LINGER)


async def _write(lot: list[_Waiting]) -> None:
    fault = None
    try:
        await lot[0].write([waiting.item for waiting in lot])
    except Exception as error:
        fault = error
    if fault and len(lot) > 1 and not isinstance(fault, UnavailableError):  # find whose it is
        await asyncio.gather(_write(lot[: len(lot) // 2]), _write(lot[len(lot) // 2 :]))
        return
    for stored in (waiting.stored for waiting in lot if not waiting.stored.cancelled()):
        if fault:
            stored.set_exception(fault)
        else:
            stored.set_result(None)


GATHERING = web.AppKey("gathering", Gathering)
