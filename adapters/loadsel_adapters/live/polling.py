"""Asks many targets, each on its own schedule, so that a slow or dead one delays no other."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from loadsel_adapters.live.fetching import SourceError
from loadsel_adapters.live.settings import Target
from loadsel_adapters.mapping.mapper import Mapped, Mapper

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
