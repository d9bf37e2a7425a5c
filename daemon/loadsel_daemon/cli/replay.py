"""Run the engine over recorded load, and score its warnings, advice and forecasts."""

from pathlib import Path
from typing import Any

import click

from loadsel.settings import Settings
from loadsel_daemon.cli._cluster import cluster_option
from loadsel_daemon.cli._options import recording_options, settings_options
from loadsel_daemon.config import CalendarSettings


@click.command(help=__doc__)
@recording_options
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="A folder for results."
)
@click.option("--simulate", "simulated", is_flag=True, help="Also let the advice run a simulated fleet.")
@click.option("--followed", default=0.8, show_default=True, help="The share of advice that it follows.")
@click.option(
    "--buffer",
    default="20%",
    show_default=True,
    help="Your own policy, to simulate beside it: servers beyond the load, as a number or a share.",
)
@click.option("--buffer-delay", default="0s", show_default=True, help="How long that policy waits to shrink.")
@click.option(
    "--buffer-routing",
    type=click.Choice(["packed", "spread"]),
    default="packed",
    show_default=True,
    help="Whether it sends logins to the fullest server with room, or spreads them.",
)
@click.option("--each-pool", is_flag=True, help="Replay each pool apart, with a model of its own.")
@click.option(
    "--sweep", multiple=True, metavar="SETTING=A,B", help="Replay with each of these values. Repeatable."
)
@cluster_option
@settings_options(Settings, CalendarSettings)
def command(
    out: Path,
    simulated: bool,
    each_pool: bool,
    sweep: tuple[str, ...],
    cluster: str | None,
    **options: Any,
) -> None:
    # Imported late, so that help is quick.
    from loadsel.simulation.scenario import Scenario
    from loadsel_daemon.cli._replays import run_replays

    scenario = Scenario.checked({name: options.pop(name) for name in Scenario.model_fields})
    run_replays(options, sweep, each_pool, scenario if simulated else None, cluster, out)
