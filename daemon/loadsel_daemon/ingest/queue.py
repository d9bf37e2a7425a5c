"""The one way into the advisor: read in order of arrival, within limits, and on disk before the answer.

Reading, checking and syncing cost a millisecond or two however little there is, and every server may send
its own request. So small ones that wait together are stored as one, and in halves if any is at fault.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from loadsel.errors import LimitError
from loadsel.telemetry.batch import Batch, empty_batch
from loadsel.telemetry.validation import limit_error, violation_in
from loadsel_adapters.push import Push
from loadsel_adapters.relabel.mapper import Mapped
from loadsel_daemon.errors import UnavailableError
from loadsel_daemon.ingest.pieces import CUTTERS, PIECE

MAX_WAITING = 20_000  # requests
MAX_GROUP, MAX_GROUP_BYTES = 256, 1 << 17  # so that the first is not kept waiting while many more are read
LINGER = 0.02  # seconds between groups, while several senders are at work

Reader = Callable[[list[Push]], Mapped]  # pushes must mean the same together as apart, or else be refused
# Stores the samples within limits, and gives the error about the rest. If `whole`, it stores all or none.
Commit = Callable[[Batch, bool], LimitError | None]


class Receipt(NamedTuple):
    mapped: Mapped
    refusal: LimitError | None  # about the samples past a limit; the others were stored


@dataclass
class _Request:
    source: str
    read: Reader
    push: Push
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)
    outcome: Receipt | Exception | None = None


class IngestQueue:
    """Holds the requests that wait. Each gets the answer that it would have had alone."""

    def __init__(self, commit: Commit, count_dropped: Callable[[str, Counter[str]], None]) -> None:
        self._commit, self._count_dropped = commit, count_dropped
        self._waiting: deque[_Request] = deque()
        self._unanswered = 0
        self._thread = ThreadPoolExecutor(1, "ingest")
        self._draining: asyncio.Task[None] | None = None

    async def put(self, source: str, read: Reader, push: Push) -> Receipt:
        """Returns once the samples are durable. If it raises, none were stored but for earlier pieces."""
        if len(push.body) <= PIECE or source not in CUTTERS:
            return await self._put_whole(source, read, push)
        whole, violations, stored = Mapped(empty_batch(), Counter()), [], 0
        for piece in CUTTERS[source](push.body):
            mapped, refusal = await self._put_whole(source, read, replace(push, body=piece))
            whole = (whole if len(whole.batch) else mapped)._replace(  # one piece's samples stand for all
                dropped=whole.dropped + mapped.dropped, problems=whole.problems or mapped.problems
            )
            stored += len(mapped.batch) - (refusal.refused if refusal else 0)
            violations += [violation_in(refusal)] if refusal else []
        return Receipt(whole, limit_error(violations, stored) if violations else None)

    async def _put_whole(self, source: str, read: Reader, push: Push) -> Receipt:
        if self._unanswered > MAX_WAITING:
            raise UnavailableError("overload", "samples are coming faster than they can be stored; slow down")
        self._waiting.append(request := _Request(source, read, push))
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
        try:
            if self._store_together(group):
                return
        except Exception as error:
            if len(group) == 1 or isinstance(error, UnavailableError):
                for request in group:
                    request.outcome = error
                return
        self._store(group[: len(group) // 2])
        self._store(group[len(group) // 2 :])

    def _store_together(self, group: list[_Request]) -> bool:
        """False, with nothing stored, if one of several has a fault that only it should hear of."""
        alike: defaultdict[tuple[Reader, str], list[_Request]] = defaultdict(list)
        for request in group:
            alike[request.read, request.push.dialect].append(request)
        parts = [read([request.push for request in requests]) for (read, _), requests in alike.items()]
        is_shared = len(group) > 1
        if is_shared and any(mapped.problems for mapped in parts):
            return False
        batch = pa.concat_batches([mapped.batch for mapped in parts]) if parts[1:] else parts[0].batch
        if (refusal := self._commit(batch, is_shared) if len(batch) else None) and is_shared:
            return False
        for mapped, requests in zip(parts, alike.values(), strict=True):
            self._count_dropped(requests[0].source, mapped.dropped)
            for request in requests:
                request.outcome = Receipt(mapped, refusal)
        return True
