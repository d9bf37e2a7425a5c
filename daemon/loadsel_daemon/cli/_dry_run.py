"""What the sources give under some settings, found without storing anything, as `loadsel check` prints it."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import click
import pyarrow as pa

from loadsel.errors import InputError
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import SCHEMA, Batch
from loadsel.telemetry.validation import Violation, pool_faults
from loadsel.times import MINUTE, SECOND
from loadsel.wording import counted, listed, printable
from loadsel_adapters.pull.game_queries import GameQueries
from loadsel_adapters.pull.polling import Poller, open_session
from loadsel_adapters.pull.prometheus import Prometheus
from loadsel_adapters.pull.scraping import Scraper
from loadsel_adapters.relabel.mapper import Mapper, Mapping
from loadsel_daemon.config import Config
from loadsel_daemon.http.app import build_app
from loadsel_daemon.http.server import Listener
from loadsel_daemon.service import Service, wall_clock

_PAUSE_SECONDS = 1  # between the two polls that a rate needs


@dataclass
class DryRun:
    sources: list[tuple[str, str]] = field(default_factory=list)  # each with its problem, or ""
    batches: list[Batch] = field(default_factory=list)
    dropped: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    load_sources: Counter[str] = field(default_factory=Counter)  # by server

    def add_series(self, mapper: Mapper) -> None:
        self.load_sources += mapper.catalog.load_sources()
        for (reason, metric), series in mapper.catalog.dropped().items():
            self.dropped[reason][metric] += series


class _Listening(Service):
    """A service that only notes what is pushed to it."""

    def __init__(self, config: Config, found: DryRun) -> None:
        super().__init__(config)
        self._found = found

    def commit(self, batch: Batch) -> list[Violation]:
        self._found.batches.append(batch)
        return super().commit(batch)


async def dry_run(config: Config, wait: int) -> DryRun:
    """Poll each source, and listen for pushes for `wait`."""
    found = DryRun()
    service = _Listening(config, found)
    if wait:
        await service.cycle()
        async with Listener(config).serving(build_app(service)):
            await asyncio.sleep(wait / SECOND)
        found.sources.append((config.listen, "" if found.batches else "no samples were pushed to it"))
        for mapper in service.sources.mappers.values():
            found.add_series(mapper)
    await _poll(config, service.sources.mapping, found)
    return found


async def _poll(config: Config, mapping: Mapping, found: DryRun) -> None:
    async with open_session() as session:
        scraper = Scraper(config, mapping, session, wall_clock)
        pollers: list[Poller[Any]] = [GameQueries(config, mapping, wall_clock), scraper]
        await asyncio.gather(*(poller.ask_all() for poller in pollers))
        if config.prometheus:
            await _ask_prometheus(Prometheus(config, mapping, session), found)
        await asyncio.sleep(_PAUSE_SECONDS * config.scrapes)
        answers = await asyncio.gather(*(poller.ask_all() for poller in pollers))
    found.sources += scraper.files.problems.items()
    for poller, mapped in zip(pollers, answers, strict=True):
        found.sources += [(str(target), problem) for target, problem in poller.health.items()]
        found.batches.append(mapped.batch)
        found.add_series(poller.mapper)
        for reason in mapped.dropped.keys() - found.dropped.keys():
            found.dropped[reason][""] += mapped.dropped[reason]


async def _ask_prometheus(prometheus: Prometheus, found: DryRun) -> None:
    try:
        mapped, _ = await prometheus.between((now := wall_clock()) - 2 * MINUTE, now, 5 * SECOND, now)
    except InputError as error:
        found.sources.append((prometheus.name, str(error)))
    else:
        asked = " or ".join(promql for _, promql in prometheus.queries)
        found.sources.append(
            (prometheus.name, "" if mapped.batch.num_rows else f"it has nothing new for {asked}")
        )
        found.batches.append(mapped.batch)
        found.add_series(prometheus.mapper)


class DryRunReport:
    def __init__(self, config: Config, shown: int | None) -> None:
        self._config, self._shown = config, shown

    def show(self, found: DryRun) -> bool:
        """Print what was found, and say whether the daemon could work with it."""
        failed = [(name, problem) for name, problem in found.sources if problem]
        click.echo(f"Sources: {len(found.sources) - len(failed)} of {len(found.sources)} answered")
        for name, problem in failed[: self._shown]:
            _line(f"  {name}: {problem}")
        samples = pa.Table.from_batches(found.batches, SCHEMA).sort_by("time")
        samples = samples.filter(
            samples["zone"].is_null().to_numpy() | samples["server"].is_null().to_numpy()
        )
        rows = samples.select(["pool", "server", "metric", "value"]).to_pylist()
        has_load = self._show_pools(rows)
        if copied := [f"{server} ({n})" for server, n in sorted(found.load_sources.items()) if n > 1]:
            _line(f"Several sources, taken for copies of one server: {listed(copied, self._shown)}")
            click.echo("  If they are different servers, name them apart or set --server-label.")
        click.echo("Dropped:" if found.dropped else "Dropped: nothing")
        for reason, metrics in found.dropped.items():
            names = sorted(filter(None, metrics))
            _line(f"  {metrics.total()} series, as {reason}: {listed(names, self._shown)}")
        if not has_load:
            click.echo(
                f"No server reports {self._config.load!r}. Set --preset, or name a metric with --load."
            )
        pools = {row["pool"] or DEFAULT_POOL for row in rows}
        for fault in (faults := pool_faults(pools, self._config) if has_load else []):
            _line(fault)
        return has_load and not failed and not faults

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
            _line(f"Pool {pool}: {counted(len(servers), 'server')}, {sum(load.values()):g} {name}")
            lists = {
                "Servers": [f"{server} ({load[server]:g})" for server in servers if server in load],
                f"With no {name}": [server for server in servers if server not in load],
                "Signals": sorted(metric for metric, values in metrics.items() if None not in values),
                "Pool-wide signals": sorted(metric for metric, values in metrics.items() if None in values),
            }
            for heading, names in lists.items():
                if names:
                    _line(f"  {heading}: {listed(names, self._shown)}")
        return has_load


def _line(text: str) -> None:
    click.echo(printable(text))
