"""Where settings come from: flags, then `LOADSEL_*` variables, then a TOML file."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_origin

import click
from pydantic import field_validator
from pydantic.fields import FieldInfo

from loadsel.errors import InputError
from loadsel.forecast.choice import SELECTORS
from loadsel.settings import Section
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.live.settings import SourceSettings
from loadsel_adapters.mapping.rules import load_preset
from loadsel_daemon.server_settings import ServerSettings

Command = TypeVar("Command", bound=Callable[..., None])


class Config(SourceSettings, FileSettings, ServerSettings):
    """Every setting, so that one file serves all commands."""

    @field_validator("selector")
    @classmethod
    def _check_selector(cls, name: str) -> str:
        if name not in SELECTORS:
            raise ValueError(f"give one of {', '.join(SELECTORS)}, not {name!r}")
        return name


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


def load_config(options: dict[str, Any], defaults: dict[str, Any] | None = None) -> Config:
    """The checked settings, from the values of `settings_options` and a command's own defaults."""
    given = {name: value for name, value in options.items() if value is not None and value != ()}
    from_file = _read_toml(given.pop("config")) if "config" in given else {}
    for name, value in from_file.items():
        if isinstance(value, str) and name in Config.model_fields and _repeats(Config.model_fields[name]):
            from_file[name] = [value]
    config = Config.checked((defaults or {}) | from_file | given)
    presets = {
        name: value for preset in config.preset for name, value in load_preset(preset).settings.items()
    }
    # A preset's settings suit its own load, and so go with it.
    if presets and ("load" not in config.model_fields_set or config.load == presets.get("load")):
        return Config.checked((defaults or {}) | presets | from_file | given)
    return config


def _read_toml(path: Path) -> dict[str, Any]:
    from loadsel_adapters.files.text import decoded, plain_text

    try:
        return tomllib.loads(plain_text(decoded(path.read_bytes())))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}; write TOML, with quotes around text") from None


def _repeats(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is tuple


def _option(name: str, field: FieldInfo) -> Callable[[Command], Command]:
    flag = name.replace("_", "-")
    default = Config.model_construct().model_dump(mode="json", include={name})[name]
    default = ", ".join(default) if isinstance(default, list) else default
    notes = [
        field.description,
        "Repeatable." if _repeats(field) else "",
        f"[default: {default}]" if default else "",
    ]
    is_switch = field.annotation is bool
    return click.option(
        f"--{flag}/--no-{flag}" if is_switch else f"--{flag}",
        name,
        default=None,
        multiple=_repeats(field),
        envvar=f"LOADSEL_{name.upper()}",
        metavar=None if is_switch else "VALUE",
        help=" ".join(filter(None, notes)),
    )
