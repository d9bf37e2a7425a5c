"""What a replay must know of a trace first: its metrics, its pools and the spacing of its readings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.telemetry.batch import Batch, name_codes
from loadsel.times import DAY, HOUR, MINUTE

SPARSE = 1.5  # steps between readings, from which too few forecasts can be checked to learn from
JITTER = 0.1  # the share by which readings may come later than a step that suits them
ROUND_STEPS = (*(n * MINUTE for n in (1, 2, 5, 10, 15, 20, 30)), *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)))


def spacings(trace: Batch, settings: Settings) -> dict[str, int]:
    """The median time between a server's readings of load, for each pool where some server has two."""
    loads = pa.array([pool.load for pool in settings.every_pool])
    rows = trace.select(["server", "time", "pool"]).filter(pc.is_in(trace["metric"], loads))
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
