"""Settings of the sources that the daemon polls."""

import re
from functools import cached_property
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainSerializer, SecretStr, field_validator

from loadsel.settings import Duration, Name
from loadsel.times import SECOND
from loadsel_adapters.relabel.rules import MappingSettings


class Target(NamedTuple):
    url: str
    labels: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return without_secrets(self.url)


def without_secrets(url: str) -> str:
    """A URL fit for a log: with no user, password or query."""
    return re.sub(r"\?.*", "", re.sub(r"(^|//)(?!\w+://).*@", r"\1", url, count=1))


def checked_url(address: str, scheme: str = "http") -> str:
    url = address.strip() if "://" in address else f"{scheme}://{address.strip()}"
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and parts.scheme in (scheme, f"{scheme}s") and " " not in url:
            return url
    except ValueError:
        pass
    raise ValueError(f"{without_secrets(address)!r} is not an address; give HOST:PORT or a URL")


def target_at(url: str, labels: dict[str, str]) -> Target:
    return Target(url, tuple(({"instance": urlsplit(url).netloc.rpartition("@")[2]} | labels).items()))


def parse_target(text: str, scheme: str = "http") -> Target:
    """Read `ADDRESS`, `SERVER=ADDRESS` or `POOL/SERVER=ADDRESS`."""
    named = re.fullmatch(r"(?:([^=:/?]+)/)?([^=:/?]+)=(.*)", text)
    labels = {"pool": named[1], "server": named[2]} if named else {}
    url = checked_url(named[3] if named else text, scheme)
    if scheme == "http" and not urlsplit(url).path:
        url = urlsplit(url)._replace(path="/metrics").geturl()
    return target_at(url, {label: value.strip() for label, value in labels.items() if value})


def _check_target(text: str) -> str:
    parse_target(text)
    return text


def _check_query(text: str) -> str:
    if not re.fullmatch(r"\s*[\w.]+\s*=(?![=~])\s*\S.*", text, re.DOTALL):
        raise ValueError(
            f"{text!r:.60} has no name; give NAME=PROMQL, as in players=sum by (server) (online)"
        )
    return text


def _check_interval(interval: int) -> int:
    if interval < SECOND // 10:
        raise ValueError("give at least 0.1s")
    return interval


Url = Annotated[str, AfterValidator(checked_url), PlainSerializer(without_secrets)]
Address = Annotated[str, AfterValidator(_check_target), PlainSerializer(without_secrets)]
_FORM = "as [[POOL/]SERVER=]HOST:PORT"


class PrometheusSettings(MappingSettings):
    prometheus: Url | None = Field(None, description="The URL of a Prometheus to read from.")
    query: tuple[Annotated[str, AfterValidator(_check_query)], ...] = Field(
        (), description="A metric to get from Prometheus, as NAME=PROMQL."
    )
    prometheus_headers: dict[str, SecretStr] = Field(default_factory=dict)
    poll_every: Annotated[Duration, AfterValidator(_check_interval)] = Field(
        15 * SECOND, description="How often to poll each source, if that is less than the step."
    )

    @field_validator("prometheus_headers", mode="before")
    @classmethod
    def _check_headers(cls, headers: object) -> object:
        """The usual message would quote the value."""
        if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
            raise ValueError('give a table of text, as in { Authorization = "Bearer ..." }')
        return headers

    @property
    def interval(self) -> int:
        return min(self.poll_every, self.step)

    @cached_property
    def queries(self) -> dict[str, str]:
        return {name.strip(): promql for name, _, promql in (text.partition("=") for text in self.query)}

    def named_metrics(self) -> set[str]:
        return super().named_metrics() | set(self.queries)


class SourceSettings(PrometheusSettings):
    backfill: Duration | None = Field(
        None, description="How much history to get from Prometheus at start. [default: the retention]"
    )
    scrape: tuple[Address, ...] = Field((), description=f"An exporter to scrape, {_FORM} or a URL.")
    file_sd: tuple[Name, ...] = Field((), description="Files of exporters, in Prometheus's file_sd format.")
    a2s: tuple[Address, ...] = Field((), description=f"A server to ask by Valve's A2S, {_FORM}.")
    minecraft: tuple[Address, ...] = Field((), description=f"A Minecraft Java server to ping, {_FORM}.")
    bedrock: tuple[Address, ...] = Field((), description=f"A Minecraft Bedrock server to ping, {_FORM}.")

    @property
    def scrapes(self) -> bool:
        return bool(self.scrape or self.file_sd)

    @property
    def asks_games(self) -> bool:
        return bool(self.a2s or self.minecraft or self.bedrock)
