"""The advisor at work: fed through the queue, cycled on a schedule, stored, and refitted in a worker."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from threading import Lock
from typing import TypeVar

import numpy as np
import pyarrow as pa

from loadsel.advisor import Advisor
from loadsel.forecast.training import RefitJob
from loadsel.snapshot import Snapshot
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.validation import Violation
from loadsel.times import MINUTE, SECOND
from loadsel_daemon.config import Config
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.health import Health
from loadsel_daemon.http.response_cache import ResponseCache
from loadsel_daemon.ingest.queue import IngestQueue
from loadsel_daemon.ingest.sources import Polled, Sources
from loadsel_daemon.pool_changes import PoolChanges
from loadsel_daemon.schedule import PLAN_EVERY, CycleTrigger, Schedule
from loadsel_daemon.state.decisions import DecisionLog
from loadsel_daemon.state.store import StateStore
from loadsel_daemon.state.tally import Tally
from loadsel_daemon.worker import RefitError, refit_in_worker

SOON = 2 * SECOND  # after the first samples or a backfill, so that the daemon does not look dead
FRESH = 4 * PLAN_EVERY  # with older advice, the daemon is not ready
CLOCK_JUMP = 30 * SECOND
RETRY_REFIT_AFTER = (15 * SECOND, 2 * MINUTE, 15 * MINUTE)  # and from then on, when the advisor next asks
SAMPLE_BYTES = 29  # while its step is open

Result = TypeVar("Result")
log = logging.getLogger("loadsel")


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Service:
    """Holds the advisor, which one thread uses at a time, and its latest snapshot, which any may read."""

    def __init__(
        self, config: Config, clock: Callable[[], int] = wall_clock, store: StateStore | None = None
    ) -> None:
        """With a store, the service takes up where the last one on it stopped."""
        self.config, self.clock, self.store = config, clock, store
        self.advisor = store.load(clock()) if store else Advisor(config)  # change it only in `on_advisor`
        self.tally = Tally(store.folder if store else None)
        self.health, self.sources = Health(self.advisor, store, self.tally), Sources(config, self.advisor)
        self.queue = IngestQueue(self, self.health.count_dropped)
        self.snapshot: Snapshot | None = None
        self.responses: ResponseCache | None = None
        self.refitting: asyncio.Task[None] | None = None
        self.pool_changes = PoolChanges(self.advisor, store.members if store else {})
        self.decisions = store.decisions if store else DecisionLog(None)
        self.has_failed = False  # the last cycle
        self.is_simulated = False  # whether pages must say that the fleet is
        self._advisor_thread, self._advisor_lock = ThreadPoolExecutor(1, "advisor"), Lock()
        self._schedule = Schedule(self._cycle_on_schedule, CycleTrigger(config.step, self.advisor.grace))
        self._cycling = asyncio.Lock()
        self._last_cycle = clock()
        self._latest_cycle = store.archive.end_at_start - config.step if store else 0
        self._newest_job: RefitJob | None = None  # until it has succeeded
        self._is_cycle_waiting = self._is_stopping = False

    @property
    def is_fresh(self) -> bool:
        """Whether cycles are succeeding, and on time."""
        return bool(self.snapshot and not self.has_failed and self.clock() - self.snapshot.time <= FRESH)

    async def ingest(self, batch: Batch, source: str = "", dropped: Counter[str] | None = None) -> None:
        """Queue samples that need no reading. After a `LimitError`, those within the limits are stored."""
        push = Polled(b"", self.clock(), batch=batch, dropped=dropped or Counter())
        if refusal := (await self.queue.put(source, self.sources.polled, push)).refusal:
            raise refusal

    def admits(self, batch: Batch) -> bool:
        """For the queue's thread: whether all the samples are within limits."""
        with self._advisor_lock:
            return not self.advisor.validate(batch, self.clock())[1]

    def commit(self, batch: Batch) -> list[Violation]:
        """For the queue's thread: store the samples that are within limits, and say how the rest are not."""
        with self._advisor_lock:
            self._make_room()
            self.advisor.make_room(batch, now := self.clock())
            batch, violations = self.advisor.validate(batch, now)
            if self.store and len(batch):
                self.store.append(batch)
            self.advisor.ingest(batch, violations)
        if self.snapshot and not (len(self.snapshot.servers) or self.snapshot.plans):
            self._schedule.once("first samples", SOON, self._cycle_on_schedule, postpone=False)
        if np.asarray(batch["time"]).min(initial=now) < now - max(2 * self.config.step, 10 * MINUTE):
            self._schedule.once("backfill", SOON, self._cycle_on_schedule)
        return violations

    async def cycle(self) -> None:
        """Publish a new snapshot. Raises `UnavailableError` if what was decided could not be stored."""
        async with self._cycling:
            await self._cycle()

    @asynccontextmanager
    async def scheduled(self) -> AsyncIterator[None]:
        """Cycle on schedule for as long as the context is open."""
        await self._publish()  # the checkpoint and the refit can wait until the port is open
        async with self._schedule.running(self._finish):
            yield

    def on_advisor(self, call: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        def alone() -> Result:
            with self._advisor_lock:
                return call(*arguments)

        return asyncio.wrap_future(self._advisor_thread.submit(alone))

    def _make_room(self) -> None:
        if self.advisor.downsample_backlog():
            self._checkpoint_if_due()
        if self.advisor.usage.open_samples * SAMPLE_BYTES > self.config.memory_mb << 20:
            raise UnavailableError(
                "overload", "the open step has filled its memory; report less often, or raise --memory-mb"
            )

    async def _cycle(self) -> None:
        await self._publish()
        await self._refit_if_due()
        await self.on_advisor(self._save)

    async def _publish(self) -> None:
        try:
            with self.health.cycle_seconds.time():
                snapshot = await self.on_advisor(self._advance, self.clock())
                self.responses = await asyncio.to_thread(ResponseCache, snapshot)
        except Exception:
            self.has_failed = True
            self.health.cycle_failures.inc()
            raise
        self.snapshot, self.has_failed = snapshot, False

    async def _cycle_on_schedule(self) -> None:
        """One cycle may wait for another, so that what happened meanwhile is not missed."""
        if self._is_cycle_waiting:
            return
        self._is_cycle_waiting = True
        try:
            async with self._cycling:
                self._is_cycle_waiting = False
                if not self._is_stopping:
                    await self._cycle()
        except UnavailableError:
            pass  # the store has said why
        except Exception:
            log.exception("A cycle failed; the last advice keeps serving.")

    async def _finish(self) -> None:
        self._is_stopping = True
        async with self._cycling:
            if self.refitting:
                self.refitting.cancel()
                await asyncio.gather(self.refitting, return_exceptions=True)
            with suppress(UnavailableError):
                await self.on_advisor(self._save)

    def _advance(self, now: int) -> Snapshot:
        self._follow_clock(now)
        if self.store and self.snapshot is None:
            snapshot = self.store.first_cycle(self.advisor, now)
        else:
            snapshot = self.advisor.cycle(now)
        self.pool_changes.check_settings(now)
        self.health.count_unmatched(self.pool_changes.faults)
        return self.advisor.cycle(now) if self.pool_changes.hand_controls_on(now) else snapshot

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
                    self.store.checkpoint(self.advisor)
            loader = self.advisor.resume(now)
            if self.store:
                self.store.archive.load(loader)
            self.advisor.restore(self.advisor.state())  # as after a restart
        self._last_cycle, self._latest_cycle = now, max(now, self._latest_cycle)

    def _checkpoint_if_due(self) -> None:
        if self.store:
            with suppress(UnavailableError):  # the log still has it all
                self.store.checkpoint_if_due(self.advisor)

    def _save(self) -> None:
        self._checkpoint_if_due()
        if self.snapshot:
            self.decisions.record(self.snapshot)
            self.tally.add(self.snapshot)
        if self.store:
            with suppress(UnavailableError):
                self.store.probe()
            self.store.save_learned(self.advisor)
            self.store.save_members(self.pool_changes.members)
        pa.default_memory_pool().release_unused()

    async def _refit_if_due(self) -> None:
        try:
            if not self.refitting and (job := await self.on_advisor(self.advisor.refit_job)):
                self._newest_job = job
                await self._start_refit(job, failures=0)
        except Exception:  # the advisor asks again when its period ends
            self.health.refits.labels("failed").inc()
            log.exception("The refit could not be prepared; the last model keeps serving.")

    async def _start_refit(self, job: RefitJob, failures: int) -> None:
        """A retry is dropped if a newer job has run since, or is running."""
        if not self.refitting and job is self._newest_job:
            self.refitting = asyncio.create_task(self._refit(job, failures))

    async def _refit(self, job: RefitJob, failures: int) -> None:
        try:
            model = await refit_in_worker(job)
        except Exception as error:  # such as running out of memory while handing the job over
            self.health.refits.labels(error.outcome if isinstance(error, RefitError) else "failed").inc()
            message = "The refit failed, and will be tried again; the last model keeps serving: %s"
            log.warning(message, error, exc_info=not isinstance(error, RefitError))
            if failures < len(RETRY_REFIT_AFTER):
                retry = partial(self._start_refit, job, failures + 1)
                self._schedule.once("retry refit", RETRY_REFIT_AFTER[failures], retry)
        else:
            await self.on_advisor(self.advisor.adopt, model)
            self._newest_job = None
            self.health.refits.labels("done").inc()
            log.info("Refitted. Best features: %s", ", ".join(kept.name for kept in model.features[:3]))
            self._schedule.once("new model", 0, self._cycle_on_schedule)
        finally:
            self.refitting = None
