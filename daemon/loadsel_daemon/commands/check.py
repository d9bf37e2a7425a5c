"""Test the settings against their sources, and show what is found and what is dropped."""

import asyncio
import logging
from collections import defaultdict
from typing import Any

import click
import pyarrow as pa

from loadsel.balance.wording import counted
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import SCHEMA
from loadsel.times import parse_duration
from loadsel_adapters.live.settings import SourceSettings
from loadsel_daemon.config import Config, load_config, settings_options
from loadsel_daemon.server_settings import ServerSettings
from loadsel_daemon.survey import Survey, take_survey

SHOWN = 20  # names in a list


@click.command(help=__doc__)
@click.option("--all", "in_full", is_flag=True, help="List every name, not only the first few.")
@click.option(
    "--wait", type=parse_duration, metavar="DURATION", help="Also listen for pushes, for this long."
)
@settings_options(ServerSettings, SourceSettings)
def command(in_full: bool, wait: int | None, **options: Any) -> None:
    config = load_config(options)
    if not (wait or config.prometheus or config.scrapes or config.asks_games):
        click.echo("The settings are valid. They name no source to poll; to test pushes, add --wait 1m.")
        return
    logging.basicConfig(format="%(message)s")
    logging.getLogger("loadsel").setLevel(logging.INFO)
    survey = asyncio.run(take_survey(config, wait or 0))
    if not _Report(config, None if in_full else SHOWN).show(survey):
        raise SystemExit(1)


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
            _line(f"Pool {pool}: {counted(len(servers), 'server')}, {sum(load.values()):g} {name}")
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
