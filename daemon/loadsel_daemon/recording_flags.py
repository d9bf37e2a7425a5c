"""The flags that name a recording and say how to read it."""

import click

from loadsel.settings import Settings
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.live.settings import PrometheusSettings
from loadsel_daemon.config import Command, setting_flags


def recording_options(command: Command) -> Command:
    """Give a command the recording, and the flags for it that are not among the engine's settings."""
    fields = FileSettings.model_fields | PrometheusSettings.model_fields
    own = {
        name: field for name, field in fields.items() if name not in {*Settings.model_fields, "poll_every"}
    }
    when = "a time, or how long ago, as in 7d"
    for decorate in (
        click.option(
            "--until", metavar="WHEN", help=f"Where to stop reading Prometheus: {when}. [default: now]"
        ),
        click.option("--since", metavar="WHEN", help="Where to start. [default: the retention before that]"),
        setting_flags(own),
        click.argument("trace", nargs=-1),
    ):
        command = decorate(command)
    return command
