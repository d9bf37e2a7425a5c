"""The flags that several commands share: one for each setting, and those of a recording."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click
from pydantic.fields import FieldInfo

from loadsel.settings import Section, Settings
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.pull.settings import PrometheusSettings
from loadsel_daemon.config import Config

Command = TypeVar("Command", bound=Callable[..., None])


def settings_options(*sections: type[Section]) -> Callable[[Command], Command]:
    """Give a command `--config`, and a flag for each described field of these sections."""

    def decorate(command: Command) -> Command:
        fields = {name: field for section in sections for name, field in section.model_fields.items()}
        command = setting_flags(fields)(command)
        file = click.Path(exists=True, dir_okay=False, path_type=Path)
        return click.option("--config", type=file, envvar="LOADSEL_CONFIG", help="A TOML file of settings.")(
            command
        )

    return decorate


def setting_flags(fields: dict[str, FieldInfo]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name, field in reversed(fields.items()):
            if field.description:
                command = _option(name, field)(command)
        return command

    return decorate


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag = name.replace("_", "-")
    default = Config.model_construct().model_dump(mode="json", include={name})[name]
    default = ", ".join(default) if isinstance(default, list) else default
    notes = [
        field.description,
        "Repeatable." if Config.is_list(name) else "",
        f"[default: {default}]" if default else "",
    ]
    is_switch = field.annotation is bool
    return click.option(
        f"--{flag}/--no-{flag}" if is_switch else f"--{flag}",
        name,
        default=None,
        multiple=Config.is_list(name),
        envvar=f"LOADSEL_{name.upper()}",
        metavar=None if is_switch else "VALUE",
        help=" ".join(filter(None, notes)),
    )


def recording_options(command: Command) -> Command:
    """Give a command the recording, and the flags for it that are not among the engine's settings."""
    fields = FileSettings.model_fields | PrometheusSettings.model_fields
    own = {
        name: field for name, field in fields.items() if name not in {*Settings.model_fields, "poll_every"}
    }
    when = "a time, or how long ago, as in 7d"
    for decorate in (
        click.option(
            "--until", metavar="WHEN", help=f"Where to stop: {when}. [default: now, or a file's end]"
        ),
        click.option(
            "--since",
            metavar="WHEN",
            help="Where to start. [default: one retention earlier, or a file's start]",
        ),
        setting_flags(own),
        click.argument("trace", nargs=-1),
    ):
        command = decorate(command)
    return command
