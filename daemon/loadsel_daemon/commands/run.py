"""Take telemetry, forecast load and publish advice."""

from typing import Any

import click

from loadsel_adapters.live.settings import SourceSettings
from loadsel_daemon.config import load_config, settings_options
from loadsel_daemon.server_settings import ServerSettings


@click.command(help=__doc__)
@settings_options(ServerSettings, SourceSettings)
def command(**options: Any) -> None:
    config = load_config(options)
    # Imported late, so that help and mistakes in settings are quick.
    from loadsel_daemon.feeds import feeds_for
    from loadsel_daemon.serving import serve

    serve(config, *feeds_for(config))
