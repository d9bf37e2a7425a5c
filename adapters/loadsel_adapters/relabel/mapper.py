"""Readings of labelled series, as a sample batch."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Array, Floats, Ints, Mask, run_starts
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import Batch, make_batch
from loadsel.telemetry.series_index import NONE
from loadsel.telemetry.validation import CLOCK_SKEW
from loadsel.times import MINUTE
from loadsel_adapters.relabel.catalog import RECENT, Catalog
from loadsel_adapters.relabel.combining import LOOKBACK_INTERVALS, Points, combined
from loadsel_adapters.relabel.empty_sums import empty_sums
from loadsel_adapters.relabel.identity import Claims
from loadsel_adapters.relabel.routing import LOAD, PROXY, Router
from loadsel_adapters.relabel.rules import MappingSettings
from loadsel_adapters.relabel.series import STALE_BITS, SUM, Readings


class Audience:
    """The pools and servers that lately reported load, and so receive the signals of proxies and hosts."""

    def __init__(self) -> None:
        self._pools: dict[str, int] = {}
        self._hosts: dict[str, dict[str, int]] = {}

    def hear(self, catalog: Catalog, rows: Ints, now: int) -> None:
        rows = rows[catalog["role"][rows] == LOAD]
        for pool in set(catalog["pool"][rows].tolist()):
            self._pools[DEFAULT_POOL if pool == NONE else catalog.names[pool]] = now
        for row in set(rows[catalog["host"][rows] != NONE].tolist()):
            host, server = (catalog.names[catalog[column][row]] for column in ("host", "server"))
            self._hosts.setdefault(host, {})[server] = now

    def expire(self, before: int) -> None:
        self._pools = _since(self._pools, before)
        self._hosts = {host: left for host, all_ in self._hosts.items() if (left := _since(all_, before))}

    def of(self, catalog: Catalog, row: int) -> list[tuple[int, int, int]]:
        """The codes of server, pool and zone under which to file a shared series."""
        server, pool, host = (int(catalog[column][row]) for column in ("server", "pool", "host"))
        if catalog["role"][row] == PROXY:
            has_own = pool != NONE and catalog.names[pool] in self._pools
            # As zones, several proxies are averaged and do not overwrite each other.
            return [(NONE, each, server) for each in ([pool] if has_own else map(catalog.code, self._pools))]
        guests = self._hosts.get(catalog.names[host], {}) if host != NONE else {}
        if not guests or catalog.names[server] in guests:
            return [(server, pool, NONE)]
        return [(catalog.code(guest), NONE, NONE) for guest in guests]


def _is_timely(time: Ints, now: int) -> Mask:
    return (time >= 0) & (time <= now + CLOCK_SKEW)


def _since(heard: dict[str, int], before: int) -> dict[str, int]:
    return {name: time for name, time in heard.items() if time >= before}


# A source's patience: how many intervals a series may be missing before it is taken to have ended.
COMPLETE = 0.0  # every series is there at every time
UNMARKED = LOOKBACK_INTERVALS  # a series ends without notice
MARKED = float(RECENT)  # a stale marker ends a series


class Mapped(NamedTuple):
    batch: Batch
    dropped: Counter[str]  # samples, by reason
    problems: Sequence[str] = ()  # what the sender should be told


class Mapping:
    """What the mappers of all sources share."""

    def __init__(self, settings: MappingSettings, keep_bookkeeping: bool = False) -> None:
        self.settings = settings
        self.router = Router(settings, keep_bookkeeping)
        self.audience = Audience()
        self.claims = Claims()
        self.lock = threading.Lock()


class Mapper:
    """Maps the readings of one source. Any thread may call it."""

    def __init__(self, mapping: Mapping, patience: float) -> None:
        self._mapping, self._patience = mapping, patience
        self.catalog = Catalog(mapping.router)
        self._dropped: Counter[str] = Counter()
        self._idle = max(15 * MINUTE, 3 * mapping.settings.step)
        self._swept = 0

    def map(self, readings: Readings, now: int) -> Mapped:
        with self._mapping.lock, np.errstate(all="ignore"):
            self._dropped = Counter()
            rows, time, value = self.catalog.identify(readings, now), readings.time, readings.value
            is_up = self.catalog["is_up"].take(rows)
            answers = np.flatnonzero(is_up & (value == 1)) if is_up.any() else rows[:0]
            targets, answered = rows[answers], time[answers]
            if (is_dropped := self.catalog["server"].take(rows) == NONE).any():
                self._count_dropped(rows[is_dropped & ~is_up])
                rows, time, value = rows[~is_dropped], time[~is_dropped], value[~is_dropped]
            self._name_servers(rows, time, value, now)
            self._mapping.audience.hear(self.catalog, rows, now)
            found = self._points(rows, time, value, now)
            if len(targets):
                sampled = (rows, time) if self._patience == COMPLETE else None
                found.append(empty := empty_sums(self.catalog, targets, answered, sampled))
                self.catalog["used"][empty.row] = now
                self._mapping.audience.hear(self.catalog, empty.row, now)
            batch = self._batch(
                Points(*map(np.concatenate, zip(*found, strict=True))) if found[1:] else found[0]
            )
            self._sweep(now)
            return Mapped(batch, self._dropped)

    def preview(self, readings: Readings, now: int) -> Mapped:
        """Each sample as it came, under its series' names. None is remembered, so `map` may follow."""
        with self._mapping.lock:
            catalog, self._dropped = self.catalog, Counter()
            rows = catalog.identify(readings, now)
            kept = catalog["server"].take(rows) != NONE
            self._count_dropped(rows[~kept])
            names = {
                column: catalog.decode(catalog[column][rows[kept]])
                for column in ("server", "metric", "pool", "zone")
            }
            return Mapped(
                make_batch(**names, time=readings.time[kept], value=readings.value[kept]), self._dropped
            )

    def forget(self, is_outdated: Callable[[str], bool]) -> None:
        with self._mapping.lock:
            self.catalog.forget(is_outdated)

    def _sweep(self, now: int) -> None:
        if abs(now - self._swept) >= MINUTE or self.catalog.is_overfull:
            self._swept = now
            self.catalog.expire(now - self._idle)
            self._mapping.audience.expire(now - self._idle)
            self._mapping.claims.expire(now - self._idle)

    def _name_servers(self, rows: Ints, time: Ints, value: Floats, now: int) -> None:
        """Give the series that claim an exclusive name the one that their process holds."""
        catalog, claims = self.catalog, self._mapping.claims
        if not len(at := np.flatnonzero(catalog["claim"].take(rows) != NONE)):
            return
        codes, claim = np.unique(catalog["claim"][rows[at]], return_inverse=True)
        names = [catalog.names[code] for code in codes.tolist()]
        is_load = (catalog["role"][rows[at]] == LOAD) & ~np.isnan(value[at]) & _is_timely(time[at], now)
        first, last = np.full(len(codes), np.iinfo(np.int64).max), np.full(len(codes), NONE)
        np.minimum.at(first, claim[is_load], time[at[is_load]])
        np.maximum.at(last, claim[is_load], time[at[is_load]])
        spans = zip(first.tolist(), last.tolist(), names, strict=True)
        claims.hear([span for span in spans if span[1] != NONE], now)
        servers = np.array([catalog.code(claims.server_of(name)) for name in names])
        if (catalog["server"][rows[at]] != servers[claim]).any():
            renamed = np.flatnonzero(np.isin(catalog["claim"], codes))
            catalog["server"][renamed] = servers[np.searchsorted(codes, catalog["claim"][renamed])]

    def _count_dropped(self, rows: Ints) -> None:
        for reason, count in zip(*np.unique_counts(self.catalog["metric"][rows]), strict=True):
            self._dropped[self.catalog.names[reason]] += int(count)

    def _points(self, rows: Ints, time: Ints, value: Floats, now: int) -> list[Points]:
        catalog = self.catalog
        # A sample with an impossible time goes on as it is, for the store's limits to refuse.
        is_timely = _is_timely(time, now)
        markers = np.flatnonzero((value.view(np.int64) == STALE_BITS) & is_timely)
        np.maximum.at(catalog["ended"], rows[markers], time[markers])
        least, part, scale = (catalog[column].take(rows) for column in ("least", "part", "scale"))
        # A histogram's `least` is for its mean.
        value = np.where(((value >= least) | ~np.isnan(part)) & np.isfinite(value), value, np.nan)
        value *= np.where(part > SUM, 1, scale)  # a count is not scaled
        is_gauge = ~catalog["is_counter"].take(rows) & np.isnan(part) & (catalog["zone"].take(rows) == NONE)
        is_plain = ~is_timely | (is_gauge & (catalog["members"].take(catalog["leader"].take(rows)) == 1))
        due, rest = np.flatnonzero(is_plain & ~np.isnan(value)), np.flatnonzero(~is_plain)
        own = rows.take(due)
        found = [Points(own, catalog["metric"].take(own), np.full(len(own), NONE), time[due], value[due])]
        found += combined(catalog, rows[rest], time[rest], value[rest], self._patience) if len(rest) else []
        catalog.remember(rows[is_timely], time[is_timely], value[is_timely])
        return found

    def _batch(self, points: Points) -> Batch:
        catalog = self.catalog
        places = [catalog["server"][points.row], catalog["pool"][points.row], points.zone]
        is_shared = catalog["role"][points.row] >= PROXY
        if is_shared.any():
            source, places = self._spread(points.row, is_shared, np.array(places))
            points = Points(*(column[source] for column in points))
        server, pool, zone = map(catalog.decode, places)
        metric = catalog.decode(points.metric)
        return make_batch(
            server=server, metric=metric, time=points.time, value=points.value, pool=pool, zone=zone
        )

    def _spread(self, rows: Ints, is_shared: Mask, places: Array) -> tuple[Ints, list[Ints]]:
        """Repeat each shared point for all who share it. Gives each copy's origin, server, pool and zone."""
        sources, spread = [np.flatnonzero(~is_shared)], [places[:, ~is_shared]]
        shared = np.flatnonzero(is_shared)
        shared = shared[np.argsort(rows[shared], kind="stable")]
        for points in np.split(shared, run_starts(rows[shared]))[1:]:
            audience = self._mapping.audience.of(self.catalog, rows[points[0]])
            if not audience:
                self._dropped["it is a proxy's, and no server has reported load yet"] += len(points)
            sources.append(np.tile(points, len(audience)))
            spread.append(np.repeat(np.array(audience, int).reshape(-1, 3).T, len(points), axis=1))
        return np.concatenate(sources), list(np.concatenate(spread, axis=1))
