"""Test the settings against their sources, and show what is found and what is dropped."""

import asyncio
import logging
from typing import Any

import click

from loadsel.times import parse_duration
from loadsel_adapters.pull.settings import SourceSettings
from loadsel_daemon.cli._options import settings_options
from loadsel_daemon.config import CalendarSettings, ServerSettings, load_config

SHOWN = 20  # names in a list


@click.command(help=__doc__)
@click.option("--all", "in_full", is_flag=True, help="List every name, not only the first few.")
@click.option(
    "--wait", type=parse_duration, metavar="DURATION", help="Also listen for pushes, for this long."
)
@settings_options(ServerSettings, SourceSettings, CalendarSettings)
def command(in_full: bool, wait: int | None, **options: Any) -> None:
    config = load_config(options)
    if not (wait or config.prometheus or config.scrapes or config.asks_games):
        click.echo("The settings are valid. They name no source to poll; to test pushes, add --wait 1m.")
        return
    # Imported late, so that help is quick.
    from loadsel_daemon.cli._dry_run import DryRunReport, dry_run

    logging.basicConfig(format="%(message)s")
    logging.getLogger("loadsel").setLevel(logging.INFO)
    found = asyncio.run(dry_run(config, wait or 0))
    if not DryRunReport(config, None if in_full else SHOWN).show(found):
        raise SystemExit(1)
