"""What a replay must know of a trace first: its pools, and the step that suits its readings."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import run_starts
from loadsel.errors import InputError
from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.telemetry.batch import SCHEMA, Batch, as_names, name_codes, trimmed
from loadsel.times import DAY, HOUR, MINUTE, format_duration

SPARSE = 1.5  # steps between readings, from which too few forecasts can be checked to learn from
JITTER = 0.1  # the share by which readings may come later than a step that suits them
ROUND_STEPS = (*(n * MINUTE for n in (1, 2, 5, 10, 15, 20, 30)), *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)))


def with_step_for(trace: Batch, settings: Settings) -> tuple[Settings, list[str]]:
    """The settings, with a longer step if none was given and the readings need one; and what to tell."""
    apart, notes = spacings(trace, settings), []
    closest = min(apart.values(), default=0)
    if "step" not in settings.model_fields_set and closest >= SPARSE * settings.step:
        step = format_duration(step_for(closest))
        with suppress(InputError):  # a given horizon, say, that does not fit such a step
            settings = settings.changed(step=step)
            notes.append(f"The step is {step}, to suit the readings. Give `loadsel run` the same --step.")
    if apart and apart[pool := max(apart, key=apart.__getitem__)] >= SPARSE * settings.step:
        notes.append(
            f"Readings in pool {pool!r} are {format_duration(apart[pool])} apart, but the step is "
            f'{format_duration(settings.step)}, so its size may never leave "learning". '
            f"Give --step {format_duration(step_for(apart[pool]))}, and horizons that are multiples of it."
        )
    return settings, notes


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


def pool_traces(trace: Batch, settings: Settings) -> Iterator[tuple[str, Batch]]:
    """The samples of each pool that has readings of its load, by name."""
    pools = _pool_of_each(trace)
    trace = trace.set_column(SCHEMA.get_field_index("pool"), SCHEMA.field("pool"), pools)
    for name in sorted(pools.unique().to_pylist()):
        own = trace.filter(name_codes(pools) == pc.index(pools.dictionary, name).as_py())
        if settings.pool(name).load in own["metric"].unique().to_pylist():
            yield name, trimmed(own)


def _pool_of_each(trace: Batch) -> pa.DictionaryArray:
    """As for the engine, a sample that names no pool is in its server's last, or else the default."""
    pools = trace["pool"]
    if not pools.null_count:
        return pools
    servers, codes = name_codes(trace["server"]), name_codes(pools)
    order = np.lexsort((codes < 0, np.asarray(trace["time"]), servers))
    settles = (codes[order] >= 0) | (servers[order] < 0)
    settles[run_starts(servers[order])] = True
    source = np.empty_like(order)
    source[order] = order[np.maximum.accumulate(np.where(settles, np.arange(len(order)), 0))]
    return as_names(pools.take(source).cast(pa.string()).fill_null(DEFAULT_POOL), len(order))
