"""Run the engine over recorded load, and score its warnings, advice and forecasts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from loadsel.errors import InputError
from loadsel.replay.closed_loop import simulate
from loadsel.replay.driver import replay
from loadsel.replay.findings import findings_of
from loadsel.report.comparisons import Comparison, comparisons
from loadsel.settings import Settings
from loadsel_adapters.replay_files import write_replay
from loadsel_daemon.config import settings_options
from loadsel_daemon.recordings import load_recording, recording_options


@click.command(help=__doc__)
@recording_options
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder for results."
)
@click.option("--simulate", "simulated", is_flag=True, help="Also let the advice change a simulated fleet.")
@click.option("--followed", default=0.8, show_default=True, help="The share of advice that it follows.")
@settings_options(Settings)
def command(out: Path, simulated: bool, followed: float, **options: Any) -> None:
    if not 0 <= followed <= 1:
        raise InputError(f"followed: give a share from 0 to 1, not {followed:g}")
    samples, config = load_recording(options)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        result = replay(samples, config, _stage(bar, "Replaying"))
        simulation = simulate(result, config, followed, _stage(bar, "Simulating")) if simulated else None
    findings = findings_of(result, config, simulation)
    out.mkdir(parents=True, exist_ok=True)
    write_replay(out, findings)
    for comparison in comparisons(findings).values():
        _show(comparison)
    if not findings.scores:
        click.echo("The trace is too short to check any server's forecast.")
    click.echo(f"Results are in {out}; open {out / 'report.html'}")


def _stage(bar: Progress, name: str) -> Callable[[float], None]:
    task = bar.add_task(name, total=1)
    return lambda share: bar.update(task, completed=share)


def _show(comparison: Comparison) -> None:
    table = Table(title=comparison.title, title_justify="left", box=None, pad_edge=False)
    for number, heading in enumerate(comparison.headings):
        table.add_column(heading, justify="right" if number else "left")
    for row in comparison.rows:
        table.add_row(*row)
    Console(highlight=False).print(table, comparison.verdict + "\n")
