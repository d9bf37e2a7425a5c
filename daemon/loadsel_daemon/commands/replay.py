"""Run the engine over recorded load, and score its forecasts."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from loadsel.replay.driver import replay
from loadsel.replay.scores import Score, score
from loadsel.settings import Settings
from loadsel.times import SECOND, format_duration
from loadsel_adapters.replay_files import write_replay
from loadsel_daemon.config import settings_options
from loadsel_daemon.recordings import load_recording, recording_options


@click.command(help=__doc__)
@recording_options
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder for results."
)
@settings_options(Settings)
def command(out: Path, **options: Any) -> None:
    samples, config = load_recording(options)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=1)
        result = replay(samples, config, lambda share: bar.update(task, completed=share))
    scores = score(result.forecasts)
    out.mkdir(parents=True, exist_ok=True)
    write_replay(out, result, scores, config)
    Console().print(_table(scores) if scores else "The trace is too short to check any forecast.")
    click.echo(f"Results are in {out}")


def _table(scores: list[Score]) -> Table:
    table = Table(title="Mean absolute error", box=None)
    for heading in ("Horizon", "Forecasts", "loadsel", "Last value", "Yesterday", "Under bound"):
        table.add_column(heading, justify="right")
    for row in scores:
        errors = (f"{error:.4g}" for error in (row.error, row.last_value_error, row.yesterday_error))
        table.add_row(
            format_duration(row.horizon_seconds * SECOND),
            f"{row.forecasts:,}",
            *errors,
            f"{row.coverage:.1%}",
        )
    return table
