"""Settings of the daemon's own server."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from loadsel.settings import Section


class ServerSettings(Section):
    listen: str = Field("127.0.0.1:9480", description="The address to serve on, as HOST:PORT.")

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, listen: str) -> str:
        _split(listen)
        return listen

    @property
    def address(self) -> tuple[str, int]:
        return _split(self.listen)


def _split(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"{listen!r} is not an address; give HOST:PORT, as in 127.0.0.1:9480")
