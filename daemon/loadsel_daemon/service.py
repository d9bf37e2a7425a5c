"""The engine at work: fed from outside, cycled on a schedule, stored, and refitted in a worker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from threading import Lock
from typing import TypeVar

import pyarrow as pa

from loadsel.advisor import Advisor
from loadsel.balance.planner import Planner
from loadsel.forecast.training import RefitJob
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.times import MINUTE, SECOND
from loadsel_daemon.config import Config
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.health import Health
from loadsel_daemon.http.response_cache import ResponseCache
from loadsel_daemon.ingest.queue import Deliveries
from loadsel_daemon.schedule import ticking
from loadsel_daemon.state.store import StateStore
from loadsel_daemon.worker import RefitError, refit_in_worker

PLAN_EVERY = 15 * SECOND
SOON = 2 * SECOND  # after the first samples or a backfill, so that the daemon does not look dead
CLOCK_JUMP = 30 * SECOND
RETRY_REFIT_AFTER = (15 * SECOND, 2 * MINUTE, 15 * MINUTE)  # and from then on, when the engine next asks

Result = TypeVar("Result")
log = logging.getLogger("loadsel")


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Service:
    def __init__(
        self, config: Config, clock: Callable[[], int] = wall_clock, store: StateStore | None = None
    ) -> None:
        """With a store, the service takes up where the last one on it stopped."""
        self.config, self.clock, self.store = config, clock, store
        self.snapshot: Snapshot | None = None
        self.pages: ResponseCache | None = None
        self.refitting: asyncio.Task[None] | None = None
        self.advisor = store.load(clock()) if store else Advisor(config)  # touch it only through `on_advisor`
        self.health = Health(self.advisor.buffer, store)
        self.is_ready = False
        self.is_simulated = False  # whether pages must say that the fleet is
        self._advisor_thread, self._advisor_lock = ThreadPoolExecutor(1, "engine"), Lock()
        self._deliveries = Deliveries(self.advisor, store, self._advisor_lock)
        self._cycling = asyncio.Lock()
        self._last_cycle = self._next_cycle = clock()
        self._latest_cycle = store.archive.end_at_start - config.step if store else 0
        self._settled_at: int | None = None  # when a backfill will have paused for long enough
        self._retry: tuple[int, RefitJob, int] | None = None  # when, what, and the failures so far

    async def ingest(self, batch: Batch) -> None:
        await self.receive(lambda: batch)

    async def receive(self, read: Callable[[], Batch], all_or_none: bool = False) -> None:
        """Returns once the samples are durable. `read` is called off the event loop, in order of arrival.

        Raises `UnavailableError` if nothing was stored, and `LimitError` if some samples are past a limit.
        The others are then stored, unless `all_or_none`.
        """
        delivery = await self._deliveries.deliver(read, now := self.clock(), all_or_none)
        if delivery.earliest is not None:
            if self.snapshot and not (len(self.snapshot.servers) or self.snapshot.plans):
                self._next_cycle = min(self._next_cycle, self.clock() + SOON)
            if delivery.earliest < now - max(2 * self.config.step, 10 * MINUTE):
                self._settled_at = self.clock() + SOON
        try:
            if delivery.error:
                raise delivery.error
        finally:
            delivery.error = None  # its traceback leads back here, a cycle that would hold on to the body

    async def cycle(self) -> None:
        """Publish a new snapshot. Raises `UnavailableError` if what was decided could not be stored."""
        async with self._cycling:
            await self._publish()
            await self._refit_if_due(self.clock())
            await self.on_advisor(self._save)

    @asynccontextmanager
    async def scheduled(self) -> AsyncIterator[None]:
        """Cycle on schedule for as long as the context is open."""
        await self._publish()
        self._next_cycle = 0  # the checkpoint and the refit can wait until the port is open, but no longer
        async with ticking(self._cycle_if_due, min(SECOND, self.config.step / 4) / SECOND):
            try:
                yield
            finally:
                await self._cycling.acquire()  # lets a cycle in flight finish, and no other begin
        if self.refitting:
            self.refitting.cancel()
            await asyncio.gather(self.refitting, return_exceptions=True)
        with suppress(UnavailableError):
            await self.on_advisor(self._save)
        self._cycling.release()

    def on_advisor(self, call: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        def alone() -> Result:
            with self._advisor_lock:
                return call(*arguments)

        return asyncio.wrap_future(self._advisor_thread.submit(alone))

    async def _publish(self) -> None:
        now, step, grace = self.clock(), self.config.step, self.advisor.grace
        self._next_cycle = min(now + PLAN_EVERY, ((now - grace) // step + 1) * step + grace)
        self._settled_at = None
        try:
            with self.health.cycle_seconds.time():
                snapshot = await self.on_advisor(self._advance, now)
                self.pages = await asyncio.to_thread(ResponseCache, snapshot)
        except Exception:
            self.is_ready = False
            self.health.cycle_failures.inc()
            raise
        self.snapshot, self.is_ready = snapshot, True

    async def _cycle_if_due(self) -> None:
        due = min(self._next_cycle, self._settled_at or self._next_cycle)
        if not self._last_cycle - CLOCK_JUMP <= self.clock() < due and not self._cycling.locked():
            try:
                await self.cycle()
            except UnavailableError:
                pass  # the store has said why
            except Exception:
                log.exception("A cycle failed; the last advice keeps serving.")

    def _advance(self, now: int) -> Snapshot:
        self._follow_clock(now)
        if self.store and self.snapshot is None:
            return self.store.first_cycle(self.advisor, now)
        return self.advisor.cycle(now)

    def _follow_clock(self, now: int) -> None:
        went_back = now < self._last_cycle - CLOCK_JUMP
        came_back = self._last_cycle < self._latest_cycle and now > self._last_cycle + PLAN_EVERY + CLOCK_JUMP
        if went_back or came_back:
            log.warning(
                "The clock jumped by %+d s; carrying on from there.", (now - self._last_cycle) // SECOND
            )
            self.health.clock_jumps.inc()
            if self.store:
                with suppress(UnavailableError):
                    self.store.checkpoint(self.advisor.buffer)
            self.advisor.buffer.resume(now)
            if self.store:
                self.store.recall(self.advisor.buffer)
            # As after a restart: what the planner decided stays, and its sense of recent time goes.
            decided, self.advisor.planner = self.advisor.planner.state(), Planner(self.advisor.buffer)
            self.advisor.planner.restore(decided)
        self._last_cycle, self._latest_cycle = now, max(now, self._latest_cycle)

    def _save(self) -> None:
        if self.store:
            with suppress(UnavailableError):  # the log still has it all
                self.store.checkpoint_if_due(self.advisor.buffer)
            self.store.save_learned(self.advisor)
        pa.default_memory_pool().release_unused()

    async def _refit_if_due(self, now: int) -> None:
        if self.refitting:
            return
        try:
            job, failures = await self.on_advisor(self.advisor.refit_job), 0
        except Exception:  # the engine asks again within the hour
            self.health.refits.labels("failed").inc()
            log.exception("The refit could not be prepared; the last model keeps serving.")
            return
        if self._retry and (job or now >= self._retry[0]):
            job, failures, self._retry = job or self._retry[1], self._retry[2], None
        if job:
            self.refitting = asyncio.create_task(self._refit(job, failures))

    async def _refit(self, job: RefitJob, failures: int) -> None:
        try:
            model = await refit_in_worker(job)
        except Exception as error:  # such as running out of memory while handing the job over
            self.health.refits.labels(error.outcome if isinstance(error, RefitError) else "failed").inc()
            message = "The refit failed, and will be tried again; the last model keeps serving: %s"
            log.warning(message, error, exc_info=not isinstance(error, RefitError))
            if failures < len(RETRY_REFIT_AFTER):
                self._retry = (self.clock() + RETRY_REFIT_AFTER[failures], job, failures + 1)
        else:
            await self.on_advisor(self.advisor.adopt, model)
            self.health.refits.labels("done").inc()
            log.info("Refitted. Best features: %s", ", ".join(kept.name for kept in model.features[:3]))
            self._next_cycle = 0
        finally:
            self.refitting = None
