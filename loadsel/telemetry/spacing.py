"""How far apart readings are, and the step that suits them."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.telemetry.batch import Batch, empty_batch, name_codes
from loadsel.times import DAY, HOUR, MINUTE, format_duration

SPARSE = 1.5  # steps between readings, from which too few forecasts can be checked to learn from
JITTER = 0.1  # the share by which readings may come later than a step that suits them
ROUND_STEPS = (*(n * MINUTE for n in (1, 2, 5, 10, 15, 20, 30)), *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)))


class StepCheck:
    """Logs a warning if the first readings to show a spacing are too far apart for the step."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first: Batch | None = empty_batch()  # the readings of load, until some server has two

    def observe(self, batch: Batch) -> None:
        if self._first is None:
            return
        self._first = pa.concat_batches([self._first, _loads(batch, self._settings)])
        if apart := spacings(self._first, self._settings):
            self._first = None
            for note in sparse_notes(apart, self._settings.step, 'step="{}"'):
                logging.getLogger("loadsel").warning("%s", note)


def sparse_notes(apart: dict[str, int], step: int, setting: str) -> list[str]:
    """Warnings for pools whose readings are too far apart. `setting` is a template for giving a step."""
    if not apart or apart[pool := max(apart, key=apart.__getitem__)] < SPARSE * step:
        return []
    better = setting.format(format_duration(step_for(apart[pool])))
    return [
        f"Readings in pool {pool!r} are {format_duration(apart[pool])} apart, but the step is "
        f'{format_duration(step)}, so its size may never leave "learning". '
        f"Give {better}, and horizons that are multiples of it."
    ]


def spacings(trace: Batch, settings: Settings) -> dict[str, int]:
    """The median time between a server's readings of load, for each pool where some server has two."""
    rows = _loads(trace, settings)
    servers, times = name_codes(rows["server"]), np.asarray(rows["time"])
    order = np.lexsort((times, servers))
    gaps = np.diff(times[order])
    follows = (np.diff(servers[order]) == 0) & (gaps > 0)
    gaps, pools = gaps[follows], name_codes(rows["pool"])[order[1:][follows]]
    codes, starts, counts = np.unique(np.sort(pools), return_index=True, return_counts=True)
    medians = gaps[np.lexsort((gaps, pools))[starts + (counts - 1) // 2]]
    names = [*rows["pool"].dictionary.to_pylist(), DEFAULT_POOL]  # the code of no pool is -1
    return {names[code]: int(median) for code, median in zip(codes, medians, strict=True)}


def step_for(spacing: int) -> int:
    return next((step for step in ROUND_STEPS if step * (1 + JITTER) >= spacing), DAY)


def _loads(trace: Batch, settings: Settings) -> Batch:
    return trace.filter(pc.is_in(trace["metric"], pa.array([pool.load for pool in settings.every_pool])))
