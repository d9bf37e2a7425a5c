"""Take telemetry, forecast load and publish advice."""

from typing import Any

import click

from loadsel_adapters.pull.settings import SourceSettings
from loadsel_daemon.cli._options import settings_options
from loadsel_daemon.config import CalendarSettings, ServerSettings, load_config


@click.command(help=__doc__)
@settings_options(ServerSettings, SourceSettings, CalendarSettings)
def command(**options: Any) -> None:
    config = load_config(options)
    # Imported late, so that help and mistakes in settings are quick.
    from loadsel_daemon.ingest.pollers import pollers_for
    from loadsel_daemon.process import serve

    serve(config, *pollers_for(config))
