"""Asks many targets, each on its own schedule, so that a slow or dead one delays no other."""

import asyncio
import logging
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, TypeVar

import aiohttp

from loadsel.errors import InputError
from loadsel.telemetry.validation import MAX_BODY
from loadsel_adapters.pull.settings import Target
from loadsel_adapters.relabel.mapper import Mapped, Mapper

GATHER_SECONDS = 0.25  # answers are mapped together, as each batch has a fixed cost
STAGGER_SECONDS = 0.002
REDISCOVER_SECONDS = 5

Content = TypeVar("Content")
log = logging.getLogger("loadsel")


class Answer(NamedTuple, Generic[Content]):
    target: Target
    time: int
    content: Content


class Poller(ABC, Generic[Content]):
    """Asks its targets at each interval, maps their answers, and knows which of them are failing."""

    mapper: Mapper

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._answers: list[Answer[Content]] = []
        self.health: dict[Target, str] = {}  # each target's last problem, or "" if it answered

    @abstractmethod
    def targets(self) -> list[Target]:
        """The targets as of now. This may block."""

    @abstractmethod
    async def ask(self, target: Target) -> Content:
        """The target's answer, or a `SourceError`."""

    @abstractmethod
    def read(self, answers: list[Answer[Content]], now: int) -> Mapped:
        """The samples in some answers. This may block."""

    async def ask_all(self) -> Mapped:
        await asyncio.gather(*map(self._poll, await asyncio.to_thread(self.targets)))
        return await self._take()

    async def run(self, interval: int, deliver: Callable[[Mapped], Awaitable[object]]) -> None:
        """Poll until cancelled."""
        watching: dict[Target, asyncio.Task[None]] = {}
        loop, seconds, discovered = asyncio.get_running_loop(), interval / 1000, -math.inf
        try:
            while True:
                if loop.time() - discovered >= min(seconds, REDISCOVER_SECONDS):
                    self._watch(watching, await asyncio.to_thread(self.targets), seconds)
                    discovered = loop.time()
                await asyncio.sleep(min(seconds, GATHER_SECONDS))
                if self._answers:
                    await deliver(await self._take())
        finally:
            self._watch(watching, [], seconds)

    def _watch(
        self, watching: dict[Target, asyncio.Task[None]], targets: list[Target], seconds: float
    ) -> None:
        for gone in watching.keys() - set(targets):
            watching.pop(gone).cancel()
            self.health.pop(gone, None)
        new = dict.fromkeys(target for target in targets if target not in watching)
        for place, target in enumerate(new):
            delay = place * min(STAGGER_SECONDS, seconds / len(new))
            watching[target] = asyncio.create_task(self._keep_polling(target, delay, seconds))

    async def _keep_polling(self, target: Target, delay: float, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        await asyncio.sleep(delay)
        began = loop.time()
        while True:
            before = self.health.get(target, "")
            await self._poll(target)
            if bool(problem := self.health[target]) != bool(before):
                log.warning("%s: %s", target, problem or "it answers again")
            await asyncio.sleep(seconds - (loop.time() - began) % seconds)

    async def _poll(self, target: Target) -> None:
        time = self._clock()
        try:
            content = await self.ask(target)
        except SourceError as error:
            self.health[target] = str(error)
        else:
            self.health[target] = ""
            self._answers.append(Answer(target, time, content))

    async def _take(self) -> Mapped:
        answers, self._answers = self._answers, []
        return await asyncio.to_thread(self.read, answers, self._clock())


class SourceError(InputError):
    """A source gave no usable answer."""


class TooMuchError(SourceError):
    """A smaller request might succeed."""


def open_session() -> aiohttp.ClientSession:
    # With no limit on connections, slow targets cannot use them up; none is kept, as there may be thousands.
    connector = aiohttp.TCPConnector(limit=0, force_close=True, ttl_dns_cache=60)
    return aiohttp.ClientSession(
        connector=connector, cookie_jar=aiohttp.DummyCookieJar(), headers={"User-Agent": "loadsel"}
    )


async def fetch(
    session: aiohttp.ClientSession, method: str, url: str, seconds: float, **options: Any
) -> tuple[int, bytes]:
    """The status and the body. No redirect is followed, so headers reach only the host that was named."""
    try:
        timeout = aiohttp.ClientTimeout(seconds)
        async with session.request(
            method, url, timeout=timeout, allow_redirects=False, **options
        ) as response:
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_BODY:
                    raise TooMuchError(f"its answer is over {MAX_BODY >> 20} MiB")
            return response.status, bytes(body)
    except SourceError:
        raise
    except TimeoutError:
        raise TooMuchError(f"no answer in {seconds:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise SourceError(cause_of(error)) from None


def cause_of(error: Exception) -> str:
    """Why a connection failed. An exception's own text may quote the URL."""
    number = getattr(error, "errno", None)
    is_plain = isinstance(number, int) and number > 1 and not isinstance(error, aiohttp.ClientSSLError)
    return os.strerror(number or 0).lower() if is_plain else f"no usable answer ({type(error).__name__})"
