"""Take telemetry, forecast load and publish advice."""

from typing import Any

import click

from loadsel.settings import Settings
from loadsel_daemon.config import load_config, settings_options
from loadsel_daemon.server_settings import ServerSettings
from loadsel_daemon.serving import serve


@click.command(help=__doc__)
@settings_options(ServerSettings, Settings)
def command(**options: Any) -> None:
    serve(load_config(options))
