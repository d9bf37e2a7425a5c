"""From a source to the buffer: read in order of arrival, within limits, and on disk first.

One thread does all that, since each handover between threads costs about as much as a small request. Those
that wait while it is busy then share one write and one sync.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from aiohttp import web

from loadsel.advisor import Advisor
from loadsel.errors import LimitError
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.validation import Violation, validate
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.state.store import StateStore

MAX_WAITING = 20_000  # deliveries
GROUP = 1 << 16  # samples; a larger batch has nothing to gain from sharing a sync
MAX_IN_GROUP = 256  # deliveries, so that the first is not kept waiting while many more are read
MAX_LATE = 1 << 21  # samples of a backfill that may wait for the next cycle
SAMPLE_BYTES = 29  # at most


@dataclass
class Delivery:
    read: Callable[[], Batch]
    all_or_none: bool  # if some samples are past a limit, neither store the rest nor count any
    done: asyncio.Future[None]
    error: Exception | None = None
    earliest: int | None = None  # the time of its oldest sample, if it has any

    @cached_property
    def batch(self) -> Batch:
        try:
            if len(batch := self.read()):
                self.earliest = int(np.asarray(batch["time"]).min())
        except Exception as error:
            self.error, batch = error, empty_batch()
        return batch


class Deliveries:
    def __init__(self, advisor: Advisor, store: StateStore | None, engine_lock: Lock) -> None:
        self._advisor, self._store, self._advisor_lock = advisor, store, engine_lock
        self._waiting: deque[Delivery] = deque()
        self._thread = ThreadPoolExecutor(1, "deliveries")

    async def deliver(self, read: Callable[[], Batch], now: int, all_or_none: bool) -> Delivery:
        """Returns once the batch is stored, or has its error."""
        check_waiting(len(self._waiting))
        self._waiting.append(delivery := Delivery(read, all_or_none, asyncio.Future()))
        self._thread.submit(self._take_waiting, now)
        await delivery.done
        return delivery

    def _take_waiting(self, now: int) -> None:
        """Takes at least the oldest delivery."""
        group: list[Delivery] = []
        size = 0
        while self._waiting and len(group) < MAX_IN_GROUP:
            size += len(self._waiting[0].batch)
            if group and size > GROUP:
                break
            group.append(self._waiting.popleft())
        if filled := [delivery for delivery in group if len(delivery.batch)]:
            try:
                with self._advisor_lock:
                    self._take(filled, now)
            except Exception as error:  # it belongs to every sender in the group, not to this call
                for delivery in filled:
                    delivery.error = error
        if group:
            group[0].done.get_loop().call_soon_threadsafe(_answer, group)

    def _take(self, group: list[Delivery], now: int) -> None:
        buffer, batches = self._advisor.buffer, [delivery.batch for delivery in group]
        self._make_room()
        batch, violations = validate(
            pa.concat_batches(batches) if len(group) > 1 else batches[0], buffer, now
        )
        for delivery, error in zip(group, _blame(group, violations), strict=True):
            delivery.error = error
        if len(rest := [each for each in group if not (each.error and each.all_or_none)]) < len(group):
            if rest:
                self._take(rest, now)
            return
        if batch.num_rows:
            if self._store:
                self._store.append(batch)
            self._advisor.ingest(batch)
        for violation in violations:
            buffer.skipped[violation.reason] += int(violation.samples.sum())

    def _make_room(self) -> None:
        buffer, settings = self._advisor.buffer, self._advisor.settings
        closed = (buffer.matrices.newest or 0) * settings.step
        if buffer.open_samples.size > MAX_LATE and buffer.open_samples.size_until(closed) > MAX_LATE:
            buffer.downsample_late()
            if self._store:
                with suppress(UnavailableError):  # the log still has it all
                    self._store.checkpoint_if_due(buffer)
        if buffer.open_samples.size * SAMPLE_BYTES > settings.memory_mb << 20:
            raise UnavailableError(
                "overload", "the open step has filled its memory; report less often, or raise --memory-mb"
            )


def check_waiting(requests: int) -> None:
    if requests > MAX_WAITING:
        raise UnavailableError("overload", "samples are coming faster than they can be stored; slow down")


def _blame(group: list[Delivery], violations: list[Violation]) -> list[LimitError | None]:
    """What to tell each sender."""
    if not violations:
        return [None] * len(group)
    starts = np.cumsum([0, *(len(delivery.batch) for delivery in group[:-1])])
    counts = np.array([np.add.reduceat(violation.samples, starts, dtype=int) for violation in violations]).T
    return [
        violations[own.nonzero()[0][0]].error(refused, len(delivery.batch) - refused) if refused else None
        for delivery, own, refused in zip(group, counts, counts.sum(axis=1).tolist(), strict=True)
    ]


def _answer(group: list[Delivery]) -> None:
    for delivery in group:
        if not delivery.done.cancelled():
            delivery.done.set_result(None)


SMALL = 16_384  # bytes in a body
MAX_AT_ONCE = 256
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
            lots = [each[at : at + MAX_AT_ONCE] for each in groups for at in range(0, len(each), MAX_AT_ONCE)]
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
