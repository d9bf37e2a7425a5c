"""What the sources give under some settings, found without storing anything."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from loadsel.errors import InputError
from loadsel.telemetry.batch import Batch
from loadsel.times import MINUTE, SECOND
from loadsel_adapters.live.fetching import open_session
from loadsel_adapters.live.game_queries import GameQueries
from loadsel_adapters.live.polling import Poller
from loadsel_adapters.live.prometheus import Prometheus
from loadsel_adapters.live.scraping import Scraper
from loadsel_adapters.mapping.mapper import Mapper, Mapping
from loadsel_daemon.api import build_app
from loadsel_daemon.config import Config
from loadsel_daemon.intake import intake_of
from loadsel_daemon.listening import Listener
from loadsel_daemon.service import Service, wall_clock

_PAUSE_SECONDS = 1  # between the two polls that a rate needs


@dataclass
class Survey:
    sources: list[tuple[str, str]] = field(default_factory=list)  # each with its problem, or ""
    batches: list[Batch] = field(default_factory=list)
    dropped: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add_dropped(self, mapper: Mapper) -> None:
        for (reason, metric), series in mapper.catalog.dropped().items():
            self.dropped[reason][metric] += series


class _Listening(Service):
    """A service that only notes what is pushed to it."""

    def __init__(self, config: Config, survey: Survey) -> None:
        super().__init__(config)
        self._survey = survey

    async def receive(self, read: Callable[[], Batch], all_or_none: bool = False) -> None:
        def noted() -> Batch:
            if len(batch := read()):
                self._survey.batches.append(batch)
            return batch

        await super().receive(noted, all_or_none)


async def take_survey(config: Config, wait: int) -> Survey:
    """Poll each source, and listen for pushes for `wait`."""
    survey = Survey()
    service = _Listening(config, survey)
    intake = intake_of(service)
    if wait:
        await service.cycle()
        async with Listener(config).serving(build_app(service)):
            await asyncio.sleep(wait / SECOND)
        survey.sources.append((config.listen, "" if survey.batches else "no samples were pushed to it"))
        for mapper in (intake.remote_write, intake.influx, intake.otlp):
            survey.add_dropped(mapper)
    await _poll(config, intake.mapping, survey)
    return survey


async def _poll(config: Config, mapping: Mapping, survey: Survey) -> None:
    async with open_session() as session:
        scraper = Scraper(config, mapping, session, wall_clock)
        pollers: list[Poller[Any]] = [GameQueries(config, mapping, wall_clock), scraper]
        await asyncio.gather(*(poller.ask_all() for poller in pollers))
        if config.prometheus:
            await _ask_prometheus(Prometheus(config, mapping, session), survey)
        await asyncio.sleep(_PAUSE_SECONDS * config.scrapes)
        answers = await asyncio.gather(*(poller.ask_all() for poller in pollers))
    survey.sources += scraper.files.problems.items()
    for poller, mapped in zip(pollers, answers, strict=True):
        survey.sources += [(str(target), problem) for target, problem in poller.health.items()]
        survey.batches.append(mapped.batch)
        survey.add_dropped(poller.mapper)
        for reason in mapped.dropped.keys() - survey.dropped.keys():
            survey.dropped[reason][""] += mapped.dropped[reason]


async def _ask_prometheus(prometheus: Prometheus, survey: Survey) -> None:
    try:
        mapped, _ = await prometheus.between((now := wall_clock()) - 2 * MINUTE, now, 5 * SECOND, now)
    except InputError as error:
        survey.sources.append((prometheus.name, str(error)))
    else:
        asked = " or ".join(promql for _, promql in prometheus.queries)
        survey.sources.append(
            (prometheus.name, "" if mapped.batch.num_rows else f"it has nothing new for {asked}")
        )
        survey.batches.append(mapped.batch)
        survey.add_dropped(prometheus.mapper)
