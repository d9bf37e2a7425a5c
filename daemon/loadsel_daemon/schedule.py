"""When cycles and retries happen, whatever the wall clock does."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from loadsel.times import SECOND, time_of

PLAN_EVERY = 15 * SECOND

Job = Callable[[], Awaitable[None]]


class CycleTrigger(BaseTrigger):  # type: ignore[misc]
    """Every 15 s, and as each step closes. It counts from now, so a clock jump causes no catch-up runs."""

    def __init__(self, step: int, grace: int) -> None:
        self._step, self._grace = step, grace
        self.longest = timedelta(milliseconds=min(PLAN_EVERY, step))

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        until_closed = self._step - (time_of(now) - self._grace) % self._step
        return now + min(self.longest, timedelta(milliseconds=until_closed + 1))


class Schedule:
    """Holds the regular cycle, and one-off jobs by name. Nothing runs outside `running`."""

    def __init__(self, cycle: Job, trigger: CycleTrigger) -> None:
        self._cycle, self._trigger = cycle, trigger
        self._due: dict[str, float] = {}  # of one-off jobs, on the monotonic clock
        # It is for the jobs to decide whether their runs may overlap.
        self._scheduler = AsyncIOScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "max_instances": sys.maxsize}
        )

    @asynccontextmanager
    async def running(self, finish: Job) -> AsyncIterator[None]:
        """It cycles at once. At the end, runs in flight are cancelled unless `finish` awaits them."""
        self._scheduler.add_job(self._cycle, self._trigger, id="cycle", next_run_time=datetime.now(UTC))
        self._scheduler.start()
        watching = asyncio.create_task(self._follow_the_clock_back())
        try:
            yield
        finally:
            watching.cancel()
            self._scheduler.pause()
            await finish()
            self._scheduler.shutdown(wait=False)

    def once(self, name: str, delay: int, job: Job, postpone: bool = True) -> None:
        """Run a job after a delay. One of this name that is waiting is postponed, or else left as it is."""
        wait = timedelta(milliseconds=delay)
        when, waiting = datetime.now(UTC) + wait, self._scheduler.get_job(name)
        # Moving a job costs as much as a small request, so it is moved only once it has come notably nearer.
        is_set = waiting and not (postpone and when - waiting.next_run_time > wait / 4)
        if self._scheduler.running and not is_set:
            self._due[name] = time.monotonic() + wait.total_seconds()
            self._scheduler.add_job(job, "date", run_date=when, id=name, replace_existing=True)

    async def _follow_the_clock_back(self) -> None:
        longest = self._trigger.longest
        while True:
            await asyncio.sleep(longest.total_seconds() / 4)  # on the monotonic clock
            for job in self._scheduler.get_jobs():
                left = timedelta(seconds=max(0, self._due.get(job.id, 0) - time.monotonic()))
                if job.next_run_time - (due := datetime.now(UTC) + left) > 2 * longest:
                    job.modify(next_run_time=due)
