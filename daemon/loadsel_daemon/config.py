"""The daemon's settings, and where they come from: flags, then `LOADSEL_*` variables, then a TOML file."""

import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar, get_origin
from urllib.parse import urlsplit

import click
from pydantic import Field, SecretStr, field_validator, model_validator
from pydantic.fields import FieldInfo

from loadsel.errors import InputError
from loadsel.forecast.training import SELECTORS
from loadsel.settings import Section, Settings
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.pull.settings import PrometheusSettings, SourceSettings
from loadsel_adapters.relabel.rules import load_preset


class ServerSettings(Section):
    listen: str = Field("127.0.0.1:9480", description="The address to serve on, as HOST:PORT.")
    state: Path = Field(Path("loadsel-state"), description="The folder for history and what was learned.")
    token: SecretStr | None = Field(
        None, description="The secret that callers must give. LOADSEL_TOKEN keeps it out of the process list."
    )
    scaler_token: SecretStr | None = Field(
        None, description="A second secret, which opens only /v1/agones and /v1/size."
    )
    allow_anonymous: bool = Field(False, description="Serve beyond loopback with no token.")
    tls_cert: Path | None = Field(None, description="Serve HTTPS with this PEM certificate chain.")
    tls_key: Path | None = Field(None, description="The certificate's key, if it is in a file of its own.")

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, listen: str) -> str:
        _split(listen)
        return listen

    @field_validator("state", mode="before")
    @classmethod
    def _check_state(cls, folder: object) -> object:
        if folder == "":
            raise ValueError("give a folder, as in /var/lib/loadsel")
        return folder

    @field_validator("token", "scaler_token", mode="before")
    @classmethod
    def _check_token(cls, token: object) -> object:
        """Pydantic's own message would quote the value."""
        if token is None or isinstance(token, SecretStr):
            return token
        if not isinstance(token, str) or not token.strip():
            raise ValueError("give text, such as the output of `openssl rand -hex 16`")
        return token.strip()

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_cert: give the certificate that goes with tls_key")
        return self

    @model_validator(mode="after")
    def _check_scaler_token(self) -> Self:
        if self.scaler_token and not self.token:
            raise ValueError("scaler_token: set token too; without it, every path is open to all")
        if self.scaler_token and self.scaler_token == self.token:
            raise ValueError("scaler_token: give one that differs from token, which opens every path")
        return self

    @property
    def address(self) -> tuple[str, int]:
        return _split(self.listen)


@cache  # every request asks
def _split(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"{listen!r} is not an address; give HOST:PORT, as in 127.0.0.1:9480")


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
