"""When the counters in a range query were really read.

A range query repeats each sample on its grid until the next scrape. Rates taken on that grid would be
zero between scrapes and a spike after each, so counters go back to the times of their target's `up`.
"""

import json
import re

import numpy as np

from loadsel.arrays import Floats, Ints, run_starts
from loadsel.times import SECOND
from loadsel_adapters.mapping.series import History, Series


def scrape_times_query(counters: list[History]) -> str | None:
    """PromQL for the time of each target's last scrape, in these counters' jobs."""
    jobs = {job for series, _, _ in counters if (job := _labels(series).get("job"))}
    pattern = "|".join(
        re.sub(r"[^\w\s]", lambda mark: f"\\x{{{ord(mark[0]):x}}}", job) for job in sorted(jobs)
    )
    return f"timestamp(up{{job=~{json.dumps(pattern, ensure_ascii=False)}}})" if jobs else None


def at_scrape_times(counters: list[History], targets: list[History]) -> list[History]:
    """Each scrape once, at its own time. A series of no known target stays on the grid."""
    by_instance: dict[str | None, list[History]] = {}
    for history in targets:
        by_instance.setdefault(_labels(history[0]).get("instance"), []).append(history)
    found = []
    for series, time, value in counters:
        labels = _labels(series)
        for target, grid, scraped in by_instance.get(labels.get("instance"), ()):
            if _labels(target).items() <= labels.items():
                time, value = _moved(time, value, grid, scraped)
                break
        found.append((series, time, value))
    return found


def _moved(time: Ints, value: Floats, grid: Ints, scraped: Floats) -> tuple[Ints, Floats]:
    _, ours, theirs = np.intersect1d(time, grid, assume_unique=True, return_indices=True)
    time = time.copy()
    time[ours] = np.round(scraped[theirs] * SECOND)
    firsts = run_starts(time)
    return time[firsts], value[firsts]


def _labels(series: Series | str) -> dict[str, str]:
    return series.labels if isinstance(series, Series) else {}
