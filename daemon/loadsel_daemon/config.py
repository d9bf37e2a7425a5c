"""The daemon's settings, and where they come from: flags, then `LOADSEL_*` variables, then a TOML file."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from loadsel.errors import InputError
from loadsel.settings import Event, Section
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.pull.settings import SourceSettings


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


class CalendarSettings(Section):
    calendar: tuple[Path, ...] = Field((), description="An iCalendar file of planned events.")


class Config(SourceSettings, FileSettings, ServerSettings, CalendarSettings):
    """Every setting, so that one file serves all commands."""


def load_config(options: dict[str, Any], defaults: dict[str, Any] | None = None) -> Config:
    """The checked settings, from the values of `settings_options` and a command's own defaults."""
    given = {name: value for name, value in options.items() if value is not None and value != ()}
    from_file = _read_toml(given.pop("config")) if "config" in given else {}
    config = Config.checked((defaults or {}) | from_file | given)
    if config.calendar:
        given["events"] = [*config.events, *(event for path in config.calendar for event in _read_ics(path))]
    if (presets := config.preset_settings()) or config.calendar:
        return Config.checked((defaults or {}) | presets | from_file | given)
    return config


def _read_ics(path: Path) -> list[Event]:
    from loadsel_adapters.files.calendars import read_calendar

    try:
        return read_calendar(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_toml(path: Path) -> dict[str, Any]:
    from loadsel_adapters.files.text import decoded, plain_text

    try:
        return tomllib.loads(plain_text(decoded(path.read_bytes())))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}; write TOML, with quotes around text") from None
