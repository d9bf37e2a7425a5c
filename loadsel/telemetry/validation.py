"""Limits on live telemetry. Each is well above what a real fleet brings."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints, Mask
from loadsel.errors import InputError, LimitError, TooLargeError
from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.telemetry.batch import FACTS, Batch, name_codes, trimmed
from loadsel.telemetry.metric_names import is_derived
from loadsel.telemetry.ring_buffer import CELL_BYTES, MIN_DEPTH
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, ZONE
from loadsel.telemetry.store import TelemetryStore
from loadsel.times import MINUTE, format_duration
from loadsel.wording import listed

MAX_BODY = 64 << 20
MAX_CELLS = 1 << 24  # rows times columns, in one body
MAX_NAME_BYTES = 256
MAX_SERVERS, MAX_POOLS, MAX_METRICS, MAX_ZONES = 100_000, 5_000, 2_000, 200_000
CLOCK_SKEW = 10 * MINUTE
_SILENT_STEPS, _SILENT_TIME = 4, 20 * MINUTE  # after the shorter of these, a server may lose its place

METRIC = "metric"
_RESERVED = (TIMESTAMP, SERVER, POOL, ZONE)  # a trace's own columns


class Violation(NamedTuple):
    reason: str
    message: str
    samples: int


_Found = tuple[str, str, Mask]  # a reason, a message, and the samples past the limit


def limit_error(violations: list[Violation], stored: int) -> LimitError:
    (reason, message, _), refused = violations[0], sum(each.samples for each in violations)
    return LimitError(reason, f"{message} ({refused:,} samples refused, {stored:,} stored)", refused)


def check_metrics(metrics: Collection[str], settings: Settings, with_limits: bool = True) -> None:
    """A whole trace must have the metrics that the settings name."""
    found = ", ".join(sorted(metrics)[:12]) or "no readings at all"
    if not any(pool.load in metrics for pool in settings.every_pool):
        raise InputError(f"load: the trace has no readings of {settings.load!r}; it has {found}")
    for metric in {m for pool in settings.every_pool for m in pool.limits if with_limits} - set(metrics):
        raise InputError(f"limit: the trace has no readings of {metric!r}; it has {found}")


def check_pools(trace: Batch, settings: Settings) -> None:
    """A whole trace must have the pools that the settings name."""
    for fault in pool_faults([pool or DEFAULT_POOL for pool in trace["pool"].unique().to_pylist()], settings):
        raise InputError(fault)


def pool_faults(pools: Collection[str], settings: Settings) -> list[str]:
    """Messages about settings that match no pool, given that these are all the pools."""
    faults, found = [], listed(sorted(pools))
    if settings.pool_by and set(pools) == {DEFAULT_POOL}:
        labels = " and ".join(map(repr, settings.pool_by))
        faults.append(f"pool_by: no series has {labels}; name a label that they have")
    for pool in sorted({event.pool for event in settings.events if event.pool} - {*pools, *settings.pools}):
        faults.append(f"events: there is no pool {pool!r}; give one of {found}, or add it to pools")
    return faults


def check_body_size(size: int) -> None:
    if size > MAX_BODY:
        raise TooLargeError(f"body: the limit is {MAX_BODY >> 20} MiB, unpacked; send it in parts")


def check_table_size(rows: int, columns: int) -> None:
    if columns > 2 * MAX_METRICS:  # text columns are not metrics
        raise LimitError("metrics", f"body: the rows have over {2 * MAX_METRICS:,} fields; send fewer")
    if rows * columns > MAX_CELLS:
        raise TooLargeError(f"body: the limit on rows times fields is {MAX_CELLS:,}; send it in parts")


def validate(batch: Batch, store: TelemetryStore, now: int) -> tuple[Batch, list[Violation]]:
    """The samples within every limit, and the violations by the rest. Each sample counts in one at most."""
    violations = []
    checks: list[Callable[[Batch, TelemetryStore], Iterator[_Found]]] = [partial(_time_violations, now=now)]
    if not _has_only_known_names(batch, store):
        batch, checks = trimmed(batch), [*checks, _name_violations, _count_violations]
    for check in checks:
        refused = np.zeros(batch.num_rows, bool)
        for reason, message, samples in check(batch, store):
            violations.append(Violation(reason, message, int(np.count_nonzero(samples & ~refused))))
            refused |= samples
        batch = trimmed(batch.filter(~refused)) if refused.any() else batch
    return batch, [violation for violation in violations if violation.samples]


def displaced(batch: Batch, store: TelemetryStore, now: int) -> Ints:
    """The slots of the silent servers that must go, if the batch's new ones would not fit beside them."""
    index, names, nobody = store.index, batch[SERVER].dictionary, np.empty(0, np.int64)
    roomy = _most_servers(store, _known_metrics(store))
    if len(index.servers) + len(names) <= roomy:
        return nobody
    new = sum(name not in index.servers for name in names.to_pylist())
    if not new or len(index.servers) + new <= roomy:
        return nobody
    slots = np.flatnonzero(index.is_server)
    patience = np.full(len(slots), min(_SILENT_STEPS * store.settings.step, _SILENT_TIME))
    # A long-lived server may well return, so signals are evicted before it is.
    if len(slots) + new <= _most_servers(store, _needed_metrics(store)):
        patience = np.maximum(patience, index.last_seen[slots] - index.first_seen[slots])
    slots = slots[now - index.last_seen[slots] > patience]
    for samples in store.open_samples.parts if len(slots) else ():
        slots = slots[~np.isin(slots, samples.slot, kind="table")]
    return slots


