"""Test the settings against their sources, and show what is found and what is dropped."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import click
import pyarrow as pa

from loadsel.errors import InputError
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import SCHEMA, Batch
from loadsel.times import MINUTE, SECOND
from loadsel_adapters.live.fetching import open_session
from loadsel_adapters.live.game_queries import GameQueries
from loadsel_adapters.live.polling import Poller
from loadsel_adapters.live.prometheus import Prometheus
from loadsel_adapters.live.scraping import Scraper
from loadsel_adapters.live.settings import SourceSettings
from loadsel_adapters.mapping.mapper import Mapper, Mapping
from loadsel_daemon.config import Config, load_config, settings_options
from loadsel_daemon.service import wall_clock

SHOWN = 20  # names in a list
_PAUSE_SECONDS = 1  # between the two polls that a rate needs


@dataclass
class Survey:
    sources: list[tuple[str, str]] = field(default_factory=list)  # each with its problem, or ""
    batches: list[Batch] = field(default_factory=list)
    dropped: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add_dropped(self, mapper: Mapper) -> None:
        for (reason, metric), series in mapper.catalog.dropped().items():
            self.dropped[reason][metric] += series


@click.command(help=__doc__)
@click.option("--all", "in_full", is_flag=True, help="List every name, not only the first few.")
@settings_options(SourceSettings)
def command(in_full: bool, **options: Any) -> None:
    config = load_config(options)
    if not (config.prometheus or config.scrapes or config.asks_games):
        click.echo("The settings are valid. They name no source to poll, so telemetry must be pushed.")
        return
    survey = asyncio.run(_survey(config))
    if not _Report(config, None if in_full else SHOWN).show(survey):
        raise SystemExit(1)


async def _survey(config: Config) -> Survey:
    survey, mapping = Survey(), Mapping(config)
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
    return survey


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


class _Report:
    def __init__(self, config: Config, shown: int | None) -> None:
        self._config, self._shown = config, shown

    def show(self, survey: Survey) -> bool:
        """Print what was found, and say whether the daemon could work with it."""
        failed = [(name, problem) for name, problem in survey.sources if problem]
        click.echo(f"Sources: {len(survey.sources) - len(failed)} of {len(survey.sources)} answered")
        for name, problem in failed[: self._shown]:
            _line(f"  {name}: {problem}")
        samples = pa.Table.from_batches(survey.batches, SCHEMA).sort_by("time")
        samples = samples.filter(
            samples["zone"].is_null().to_numpy() | samples["server"].is_null().to_numpy()
        )
        rows = samples.select(["pool", "server", "metric", "value"]).to_pylist()
        has_load = self._show_pools(rows)
        click.echo("Dropped:" if survey.dropped else "Dropped: nothing")
        for reason, metrics in survey.dropped.items():
            _line(f"  {metrics.total()} series, as {reason}: {self._listed(sorted(filter(None, metrics)))}")
        if not has_load:
            click.echo(
                f"No server reports {self._config.load!r}. Set --preset, or name a metric with --load."
            )
        return has_load and not failed

    def _show_pools(self, rows: list[dict[str, Any]]) -> bool:
        pool_of = {row["server"]: row["pool"] for row in rows if row["server"] and row["pool"]}
        latest: defaultdict[str, defaultdict[str, dict[str | None, float]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for row in rows:
            pool = row["pool"] or pool_of.get(row["server"], DEFAULT_POOL)
            latest[pool][row["metric"]][row["server"]] = row["value"]
        has_load = False
        for pool, metrics in sorted(latest.items()):
            servers = sorted({server for values in metrics.values() for server in values if server})
            name = self._config.pool(pool).load
            load = metrics.pop(name, {})
            has_load |= bool(load)
            _line(f"Pool {pool}: {len(servers)} servers, {sum(load.values()):g} {name}")
            lists = {
                "Servers": [f"{server} ({load[server]:g})" for server in servers if server in load],
                f"With no {name}": [server for server in servers if server not in load],
                "Signals": sorted(metric for metric, values in metrics.items() if None not in values),
                "Pool-wide signals": sorted(metric for metric, values in metrics.items() if None in values),
            }
            for heading, names in lists.items():
                if names:
                    _line(f"  {heading}: {self._listed(names)}")
        return has_load

    def _listed(self, names: list[str]) -> str:
        shown = names[: self._shown]
        return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")


def _line(text: str) -> None:
    """Names come from outside, so their control characters must not reach the terminal."""
    click.echo("".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text))
