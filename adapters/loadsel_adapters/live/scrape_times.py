"""When the counters in a range query were really read.

A range query repeats each sample on its grid until the next scrape. Rates taken on that grid would be
zero between scrapes and a spike after each, so counters go back to the times of their samples.
"""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable

import numpy as np

from loadsel.arrays import run_starts
from loadsel.times import SECOND
from loadsel_adapters.mapping.series import History, Series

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
    jobs = {job for series, _, _ in counters if (job := _labels(series).get("job"))}
    pattern = "|".join(
        re.sub(r"[^\w\s]", lambda mark: f"\\x{{{ord(mark[0]):x}}}", job) for job in sorted(jobs)
    )
    return f"timestamp(up{{job=~{json.dumps(pattern, ensure_ascii=False)}}})" if jobs else ""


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
