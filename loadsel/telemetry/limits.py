"""Limits on live telemetry. Each is well above what a real fleet brings."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Mask
from loadsel.errors import LimitError, TooLargeError
from loadsel.telemetry.batch import FACTS, Batch, name_codes, trimmed
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.grid import SHALLOWEST
from loadsel.telemetry.planes import is_derived
from loadsel.telemetry.ring import CELL_BYTES
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, ZONE
from loadsel.times import MINUTE, format_duration

LARGEST_BODY = 64 << 20
MOST_CELLS = 1 << 24  # rows times columns, in one body
LONGEST_NAME = 256  # bytes
MOST_SERVERS, MOST_POOLS, MOST_METRICS, MOST_ZONES = 100_000, 5_000, 2_000, 200_000
CLOCK_SKEW = 10 * MINUTE

METRIC = "metric"
_RESERVED = (TIMESTAMP, SERVER, POOL, ZONE)  # a trace's own columns


class Breach(NamedTuple):
    reason: str
    message: str
    samples: Mask

    def error(self, refused: int, stored: int) -> LimitError:
        return LimitError(
            self.reason, f"{self.message} ({refused:,} samples refused, {stored:,} stored)", refused
        )


def check_body_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise TooLargeError(f"body: the limit is {LARGEST_BODY >> 20} MiB, unpacked; send it in parts")


def check_table_size(rows: int, columns: int) -> None:
    if columns > 2 * MOST_METRICS:  # text columns are not metrics
        raise LimitError("metrics", f"body: the rows have over {2 * MOST_METRICS:,} fields; send fewer")
    if rows * columns > MOST_CELLS:
        raise TooLargeError(f"body: the limit on rows times fields is {MOST_CELLS:,}; send it in parts")


def screened(batch: Batch, buffer: Buffer, now: int) -> tuple[Batch, list[Breach]]:
    """The samples within every limit, and the breaches by the rest. A sample is in one breach at most."""
    breaches, refused = [], np.zeros(batch.num_rows, bool)
    checks: list[Callable[[Batch, Buffer], Iterator[Breach]]] = [partial(_time_breaches, now=now)]
    if not _has_only_known_names(batch, buffer):
        batch, checks = trimmed(batch), [*checks, _name_breaches, _count_breaches]
    for check in checks:
        if found := list(check(batch, buffer)):
            rows = np.flatnonzero(~refused)
            for breach in found:
                samples = np.zeros_like(refused)
                samples[rows] = breach.samples
                breaches.append(breach._replace(samples=samples & ~refused))
                refused |= samples
            batch = trimmed(batch.filter(~refused[rows]))
    return batch, breaches


def _has_only_known_names(batch: Batch, buffer: Buffer) -> bool:
    """Those are within the limits already, but for the metrics that the buffer derives."""
    roster = buffer.roster
    known = {
        SERVER: roster.servers,
        POOL: roster.pools,
        ZONE: buffer.zones.known,
        METRIC: buffer.metrics.known,
    }
    names = {field: batch[field].dictionary.to_pylist() for field in known}
    is_known = all(all(map(known[field].__contains__, names[field])) for field in known)
    return is_known and not any(map(_is_reserved, names[METRIC]))


def _is_reserved(metric: str) -> bool:
    return is_derived(metric) or metric in _RESERVED


def _time_breaches(batch: Batch, buffer: Buffer, now: int) -> Iterator[Breach]:
    settings, times = buffer.settings, np.asarray(batch["time"])
    if (ahead := times > now + CLOCK_SKEW).any():
        problem = f"over {format_duration(CLOCK_SKEW)} in the future; check the sender's clock and unit"
        yield Breach("future", f"{TIMESTAMP}: {problem}", ahead)
    if (old := times <= now - buffer.grid.full_depth * settings.step).any():
        problem = (
            f"older than the {format_duration(settings.retention)} kept; raise --retention, or use replay"
        )
        yield Breach("too_old", f"{TIMESTAMP}: {problem}", old)


def _name_breaches(batch: Batch, buffer: Buffer) -> Iterator[Breach]:
    for field in (SERVER, METRIC, POOL, ZONE):
        names = batch[field].dictionary
        if len(names) and (long := np.asarray(pc.binary_length(names)) > LONGEST_NAME).any():
            problem = f"{names[long.argmax()].as_py()[:40]!r}... is over {LONGEST_NAME} bytes; shorten it"
            yield Breach("name_length", f"{field}: {problem}", _having(batch[field], long))
    names = batch[METRIC].dictionary.to_pylist()
    if (reserved := np.array([*map(_is_reserved, names)], bool)).any():
        problem = f"{names[reserved.argmax()][:40]!r} is a name that loadsel uses; rename it"
        yield Breach("reserved_name", f"{METRIC}: {problem}", _having(batch[METRIC], reserved))


def _count_breaches(batch: Batch, buffer: Buffer) -> Iterator[Breach]:
    """New names that would pass a limit are all refused, so that a flood leaves room for real ones.

    Load is taken from every known server whatever else happens.
    """
    roster, settings = buffer.roster, buffer.settings
    series = (settings.memory_mb << 20) // (CELL_BYTES * SHALLOWEST)
    needed = {*FACTS, *(name for pool in settings.every_pool for name in (pool.load, pool.queue) if name)}
    metrics = buffer.metrics.known.keys() | needed
    servers = len(roster.servers)
    affordable = min(MOST_SERVERS, series // len(metrics))
    if (new := _excess(batch[SERVER], roster.servers, affordable)) is not None:
        yield _too_many(SERVER, affordable, MOST_SERVERS, new)
    else:
        servers = max(servers, len(batch[SERVER].dictionary))
    limits: list[tuple[str, Collection[str], int, int]] = [
        (METRIC, metrics, min(MOST_METRICS, series // max(1, servers)), MOST_METRICS),
        (POOL, roster.pools, MOST_POOLS, MOST_POOLS),
        (ZONE, buffer.zones.known, MOST_ZONES, MOST_ZONES),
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


def _too_many(field: str, limit: int, fixed: int, samples: Mask) -> Breach:
    fix = "send fewer" if limit == fixed else "send fewer servers or metrics, or raise --memory-mb"
    return Breach(f"{field}s", f"{field}: the new ones would make over {limit:,} {field}s; {fix}", samples)


def _having(column: pa.DictionaryArray, names: Mask) -> Mask:
    return np.asarray(np.append(names, False)[name_codes(column)])
