"""From a source to the buffer: read in order of arrival, within limits, and on disk first.

One thread does all that, since each handover between threads costs about as much as a small request. Those
that wait while it is busy then share one write and one sync.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np
import pyarrow as pa

from loadsel.engine import Engine
from loadsel.errors import LimitError
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.limits import Breach, screened
from loadsel_daemon.refusals import UnavailableError
from loadsel_daemon.state.store import Store

MOST_WAITING = 20_000  # deliveries
GROUP = 1 << 16  # samples; a larger batch has nothing to gain from sharing a sync
MOST_IN_GROUP = 256  # deliveries, so that the first is not kept waiting while many more are read
MOST_LATE = 1 << 21  # samples of a backfill that may wait for the next cycle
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
    def __init__(self, engine: Engine, store: Store | None, engine_lock: Lock) -> None:
        self._engine, self._store, self._engine_lock = engine, store, engine_lock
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
        while self._waiting and len(group) < MOST_IN_GROUP:
            size += len(self._waiting[0].batch)
            if group and size > GROUP:
                break
            group.append(self._waiting.popleft())
        if filled := [delivery for delivery in group if len(delivery.batch)]:
            try:
                with self._engine_lock:
                    self._take(filled, now)
            except Exception as error:  # it belongs to every sender in the group, not to this call
                for delivery in filled:
                    delivery.error = error
        if group:
            group[0].done.get_loop().call_soon_threadsafe(_answer, group)

    def _take(self, group: list[Delivery], now: int) -> None:
        buffer, batches = self._engine.buffer, [delivery.batch for delivery in group]
        self._make_room()
        batch, breaches = screened(pa.concat_batches(batches) if len(group) > 1 else batches[0], buffer, now)
        for delivery, error in zip(group, _blame(group, breaches), strict=True):
            delivery.error = error
        if len(rest := [each for each in group if not (each.error and each.all_or_none)]) < len(group):
            if rest:
                self._take(rest, now)
            return
        if batch.num_rows:
            if self._store:
                self._store.append(batch)
            self._engine.ingest(batch)
        for breach in breaches:
            buffer.skipped[breach.reason] += int(breach.samples.sum())

    def _make_room(self) -> None:
        buffer, settings = self._engine.buffer, self._engine.settings
        closed = (buffer.grid.newest or 0) * settings.step
        if buffer.unfolded.size > MOST_LATE and buffer.unfolded.size_until(closed) > MOST_LATE:
            buffer.fold_late()
            if self._store:
                with suppress(UnavailableError):  # the log still has it all
                    self._store.checkpoint_if_due(buffer)
        if buffer.unfolded.size * SAMPLE_BYTES > settings.memory_mb << 20:
            raise UnavailableError(
                "overload", "the open step has filled its memory; report less often, or raise --memory-mb"
            )


def check_waiting(requests: int) -> None:
    if requests > MOST_WAITING:
        raise UnavailableError("overload", "samples are coming faster than they can be stored; slow down")


def _blame(group: list[Delivery], breaches: list[Breach]) -> list[LimitError | None]:
    """What to tell each sender."""
    if not breaches:
        return [None] * len(group)
    starts = np.cumsum([0, *(len(delivery.batch) for delivery in group[:-1])])
    counts = np.array([np.add.reduceat(breach.samples, starts, dtype=int) for breach in breaches]).T
    return [
        breaches[own.nonzero()[0][0]].error(refused, len(delivery.batch) - refused) if refused else None
        for delivery, own, refused in zip(group, counts, counts.sum(axis=1).tolist(), strict=True)
    ]


def _answer(group: list[Delivery]) -> None:
    for delivery in group:
        if not delivery.done.cancelled():
            delivery.done.set_result(None)
