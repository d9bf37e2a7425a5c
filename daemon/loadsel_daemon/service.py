"""The engine at work: fed from outside, cycled on a schedule, and refitted in a worker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import TypeVar

import pyarrow as pa
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from prometheus_client import CollectorRegistry, Counter, ProcessCollector

from loadsel.engine import Engine
from loadsel.forecast.refit import RefitJob
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.history import history_of
from loadsel.times import SECOND
from loadsel_daemon.config import Config
from loadsel_daemon.pages import Page, render
from loadsel_daemon.worker import refit_in_worker

PLAN_EVERY = 15 * SECOND
FIRST_ADVICE = 2 * SECOND  # after the first samples, so that a new daemon does not look dead

Result = TypeVar("Result")
log = logging.getLogger("loadsel")


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Service:
    def __init__(self, config: Config, clock: Callable[[], int] = wall_clock) -> None:
        self.config, self.clock = config, clock
        self.snapshot: Snapshot | None = None
        self.pages: dict[str, Page] = {}
        self.refitting: asyncio.Task[None] | None = None
        self.health = CollectorRegistry()
        ProcessCollector(registry=self.health)
        self._refits = Counter("loadsel_refits", "Refits, by outcome.", ["outcome"], registry=self.health)
        self.refused = Counter("loadsel_refusals", "Refusals, by reason.", ["reason"], registry=self.health)
        self.engine = Engine(config)  # touch it only through `on_engine`
        self._engine_thread = ThreadPoolExecutor(1, "engine")
        self._cycling = asyncio.Lock()
        self._next_cycle = 0

    async def ingest(self, batch: Batch) -> None:
        await self.on_engine(self.engine.ingest, batch)
        if self.snapshot and not len(self.snapshot.servers):
            self._next_cycle = min(self._next_cycle, self.clock() + FIRST_ADVICE)

    async def history(self) -> pa.Table:
        return await self.on_engine(history_of, self.engine.buffer)

    async def cycle(self) -> None:
        async with self._cycling:
            now, step = self.clock(), self.config.step
            next_close = ((now - self.engine.grace) // step + 1) * step + self.engine.grace
            self._next_cycle = min(now + PLAN_EVERY, next_close)
            snapshot = await self.on_engine(self.engine.cycle, now)
            self.pages = await asyncio.to_thread(render, snapshot, self.health.collect())
            self.snapshot = snapshot
            if not self.refitting and (job := await self.on_engine(self.engine.refit_job)):
                self.refitting = asyncio.create_task(self._refit(job))

    @asynccontextmanager
    async def scheduled(self) -> AsyncIterator[None]:
        """Cycle on schedule for as long as the context is open."""
        await self.cycle()
        scheduler = AsyncIOScheduler(timezone=UTC)
        scheduler.add_job(
            self._cycle_if_due,
            "interval",
            seconds=min(SECOND, self.config.step / 4) / SECOND,
            next_run_time=datetime.now(UTC),
            misfire_grace_time=None,
            max_instances=2,  # the second finds the first at work, and returns
        )
        scheduler.start()
        try:
            yield
        finally:
            scheduler.pause()
            async with self._cycling:  # shutting down would cancel a cycle in flight
                scheduler.shutdown(wait=False)
                if self.refitting:
                    self.refitting.cancel()
                    await asyncio.gather(self.refitting, return_exceptions=True)

    async def _cycle_if_due(self) -> None:
        if self.clock() >= self._next_cycle and not self._cycling.locked():
            await self.cycle()

    async def _refit(self, job: RefitJob) -> None:
        try:
            model = await refit_in_worker(job)
        except (EOFError, OSError):
            self._refits.labels("failed").inc()
            log.warning("The refit failed; the last model keeps serving.")
        else:
            await self.on_engine(self.engine.adopt, model)
            self._refits.labels("done").inc()
            log.info("Refitted. Best features: %s", ", ".join(kept.name for kept in model.features[:3]))
            self._next_cycle = 0
        finally:
            self.refitting = None

    async def on_engine(self, call: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._engine_thread, call, *arguments)
