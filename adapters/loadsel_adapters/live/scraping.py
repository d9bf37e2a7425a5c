"""Scrapes exporters, as Prometheus would."""

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import NamedTuple

import aiohttp
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel_adapters.live.discovery import TargetFiles
from loadsel_adapters.live.exposition import MALFORMED, parse_pages, series_of, types_in
from loadsel_adapters.live.fetching import SourceError, fetch
from loadsel_adapters.live.polling import Answer, Poller
from loadsel_adapters.live.settings import SourceSettings, Target, parse_target
from loadsel_adapters.mapping.mapper import MARKED, Mapped, Mapper, Mapping
from loadsel_adapters.mapping.series import Readings, Series

TIMEOUT = 10
_HEADERS = {
    "Accept": "text/plain;version=0.0.4,*/*;q=0.1",
    "X-Prometheus-Scrape-Timeout-Seconds": str(TIMEOUT),
}


class _Seen(NamedTuple):
    prefix: bytes  # tells this target's keys from others'
    keys: pa.Array  # on its last page


class Scraper(Poller[bytes]):
    def __init__(
        self,
        settings: SourceSettings,
        mapping: Mapping,
        session: aiohttp.ClientSession,
        clock: Callable[[], int],
    ) -> None:
        super().__init__(clock)
        self.mapper = Mapper(mapping, MARKED)
        self.files = TargetFiles(settings.file_sd)
        self._session, self._static = session, list(map(parse_target, settings.scrape))
        self._seen: dict[Target, _Seen] = {}
        self._numbers = count()

    def targets(self) -> list[Target]:
        targets = self._static + self.files.targets()
        self._seen = {target: self._seen[target] for target in targets if target in self._seen}
        return targets

    async def ask(self, target: Target) -> bytes:
        status, page = await fetch(self._session, "GET", target.url, TIMEOUT, headers=_HEADERS)
        if status != 200:
            raise SourceError(f"it answers with status {status}")
        if page[:200].lstrip().startswith(b"<"):
            raise SourceError("it answers with a web page, not metrics; check the path")
        return page

    def read(self, answers: list[Answer[bytes]], now: int) -> Mapped:
        lines = parse_pages([answer.content for answer in answers])
        bounds = np.searchsorted(lines.page, np.arange(len(answers) + 1))
        ended = [
            self._ended(answer.target, lines.key[first:end])
            for answer, first, end in zip(answers, bounds.tolist(), bounds[1:].tolist(), strict=False)
        ]
        page = np.append(lines.page, np.repeat(np.arange(len(answers)), np.fromiter(map(len, ended), int)))
        prefixes = pa.array([self._seen[answer.target].prefix for answer in answers], pa.binary())
        written = pa.concat_arrays([lines.key, *filter(len, ended)])
        keys = pc.binary_join_element_wise(prefixes.take(page), written, b" ")
        time = np.array([answer.time for answer in answers], np.int64)[page]
        np.copyto(time[: len(lines.time)], lines.time, where=lines.time != 0)
        value = np.append(lines.value, np.full(len(page) - len(lines.page), np.nan))

        @cache
        def context(at: int) -> tuple[dict[str, str], dict[str, str]]:
            return dict(answers[at].target.labels), types_in(answers[at].content)

        def describe(key: bytes, at: int) -> Series | str:
            return series_of(key.partition(b" ")[2], *context(int(page[at])))

        mapped = self.mapper.map(Readings(keys, describe, time, value), now)
        if len(lines.malformed):
            mapped.dropped[MALFORMED] += len(lines.malformed)
        return mapped

    def _ended(self, target: Target, keys: pa.Array) -> pa.Array:
        """The series that have left the target's page. They get a stale marker, and so leave their sums."""
        seen = self._seen.get(target) or _Seen(b"%d" % next(self._numbers), keys[:0])
        if target in self._seen and seen.keys.equals(keys):
            return keys[:0]
        self._seen[target] = _Seen(seen.prefix, pa.concat_arrays([keys]))  # a copy: a slice holds all pages
        return seen.keys.filter(pc.invert(pc.is_in(seen.keys, keys))) if len(seen.keys) else keys[:0]
