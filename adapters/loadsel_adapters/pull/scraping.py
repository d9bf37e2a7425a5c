"""Scrapes exporters as Prometheus would, finding them in settings or in file_sd files."""

import glob
import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import aiohttp
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel_adapters.pull.exposition import MALFORMED, parse_pages, series_of, types_in
from loadsel_adapters.pull.polling import Answer, Poller, SourceError, fetch
from loadsel_adapters.pull.settings import SourceSettings, Target, checked_url, parse_target, target_at
from loadsel_adapters.relabel.identity import page_label
from loadsel_adapters.relabel.mapper import MARKED, Mapped, Mapper, Mapping
from loadsel_adapters.relabel.series import STALE, UP, Readings, Series

TIMEOUT = 10
_UP = pa.scalar(f"{UP}{{}}".encode())
_YAML_NULLS = ("", "~", "null", "Null", "NULL")
_HEADERS = {
    "Accept": "text/plain;version=0.0.4,*/*;q=0.1",
    "X-Prometheus-Scrape-Timeout-Seconds": str(TIMEOUT),
}

log = logging.getLogger("loadsel")


class _Seen(NamedTuple):
    prefix: bytes  # tells this target's keys from others'
    keys: pa.Array  # on its last page


class Scraper(Poller[bytes]):
    """Polls each target's page, and ends the series that have left it since the last."""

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
        targets = _told_apart(self._static + self.files.targets())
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
        each = np.arange(len(answers))
        page = np.concatenate([lines.page, np.repeat(each, np.fromiter(map(len, ended), int)), each])
        prefixes = pa.array([self._seen[answer.target].prefix for answer in answers], pa.binary())
        written = pa.concat_arrays([lines.key, *filter(len, ended), pa.repeat(_UP, len(answers))])
        keys = pc.binary_join_element_wise(prefixes.take(page), written, b" ")
        time = np.array([answer.time for answer in answers], np.int64)[page]
        np.copyto(time[: len(lines.time)], lines.time, where=lines.time != 0)
        value = np.concatenate([lines.value, np.full(sum(map(len, ended)), STALE), np.ones(len(answers))])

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


def _told_apart(targets: list[Target]) -> list[Target]:
    """Pages whose labels are all the same get one more, so that their loads are not added up."""
    alike = Counter(target.labels for target in set(targets))

    def with_page(target: Target) -> Target:
        url = urlsplit(target.url)
        return target._replace(labels=(*target.labels, *page_label(url.path, url.query).items()))

    return [with_page(target) if alike[target.labels] > 1 else target for target in targets]


class TargetFiles:
    """A file that cannot be read, as when it is half written, keeps the targets that it had."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._known: dict[str, tuple[bytes, list[Target]]] = {}
        self.problems: dict[str, str] = {}

    def targets(self) -> list[Target]:
        known, problems = {}, {}
        for pattern in self._patterns:
            paths = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
            if not paths:
                problems[pattern] = "no file matches this"
            for path in paths:
                known[path] = self._known.get(path, (b"", []))
                try:
                    if (content := Path(path).read_bytes()) != known[path][0]:
                        known[path] = content, _parse(content, path)
                except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
                    problems[path] = 'this cannot be read; give a list such as [{"targets": ["HOST:PORT"]}]'
        for path in problems.keys() - self.problems.keys():
            log.warning("file_sd: %s: %s", path, problems[path])
        self._known, self.problems = known, problems
        return [target for _, targets in known.values() for target in targets]


def _parse(content: bytes, path: str) -> list[Target]:
    targets = []
    for group in (json.loads(content) if path.lower().endswith(".json") else _yaml(content)) or []:
        if group.keys() - {"targets", "labels"} and "targets" not in group:
            raise ValueError("a misspelled key")
        labels = {
            str(label): str(value)
            for label, value in (group.get("labels") or {}).items()
            if value is not None
        }
        scheme, page = labels.get("__scheme__", "http"), labels.get("__metrics_path__", "/metrics")
        query = urlencode(
            {k.removeprefix("__param_"): v for k, v in labels.items() if k.startswith("__param_")}
        )
        public = {label: value for label, value in labels.items() if not label.startswith("__")}
        if isinstance(addresses := group.get("targets") or [], str):
            addresses = [addresses]
        targets += [
            target_at(checked_url(f"{scheme}://{at}{page}?{query}".rstrip("?")), public) for at in addresses
        ]
    return targets


def _yaml(content: bytes) -> Any:
    import yaml

    class Loader(yaml.BaseLoader):  # type: ignore[misc]
        """All but null is text, so that a pool named `no` or `007` stays so."""

        def construct_scalar(self, node: Any) -> Any:
            return None if not node.style and node.value in _YAML_NULLS else node.value

    try:
        return yaml.load(content, Loader)
    except yaml.YAMLError:
        raise ValueError("not YAML") from None
