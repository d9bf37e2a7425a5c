"""The recording that a command is given, and the flags that say how to read it."""

from pathlib import Path
from typing import Any

import click

from loadsel.telemetry.batch import Batch
from loadsel.telemetry.rows import batch_from_rows
from loadsel_adapters.tables import read_table
from loadsel_daemon.config import Command, Config, load_config


def recording_options(command: Command) -> Command:
    return click.argument("trace", type=click.Path(exists=True, path_type=Path))(command)


def load_recording(options: dict[str, Any]) -> tuple[Batch, Config]:
    """The samples and the settings, from the values of `recording_options` and `settings_options`."""
    trace = options.pop("trace")
    config = load_config(options)
    return batch_from_rows(read_table(trace), config), config
