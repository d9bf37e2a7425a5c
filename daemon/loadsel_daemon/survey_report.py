"""What a survey found, as `loadsel check` prints it."""

from collections import defaultdict
from typing import Any

import click
import pyarrow as pa

from loadsel.balance.wording import counted
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import SCHEMA
from loadsel_daemon.config import Config
from loadsel_daemon.survey import Survey


class SurveyReport:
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
