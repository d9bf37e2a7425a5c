"""What a replay must know of a trace first: its load, its pools, and the step that suits its readings."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import run_starts
from loadsel.errors import InputError
from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.telemetry.batch import CAPACITY, SCHEMA, STATE, Batch, as_names, name_codes, trimmed
from loadsel.telemetry.spacing import SPARSE, spacings, sparse_notes, step_for
from loadsel.times import format_duration
from loadsel.wording import listed, printable


def with_load_for(trace: Batch, settings: Settings) -> tuple[Settings, list[str]]:
    """The settings, with the trace's only metric as the load if none was named or found; and what to tell."""
    metrics, pools = set(trace["metric"].unique().to_pylist()), settings.every_pool
    if any(pool.load in metrics for pool in pools) or not metrics:
        return settings, []
    free = metrics - {CAPACITY, STATE} - {name for pool in pools for name in (pool.queue, *pool.limits)}
    if len(free) != 1 or "load" in settings.model_fields_set:
        found = printable(listed(sorted(metrics), 12))
        raise InputError(
            f"load: the trace has no readings of {settings.load!r}; it has {found}; pick one with --load"
        )
    [load] = free
    return settings.changed(load=load), [f"The load is {load!r}, as the trace has no other metric."]


def with_step_for(trace: Batch, settings: Settings) -> tuple[Settings, list[str]]:
    """The settings, with a longer step if none was given and the readings need one; and what to tell."""
    apart, notes = spacings(trace, settings), []
    closest = min(apart.values(), default=0)
    if "step" not in settings.model_fields_set and closest >= SPARSE * settings.step:
        step = format_duration(step_for(closest))
        with suppress(InputError):  # a given horizon, say, that does not fit such a step
            settings = settings.changed(step=step)
            notes.append(f"The step is {step}, to suit the readings. Give `loadsel run` the same --step.")
    return settings, notes + sparse_notes(apart, settings.step, "--step {}")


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
