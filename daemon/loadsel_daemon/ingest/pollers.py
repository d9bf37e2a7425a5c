"""The sources that the daemon polls, each as a task that runs until it is cancelled."""

import asyncio
from functools import partial
from typing import Any

from loadsel.errors import InputError, LimitError
from loadsel.times import MINUTE, SECOND, format_time
from loadsel_adapters.pull.game_queries import GameQueries
from loadsel_adapters.pull.polling import Poller, TooMuchError, open_session
from loadsel_adapters.pull.prometheus import MAX_POINTS, Prometheus
from loadsel_adapters.pull.scraping import Scraper
from loadsel_adapters.relabel.mapper import Mapped
from loadsel_daemon.config import Config
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.process import SourceTask
from loadsel_daemon.service import Service, log

RETRY_SECONDS = 5
SETTLING = SECOND  # for Prometheus to store a scrape that it has begun


def pollers_for(config: Config) -> list[SourceTask]:
    wanted = {_follow_prometheus: config.prometheus, _scrape: config.scrapes, _ask_games: config.asks_games}
    return [poller for poller, is_wanted in wanted.items() if is_wanted]


async def _scrape(service: Service) -> None:
    async with open_session() as session:
        await _poll(
            service, "scrape", Scraper(service.config, service.sources.mapping, session, service.clock)
        )


async def _ask_games(service: Service) -> None:
    await _poll(service, "game_query", GameQueries(service.config, service.sources.mapping, service.clock))


async def _poll(service: Service, source: str, poller: Poller[Any]) -> None:
    gauge = service.health.targets
    gauge.labels(source, "up").set_function(lambda: list(poller.health.values()).count(""))
    gauge.labels(source, "down").set_function(lambda: sum(map(bool, list(poller.health.values()))))
    await poller.run(service.config.interval, partial(_store, service, source, _Complaints(source)))


class _Complaints:
    """Logs a problem when it begins, not each time that it recurs."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.current = ""

    def about(self, error: Exception) -> None:
        if (kind := getattr(error, "reason", str(error))) != self.current:
            log.warning("%s: %s", self._source, error)
        self.current = kind


async def _store(service: Service, source: str, complaints: _Complaints, mapped: Mapped) -> bool:
    """Whether the samples were dealt with. If not, the service could take nothing just now."""
    try:
        await service.ingest(mapped.batch, source, mapped.dropped)
    except (LimitError, UnavailableError) as error:
        complaints.about(error)
        return isinstance(error, LimitError)
    return True


async def _follow_prometheus(service: Service) -> None:
    async with open_session() as session, asyncio.TaskGroup() as tasks:
        follower = _Follower(service, Prometheus(service.config, service.sources.mapping, session))
        await follower.run(tasks)


class _Follower:
    """Polls from the start of the open step onwards, and meanwhile fetches history, newest first."""

    def __init__(self, service: Service, prometheus: Prometheus) -> None:
        self._service, self._prometheus, self._config = service, prometheus, service.config
        self._refusals, self._failures = _Complaints(prometheus.name), _Complaints(prometheus.name)
        gauge = service.health.targets
        gauge.labels("prometheus", "up").set_function(lambda: not self._failures.current)
        gauge.labels("prometheus", "down").set_function(lambda: bool(self._failures.current))

    async def run(self, tasks: asyncio.TaskGroup) -> None:
        step, interval, clock = self._config.step, self._config.interval, self._service.clock
        settling = min(SETTLING, step // 8)
        # A step's polls are all stored before it closes, as long as the interval divides it.
        interval = next(each for each in range(interval, 0, -1) if step % each == 0)
        kept, wanted = self._config.retention - 2 * step, self._config.backfill
        polled = (clock() - (kept if wanted is None else min(kept, wanted))) // step * step
        while True:
            end = (clock() - settling) // interval * interval
            polled = min(polled, end)  # the clock may have gone back
            is_behind = end - polled > max(step, MINUTE)  # at first, and after an outage
            start = (end - 1) // step * step if is_behind else polled
            if end > start and await self._poll(start, end, interval):
                if is_behind:
                    tasks.create_task(self._backfill(polled, start))
                polled = end
            await asyncio.sleep((interval - (clock() - settling) % interval) / SECOND)

    async def _poll(self, start: int, end: int, interval: int) -> bool:
        fetch = partial(self._prometheus.between, end=end, resolution=interval, now=self._service.clock())
        try:
            try:
                mapped, _ = await fetch(max(start, end - MAX_POINTS * interval))
            except TooMuchError:  # the newest readings matter most
                mapped, _ = await fetch(end - interval)
        except InputError as error:
            self._failures.about(error)
            return False
        self._failures.current = ""
        return await _store(self._service, "prometheus", self._refusals, mapped)

    async def _backfill(self, since: int, until: int) -> None:
        since -= since % self._config.step
        while until > since:
            try:
                async for mapped, start in self._prometheus.history(since, until, self._service.clock()):
                    while not await _store(self._service, "prometheus", self._refusals, mapped):
                        await asyncio.sleep(RETRY_SECONDS)
                    until = start
            except InputError as error:
                self._failures.about(error)
                await asyncio.sleep(RETRY_SECONDS)
        log.info("Backfilled from %s, back to %s", self._prometheus.name, format_time(since))