def has_room_for_metrics(batch: Batch, store: TelemetryStore) -> bool:
    return (
        _excess(batch[METRIC], _known_metrics(store), _most_metrics(store, len(store.index.servers))) is None
    )


def _needed_metrics(store: TelemetryStore) -> set[str]:
    named = (name for pool in store.settings.every_pool for name in (pool.load, pool.queue) if name)
    return {*FACTS, *store.watched, *named}


def _known_metrics(store: TelemetryStore) -> set[str]:
    return store.metrics.codes.keys() - store.matrices.shed | _needed_metrics(store)


def _most_series(store: TelemetryStore) -> int:
    return (store.settings.memory_mb << 20) // (CELL_BYTES * MIN_DEPTH)


def _most_servers(store: TelemetryStore, metrics: Collection[str]) -> int:
    return min(MAX_SERVERS, _most_series(store) // len(metrics))


def _most_metrics(store: TelemetryStore, servers: int) -> int:
    return min(MAX_METRICS, _most_series(store) // max(1, servers))


def _has_only_known_names(batch: Batch, store: TelemetryStore) -> bool:
    """Known names have passed the limits already, except those of the metrics that the store derives."""
    index = store.index
    known = {SERVER: index.servers, POOL: index.pools, ZONE: store.zones.codes, METRIC: store.metrics.codes}
    names = {field: batch[field].dictionary.to_pylist() for field in known}
    is_known = all(all(map(known[field].__contains__, names[field])) for field in known)
    return (
        is_known
        and store.matrices.shed.isdisjoint(names[METRIC])
        and not any(map(_is_reserved, names[METRIC]))
    )


def _is_reserved(metric: str) -> bool:
    return is_derived(metric) or metric in _RESERVED


def _time_violations(batch: Batch, store: TelemetryStore, now: int) -> Iterator[_Found]:
    settings, times = store.settings, np.asarray(batch["time"])
    if (ahead := times > now + CLOCK_SKEW).any():
        problem = f"over {format_duration(CLOCK_SKEW)} in the future; check the sender's clock and unit"
        yield "future", f"{TIMESTAMP}: {problem}", ahead
    if (old := times <= now - store.matrices.full_depth * settings.step).any():
        problem = (
            f"older than the {format_duration(settings.retention)} kept; raise --retention, or use replay"
        )
        yield "too_old", f"{TIMESTAMP}: {problem}", old


def _name_violations(batch: Batch, store: TelemetryStore) -> Iterator[_Found]:
    for field in (SERVER, METRIC, POOL, ZONE):
        names = batch[field].dictionary
        if len(names) and (long := np.asarray(pc.binary_length(names)) > MAX_NAME_BYTES).any():
            problem = f"{names[long.argmax()].as_py()[:40]!r}... is over {MAX_NAME_BYTES} bytes; shorten it"
            yield "name_length", f"{field}: {problem}", _having(batch[field], long)
    names = batch[METRIC].dictionary.to_pylist()
    if (reserved := np.array([*map(_is_reserved, names)], bool)).any():
        problem = f"{names[reserved.argmax()][:40]!r} is a name that loadsel uses; rename it"
        yield "reserved_name", f"{METRIC}: {problem}", _having(batch[METRIC], reserved)


def _count_violations(batch: Batch, store: TelemetryStore) -> Iterator[_Found]:
    """New names that would pass a limit are all refused, so that a flood leaves room for real ones.

    Signals never keep a server out: the rarest leave memory to make room for it.
    """
    index, metrics = store.index, _known_metrics(store)
    servers, affordable = len(index.servers), _most_servers(store, _needed_metrics(store))
    if (new := _excess(batch[SERVER], index.servers, affordable)) is not None:
        yield _too_many(SERVER, affordable, MAX_SERVERS, new)
    else:
        servers = max(servers, len(batch[SERVER].dictionary))
    limits: list[tuple[str, Collection[str], int, int]] = [
        (METRIC, metrics, _most_metrics(store, servers), MAX_METRICS),
        (POOL, index.pools, MAX_POOLS, MAX_POOLS),
        (ZONE, store.zones.codes, MAX_ZONES, MAX_ZONES),
    ]
    for field, known, limit, fixed in limits:
        if (new := _excess(batch[field], known, limit)) is not None:
            yield _too_many(field, limit, fixed, new)


def _excess(column: pa.DictionaryArray, known: Collection[str], limit: int) -> Mask | None:
    """The samples with new names, if those would bring the names to more than `limit`."""
    if len(known) + len(column.dictionary) <= limit:
        return None
    is_new = np.array([name not in known for name in column.dictionary.to_pylist()], bool)
    return _having(column, is_new) if is_new.any() and len(known) + is_new.sum() > limit else None


def _too_many(field: str, limit: int, fixed: int, samples: Mask) -> _Found:
    fix = "send fewer" if limit == fixed else "send fewer, or raise --memory-mb"
    return (f"{field}s", f"{field}: the new ones would make over {limit:,} {field}s; {fix}", samples)


def _having(column: pa.DictionaryArray, names: Mask) -> Mask:
    return np.asarray(np.append(names, False)[name_codes(column)])
