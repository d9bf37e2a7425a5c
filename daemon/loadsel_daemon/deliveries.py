"""From a source's batch to the buffer: within limits, and on disk first.

Batches wait while the engine's thread is busy, and then share one write and one sync.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from loadsel.engine import Engine
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.limits import screened
from loadsel_daemon.refusals import UnavailableError
from loadsel_daemon.state.store import Store

MOST_WAITING = 1 << 23  # samples
GROUP = 1 << 16  # samples; a larger batch has nothing to gain from sharing a sync
MOST_LATE = 1 << 21  # samples of a backfill that may wait for the next cycle
SAMPLE_BYTES = 29  # at most


@dataclass
class Delivery:
    batch: Batch
    error: Exception | None = None


class Deliveries:
    def __init__(self, engine: Engine, store: Store | None) -> None:
        self._engine, self._store = engine, store
        self._waiting: deque[Delivery] = deque()
        self._offered = self._taken = 0  # each has one thread that writes it

    def offer(self, batch: Batch) -> Delivery:
        """Queue a batch. Its outcome is known once a later call of `take_waiting` has returned."""
        if self._offered - self._taken > MOST_WAITING:
            raise UnavailableError("overload", "samples are coming faster than they can be stored; slow down")
        self._offered += batch.num_rows
        self._waiting.append(delivery := Delivery(batch))
        return delivery

    def take_waiting(self, now: int) -> None:
        """On the engine's thread. Takes at least the oldest delivery."""
        group: list[Delivery] = []
        size = 0
        while self._waiting and (not group or size + self._waiting[0].batch.num_rows <= GROUP):
            group.append(self._waiting.popleft())
            size += group[-1].batch.num_rows
        if not group:
            return
        try:
            self._take(group, now)
        except Exception as error:  # it belongs to every sender in the group, not to this call
            for delivery in group:
                delivery.error = error
        self._taken += size

    def _take(self, group: list[Delivery], now: int) -> None:
        buffer, batches = self._engine.buffer, [delivery.batch for delivery in group]
        self._make_room()
        batch, breaches = screened(pa.concat_batches(batches) if len(group) > 1 else batches[0], buffer, now)
        if batch.num_rows:
            if self._store:
                self._store.append(batch)
            self._engine.ingest(batch)
        if breaches:
            starts = np.cumsum([0, *(batch.num_rows for batch in batches[:-1])])
            counts = np.array([np.add.reduceat(breach.samples, starts, dtype=int) for breach in breaches])
            for breach, count in zip(breaches, counts.sum(axis=1).tolist(), strict=True):
                buffer.skipped[breach.reason] += count
            for delivery, own in zip(group, counts.T, strict=True):
                if refused := int(own.sum()):
                    delivery.error = breaches[(own > 0).argmax()].error(
                        refused, len(delivery.batch) - refused
                    )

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
