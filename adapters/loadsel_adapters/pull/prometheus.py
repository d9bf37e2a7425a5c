"""History and new samples from a Prometheus, or anything else that has its range queries."""

import asyncio
import json
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import pyarrow as pa

from loadsel.arrays import run_starts
from loadsel.telemetry.batch import Batch
from loadsel.times import MINUTE, SECOND, step_of
from loadsel_adapters.pull.polling import SourceError, TooMuchError, fetch
from loadsel_adapters.pull.range_results import histories_in
from loadsel_adapters.pull.settings import PrometheusSettings, without_secrets
from loadsel_adapters.relabel.mapper import COMPLETE, Mapped, Mapper, Mapping
from loadsel_adapters.relabel.series import ANSWERED, History, Series, family_of, readings_of

MAX_POINTS = 10_000  # for one series; Prometheus allows 11,000, and a query of the present asks for extra
CHUNK_SAMPLES = 40_000  # parsed JSON takes some 200 bytes a sample, and the process keeps its peak
TIMEOUT = 120
_CLOCK_SLACK = 2 * SECOND
_PARTS = "(_sum|_count|_bucket)?"  # of a histogram or summary

log = logging.getLogger("loadsel")


class Prometheus:
    """Asks one server for the configured queries over a span of time, and maps what they give."""

    def __init__(
        self, settings: PrometheusSettings, mapping: Mapping, session: aiohttp.ClientSession
    ) -> None:
        self._settings, self._session, self._router = settings, session, mapping.router
        self._url = urlsplit(settings.prometheus or "")
        self._types: dict[str, str] | None = None
        self._warned = ""
        self._jobs: set[str] = set()  # those that have reported demand
        self.name = without_secrets(self._url.geturl())
        self.mapper = Mapper(mapping, COMPLETE)
        self.queries = [*settings.queries.items(), *(("", selector) for selector in selectors(settings))]

    @property
    def history_resolution(self) -> int:
        """A few points in each step, but no more than polling gives."""
        step = self._settings.step
        return next(step // points for points in (5, 4, 2, 1) if step // points >= self._settings.interval)

    async def history(self, since: int, until: int, now: int) -> AsyncIterator[tuple[Mapped, int]]:
        """The whole steps in (since, until], newest first, in chunks. Each comes with its start."""
        step, resolution = self._settings.step, self.history_resolution
        since, until = -(-since // step) * step, until // step * step
        longest = (MAX_POINTS - 1) * resolution // step
        steps, most = 2, longest
        while until > since:
            start = max(since, until - steps * step)
            try:
                mapped, samples = await self.between(start, until, resolution, now)
            except TooMuchError:
                if steps == 1:
                    raise
                steps = most = steps // 2
                continue
            yield mapped, start
            most = min(longest, most + most // 8 + 1)  # a refusal may have had a passing cause
            until, steps = start, max(1, min(most, 32 * steps, steps * CHUNK_SAMPLES // (samples + 1)))

    async def between(self, start: int, end: int, resolution: int, now: int) -> tuple[Mapped, int]:
        """The samples in (start, end], and how many were fetched. The one at `start` gives the first rate."""
        if self._types is None:
            self._types = await self._declared_types()
        # VictoriaMetrics repeats older values over the last 30 s, unless a query runs on into the future.
        last = now + 2 * resolution + _CLOCK_SLACK if 0 <= now - end < MINUTE else end
        span = {"start": start / 1000, "end": last / 1000, "step": f"{resolution}ms"}
        gauges, counters = list[History](), list[History]()
        for name, promql in self.queries:
            for series, time, value in await self._range(name, promql, span):
                kind = counters if self._router.counts_up(series) else gauges
                kind.append((series, time[time <= end], value[time <= end]))
        fetched = sum(len(time) for _, time, _ in gauges + counters)
        counters = await at_scrape_times(counters, lambda query: self._range("", query, span))
        gauges += await self._answers(gauges, span, end)
        mapped = await asyncio.to_thread(self.mapper.map, readings_of(gauges + counters), now)
        return mapped._replace(batch=_on_grid(mapped.batch, start, resolution)), fetched

    async def _answers(self, gauges: list[History], span: dict[str, Any], end: int) -> list[History]:
        """When the targets answered, which tells an empty sum from a missing one."""
        self._jobs |= _jobs_of([each for each in gauges if self._router.is_demand(each[0])])
        found = await self._range(ANSWERED, _up_of(self._jobs), span) if self._jobs else []
        return [(series, time[time <= end], value[time <= end]) for series, time, value in found]

    async def _range(self, name: str, promql: str, span: dict[str, Any]) -> list[History]:
        results = await self._call("query_range", {"query": promql} | span)
        return await asyncio.to_thread(_histories, results, name, self._types or {})

    async def _declared_types(self) -> dict[str, str]:
        await self._call("query_range", {"query": "1", "start": 0, "end": 0, "step": 1})  # is it up?
        try:
            return {name: kinds[0]["type"] for name, kinds in (await self._call("metadata")).items()}
        except (SourceError, AttributeError, LookupError, TypeError):
            return {}  # not every store keeps them

    async def _call(self, endpoint: str, form: dict[str, Any] | None = None) -> Any:
        url = self._url._replace(path=f"{self._url.path.rstrip('/')}/api/v1/{endpoint}").geturl()
        headers = {
            name: value.get_secret_value() for name, value in self._settings.prometheus_headers.items()
        }
        method = "POST" if form else "GET"
        status, body = await fetch(self._session, method, url, TIMEOUT, data=form, headers=headers)
        try:
            answer = await asyncio.to_thread(json.loads, body)
            if answer["status"] == "success":
                self._warn("; ".join(answer.get("warnings", ())))
                return answer["data"]
            problem = " ".join(answer["error"].split())
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            problem = f"status {status} and no Prometheus answer; check the URL and the credentials"
        raise (TooMuchError if status in (422, 503, 504) else SourceError)(f"{problem:.200}")

    def _warn(self, warning: str) -> None:
        if warning and warning != self._warned:
            log.warning("%s may have left samples out: %.200r", self.name, warning)
            self._warned = warning


def selectors(settings: PrometheusSettings) -> list[str]:
    """PromQL for the metrics that rules and settings name, and that have no query of their own."""
    wanted: dict[str, list[str]] = {"": sorted(map(_regex, settings.named_metrics() - set(settings.queries)))}
    provided = {*settings.queries, *(rule.name for rule in settings.every_rule)}
    for metric in sorted(settings.limited_metrics() - settings.named_metrics() - provided):
        if (family := family_of(metric)) == metric:
            wanted[""].append(_regex(metric))
        elif family not in provided:
            wanted[""] += [_regex(metric), _regex(family) + _PARTS]
    for rule in settings.every_rule:
        if not rule.drop and rule.name not in settings.queries:
            where = "".join(f",{label}=~{json.dumps(_regex(value))}" for label, value in rule.where.items())
            suffixes = "" if rule.kind else _PARTS
            wanted.setdefault(where, []).append(_regex(rule.match) + suffixes)
    return [f"{{__name__=~{json.dumps('|'.join(names))}{where}}}" for where, names in wanted.items() if names]


def _regex(pattern: str) -> str:
    """A shell pattern, in RE2's syntax."""
    special = {"*": ".*", "?": ".", "[!": "[^"}
    return re.sub(r"\[!|[*?.+(){}|^$\\]", lambda mark: special.get(mark[0], f"\\{mark[0]}"), pattern)


def _on_grid(batch: Batch, start: int, resolution: int) -> Batch:
    """Without the samples at `start`. A rate from before it stays, as a slow scrape is stored late."""
    batch = batch.filter(np.asarray(batch["time"]) != start)
    time = start + step_of(np.asarray(batch["time"]) - start, resolution) * resolution
    return batch.set_column(batch.schema.get_field_index("time"), batch.schema.field("time"), pa.array(time))


def _histories(data: Any, name: str, types: dict[str, str]) -> list[History]:
    results = data.get("result") if isinstance(data, dict) else None
    if not isinstance(results, list) or not all(isinstance(result, dict) for result in results):
        raise SourceError("its answer holds no series; check the URL")
    for result in results if name else ():
        result.get("metric", {}).pop("__name__", None)
    return histories_in(results, name, types)


Ask = Callable[[str], Awaitable[list[History]]]  # a range query, over the counters' span


async def at_scrape_times(counters: list[History], ask: Ask) -> list[History]:
    """Each sample once, at its own time. One `up` tells that for all of a target's series, if it has one."""
    placed = list[History]()
    for query_for, match in ((_targets_query, _by_target), (_samples_query, _by_labels)):
        if query := query_for(counters):
            clocks = await asyncio.to_thread(match, counters, await ask(query))
            pairs = list(zip(counters, clocks, strict=True))
            placed += await asyncio.to_thread(list, (_moved(own, clock) for own, clock in pairs if clock))
            counters = [own for own, clock in pairs if not clock]
    return placed + counters


def _targets_query(counters: list[History]) -> str:
    return f"timestamp({_up_of(jobs)})" if (jobs := _jobs_of(counters)) else ""


def _jobs_of(histories: list[History]) -> set[str]:
    return {job for series, _, _ in histories if (job := _labels(series).get("job"))}


def _up_of(jobs: set[str]) -> str:
    pattern = "|".join(
        re.sub(r"[^\w\s]", lambda mark: f"\\x{{{ord(mark[0]):x}}}", job) for job in sorted(jobs)
    )
    return f"up{{job=~{json.dumps(pattern, ensure_ascii=False)}}}"


def _samples_query(counters: list[History]) -> str:
    """One term for each name, since `timestamp` drops names and fails if that leaves two series alike."""
    names = {series.alias or series.name for series, _, _ in counters if isinstance(series, Series)}
    terms = (f"timestamp({{__name__={json.dumps(name, ensure_ascii=False)}}})" for name in sorted(names))
    return " or ".join(terms)


def _by_target(counters: list[History], targets: list[History]) -> list[History | None]:
    by_instance: dict[str | None, list[History]] = {}
    for target in targets:
        by_instance.setdefault(_labels(target[0]).get("instance"), []).append(target)

    def target_of(labels: dict[str, str]) -> History | None:
        near = by_instance.get(labels.get("instance"), ())
        return next((target for target in near if _labels(target[0]).items() <= labels.items()), None)

    return [target_of(_labels(series)) for series, _, _ in counters]


def _by_labels(counters: list[History], clocks: list[History]) -> list[History | None]:
    def key(history: History) -> frozenset[tuple[str, str]]:
        return frozenset(pair for pair in _labels(history[0]).items() if pair[0] != "le")

    known = {key(clock): clock for clock in clocks}
    return [known.get(key(counter)) for counter in counters]


def _moved(counter: History, clock: History) -> History:
    (series, time, value), (_, grid, scraped) = counter, clock
    _, ours, theirs = np.intersect1d(time, grid, assume_unique=True, return_indices=True)
    time = time.copy()
    time[ours] = np.round(scraped[theirs] * SECOND)
    firsts = run_starts(time)
    return series, time[firsts], value[firsts]


def _labels(series: Series | str) -> dict[str, str]:
    return series.labels if isinstance(series, Series) else {}
