"""The one way into the advisor: read in order of arrival, within limits, and on disk before the answer.

Reading, checking and syncing cost a millisecond or two however little there is, and every server may send
its own request. So small requests of one format that wait together are stored as a group. A group with a
fault is halved until the request at fault is alone. Faults are found before the samples are mapped, as a
counter gives its rate only once.
"""

import asyncio
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from loadsel.errors import LimitError
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.validation import Violation, limit_error
from loadsel_adapters.push import Push
from loadsel_adapters.relabel.mapper import Mapped
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.ingest.pieces import PIECE, pieces_of

MAX_WAITING = 20_000  # requests
MAX_GROUP, MAX_GROUP_BYTES = 256, 1 << 17  # so that the first is not kept waiting while many more are read
LINGER = 0.02  # seconds between groups, while several senders are at work
# The bytes from which a body is parsed apart, so that it holds up nobody. These readers keep no state.
_LARGE = {"rows": 4 * PIECE, "otlp": PIECE}


class Parsed(NamedTuple):
    """Pushes that were parsed, but have not yet changed the state of any series."""

    preview: Callable[[], Mapped]  # has the names, times and problems that `map` would give
    map: Callable[[], Mapped]  # may be called once


Reader = Callable[[list[Any]], Parsed]  # pushes must mean the same together as apart, or else be refused


class Destination(Protocol):
    """The queue's thread calls these."""

    def admits(self, batch: Batch) -> bool: ...

    def commit(self, batch: Batch) -> list[Violation]: ...


class Receipt(NamedTuple):
    mapped: Mapped
    refusal: LimitError | None  # about the samples past a limit; the others were stored


@dataclass
class _Request:
    source: str
    read: Reader
    push: Push
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)
    outcome: tuple[Mapped, list[Violation]] | Exception | None = None


class IngestQueue:
    """Holds the requests that wait. Each gets the answer that it would have had alone."""

    def __init__(self, destination: Destination, count_dropped: Callable[[str, Counter[str]], None]) -> None:
        self._destination, self._count_dropped = destination, count_dropped
        self._waiting: deque[_Request] = deque()
        self._unanswered = 0
        self._thread, self._bulk_thread = ThreadPoolExecutor(1, "ingest"), ThreadPoolExecutor(1, "bulk")
        self._draining: asyncio.Task[None] | None = None

    async def put(self, source: str, read: Reader, push: Push) -> Receipt:
        """Returns once the samples are durable. If it raises, none were stored but for earlier pieces."""
        if len(push.body) > _LARGE.get(source, math.inf):
            parsed = await asyncio.get_running_loop().run_in_executor(self._bulk_thread, read, [push])
            read = _giving(parsed)
        whole, violations, samples = None, [], 0
        for piece in pieces_of(source, push):
            mapped, refused = await self._take_turn(_Request(source, read, piece))
            whole = _continued(whole, mapped) if whole else mapped
            violations += refused
            samples += len(mapped.batch)
        assert whole
        stored = samples - sum(each.samples for each in violations)
        return Receipt(whole, limit_error(violations, stored) if violations else None)

    async def _take_turn(self, request: _Request) -> tuple[Mapped, list[Violation]]:
        if self._unanswered > MAX_WAITING:
            raise UnavailableError("overload", "samples are coming faster than they can be stored; slow down")
        self._waiting.append(request)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        self._unanswered += 1
        try:
            await request.done
            if isinstance(request.outcome, Exception):
                raise request.outcome
            assert request.outcome
            return request.outcome
        finally:
            self._unanswered -= 1
            request.outcome = None  # a traceback leads back here, a cycle that would hold on to the body

    async def _drain(self) -> None:
        while self._waiting:
            group = self._next_group()
            has_company = len(group) > 1 and not self._waiting
            await asyncio.get_running_loop().run_in_executor(self._thread, self._store, group)
            for request in group:
                if not request.done.cancelled():
                    request.done.set_result(None)
            if has_company:
                await asyncio.sleep(LINGER)

    def _next_group(self) -> list[_Request]:
        group = [self._waiting.popleft()]
        size = len(group[0].push.body)
        while self._waiting and len(group) < MAX_GROUP:
            if (size := size + len(self._waiting[0].push.body)) > MAX_GROUP_BYTES:
                break
            group.append(self._waiting.popleft())
        return group

    def _store(self, group: list[_Request]) -> None:
        alike: defaultdict[tuple[str, Reader, str], list[_Request]] = defaultdict(list)
        for request in group:
            alike[request.source, request.read, request.push.dialect].append(request)
        for requests in alike.values():
            self._store_alike(requests)

    def _store_alike(self, requests: list[_Request]) -> None:
        try:
            if parsed := self._parsed(requests):
                mapped = parsed.map()
                violations = self._destination.commit(mapped.batch) if len(mapped.batch) else []
                self._count_dropped(requests[0].source, mapped.dropped)
                for request in requests:
                    request.outcome = mapped, violations
            else:
                self._store_alike(requests[: len(requests) // 2])
                self._store_alike(requests[len(requests) // 2 :])
        except Exception as error:
            for request in requests:
                request.outcome = error

    def _parsed(self, requests: list[_Request]) -> Parsed | None:
        """None if one of several requests has a fault, so that the group is split and only that one fails."""
        read, pushes = requests[0].read, [request.push for request in requests]
        if len(pushes) == 1:
            return read(pushes)
        try:
            preview = (parsed := read(pushes)).preview()
        except Exception:  # it will be raised again for the one at fault
            return None
        return parsed if not preview.problems and self._destination.admits(preview.batch) else None


def _giving(parsed: Parsed) -> Reader:
    return lambda _: parsed


def _continued(before: Mapped, piece: Mapped) -> Mapped:
    """An answer needs only the first problems, and to know whether there were any samples."""
    batch = before.batch if len(before.batch) else piece.batch
    return Mapped(batch, before.dropped + piece.dropped, before.problems or piece.problems)
