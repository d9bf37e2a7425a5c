"""Carries out the runs of `loadsel replay`, writes their files and prints their tables."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from loadsel.replay.findings import Findings
from loadsel.replay.runs import carry_out
from loadsel.report.comparisons import Comparison, comparisons
from loadsel.report.runs import Outcome, runs_report, side_by_side
from loadsel_adapters.replay_files import summary_of, write_index, write_replay
from loadsel_daemon.cluster import job_map
from loadsel_daemon.sweeps import Planned, plan_runs


def run_replays(
    options: dict[str, Any],
    sweep: tuple[str, ...],
    each_pool: bool,
    followed: float | None,
    cluster: str | None,
    out: Path,
) -> None:
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with job_map(cluster) as map_jobs:
        planned = plan_runs(options, sweep, each_pool, followed)
        runs = [each.run for each in planned]
        with bar:
            if each_pool or sweep:
                results = bar.track(map_jobs(carry_out, runs), len(runs), description="Replaying")
                tables = _write_many(out, planned, results)
            else:
                [findings] = map_jobs(
                    carry_out if cluster else partial(carry_out, stage=partial(_stage, bar)), runs
                )
                tables = _write_one(out, findings)
    for comparison in tables.values():
        _show(comparison)
    if "errors" not in tables:
        click.echo("The trace is too short to check any server's forecast.")
    click.echo(f"Results are in {out}; open {out / 'report.html'}")


def _write_one(out: Path, findings: Findings) -> dict[str, Comparison]:
    out.mkdir(parents=True, exist_ok=True)
    write_replay(out, findings)
    return comparisons(findings)


def _write_many(out: Path, planned: list[Planned], results: Iterable[Findings]) -> dict[str, Comparison]:
    outcomes, summaries = [], []
    for number, (each, findings) in enumerate(zip(planned, results, strict=True), 1):
        folder = each.folder(number)
        outcomes.append(Outcome(each.label, folder, _write_one(out / folder, findings)))
        summaries.append({"folder": folder, "pool": each.pool, "swept": each.swept} | summary_of(findings))
    write_index(out, {"runs": summaries}, runs_report(outcomes))
    return side_by_side(outcomes)


def _stage(bar: Progress, name: str) -> Callable[[float], None]:
    task = bar.add_task(name, total=1)
    return lambda share: bar.update(task, completed=share)


def _show(comparison: Comparison) -> None:
    table = Table(title=comparison.title, title_justify="left", box=None, pad_edge=False)
    for number, heading in enumerate(comparison.headings):
        table.add_column(heading, justify="right" if number else "left")
    for row in comparison.rows:
        table.add_row(*row)
    Console(highlight=False, markup=False, emoji=False).print(table, comparison.verdict + "\n")
