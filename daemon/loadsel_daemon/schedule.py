"""A job on a steady beat, whatever the wall clock does."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.interval import IntervalTrigger


class _FromNow(IntervalTrigger):  # type: ignore[misc]
    """After a jump forward, the usual trigger would count out every beat that it missed."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        interval: timedelta = self.interval
        return now + interval


@asynccontextmanager
async def ticking(job: Callable[[], Awaitable[None]], seconds: float) -> AsyncIterator[None]:
    """A second run may start while the first is at work. Runs in flight at the end are cancelled."""
    scheduler = AsyncIOScheduler(timezone=UTC)
    beat = scheduler.add_job(
        job, _FromNow(seconds=seconds, timezone=UTC), misfire_grace_time=None, max_instances=2
    )

    async def follow_the_clock_back() -> None:
        while True:
            await asyncio.sleep(4 * seconds)  # on the monotonic clock
            if beat.next_run_time - (now := datetime.now(UTC)) > timedelta(seconds=2 * seconds):
                beat.modify(next_run_time=now)

    scheduler.start()
    watching = asyncio.create_task(follow_the_clock_back())
    try:
        yield
    finally:
        watching.cancel()
        scheduler.shutdown(wait=False)
