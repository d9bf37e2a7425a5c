"""Asks game servers for their players, as a server browser does: Valve's A2S, and Minecraft's pings."""

import asyncio
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import numpy as np

from loadsel_adapters.pull.polling import Answer, Poller, SourceError, cause_of
from loadsel_adapters.pull.settings import SourceSettings, Target, parse_target
from loadsel_adapters.relabel.mapper import COMPLETE, Mapped, Mapper, Mapping
from loadsel_adapters.relabel.routing import SLOTS
from loadsel_adapters.relabel.series import Series, readings_of

TIMEOUT = 3
A2S_PORT, BEDROCK_PORT = 27015, 19132

Status = dict[str, float]
log = logging.getLogger("loadsel")


class GameQueries(Poller[Status]):
    def __init__(self, settings: SourceSettings, mapping: Mapping, clock: Callable[[], int]) -> None:
        super().__init__(clock)
        self.mapper = Mapper(mapping, COMPLETE)
        self._protocols = {"a2s": self._a2s, "minecraft": _java, "bedrock": _bedrock}
        self._targets = [
            parse_target(text, name) for name in self._protocols for text in getattr(settings, name)
        ]
        self._wrapped: set[tuple[str, int]] = set()

    def targets(self) -> list[Target]:
        return self._targets

    async def ask(self, target: Target) -> Status:
        url = urlsplit(target.url)
        try:
            async with asyncio.timeout(2 * TIMEOUT):  # the libraries time each read, not the whole
                return await self._protocols[url.scheme](url.hostname or "", url.port)
        except SourceError:
            raise
        except TimeoutError:
            raise SourceError(f"no answer in {TIMEOUT} s") from None
        except Exception as error:  # a garbled answer can make the libraries raise nearly anything
            raise SourceError(cause_of(error)) from None

    def read(self, answers: list[Answer[Status]], now: int) -> Mapped:
        histories = (
            (Series(name, dict(target.labels)), np.array([time]), np.array([value]))
            for target, time, status in answers
            for name, value in status.items()
        )
        return self.mapper.map(readings_of(histories), now)

    async def _a2s(self, host: str, port: int | None) -> Status:
        import a2s

        info = await a2s.ainfo(address := (host, port or A2S_PORT), TIMEOUT)
        status = {"players": info.player_count, SLOTS: info.max_players, "bots": info.bot_count}
        # The counts are single bytes, so Rust gives the true ones as keywords.
        tags = dict(re.findall(r"(?:^|,)([cmq]p)(\d{1,9})(?=,|$)", getattr(info, "keywords", None) or ""))
        if "cp" in tags and "mp" in tags:
            status |= {"players": int(tags["cp"]), SLOTS: int(tags["mp"]), "queue": int(tags.get("qp", 0))}
        elif address not in self._wrapped and info.player_count > info.max_players:
            log.warning(
                "%s:%d has more players than slots. A2S counts wrap above 255; set its capacity.", *address
            )
            self._wrapped.add(address)
        if not status[SLOTS] or address in self._wrapped:
            del status[SLOTS]
        return status | {"ping_seconds": info.ping}


async def _java(host: str, port: int | None) -> Status:
    from dns.exception import DNSException
    from mcstatus import JavaServer

    server = JavaServer(host, port, TIMEOUT)
    if not port and not _is_ip_address(host):
        with suppress(DNSException):  # as for players, a failed look-up means the default port
            server = await JavaServer.async_lookup(host, TIMEOUT)
    status = await server.async_status(tries=1)
    return _minecraft(status.players.online, status.players.max, status.latency)


def _is_ip_address(host: str) -> bool:
    try:
        return bool(ip_address(host))
    except ValueError:
        return False


async def _bedrock(host: str, port: int | None) -> Status:
    from mcstatus import BedrockServer

    status = await BedrockServer(host, port or BEDROCK_PORT, TIMEOUT).async_status(tries=1)
    return _minecraft(status.players.online, status.players.max, status.latency)


def _minecraft(online: int, slots: int, milliseconds: float) -> Status:
    if slots <= 0 and online <= 0:
        raise SourceError("it is still starting")
    return {"players": float(online), "ping_seconds": milliseconds / 1000} | (
        {SLOTS: float(slots)} if slots > 0 else {}
    )
