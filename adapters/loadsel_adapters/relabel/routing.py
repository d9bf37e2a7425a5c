"""Where one series goes, worked out once and not for each sample; and which trace rows are proxies'."""

import math
import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import CAPACITY, FACTS, Batch, make_batch, name_codes
from loadsel_adapters.relabel.identity import PROCESS_LABELS, claim_of, filled, host_of, identify, reporter_of
from loadsel_adapters.relabel.rules import MappingSettings, Rule
from loadsel_adapters.relabel.series import ANSWERED, WHOLE, Series, family_of

SLOTS = "max_players"  # stands in for capacity where none is set
NO_SERVER = "no label names its server; set server_label"
_BOOKKEEPING = (
    *("up", "scrape_*", "go_*", "promhttp_*", "prometheus_*", "ALERTS*", "otel.sdk.*"),
    *("*_created", "*_info", "*_start_time_seconds", "*_timestamp_seconds"),
)
_PLAIN = Rule(match="*")


class Combine(IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2
    HISTOGRAM = 3


# Telegraf sends `cpu=cpu-total` beside the cores. It is the mean of their shares, and the sum of their times.
_OVER_CORES = {"cpu_usage_": Combine.MEAN, "cpu_time_": Combine.MAX, "docker_container_cpu_": Combine.MAX}

SIGNAL, LOAD, PROXY, HOST = range(4)  # the roles of a series; the last two are shared


class Treatment(NamedTuple):
    """What is done to a series' values."""

    combine: int
    is_counter: bool
    part: float
    scale: float
    least: float


class Route(NamedTuple):
    server: str
    metric: str
    pool: str | None
    zone: str | None
    host: str | None
    claim: str | None  # to the server's name, if that is exclusive
    group: int  # series that share it are parts of one reading
    role: int
    source: int | None  # of a part of a sum of demand
    treatment: Treatment


class _Meaning(NamedTuple):
    """What follows from a series' name, under one rule."""

    rule: Rule
    metric: str
    treatment: Treatment


class _Place(NamedTuple):
    """What follows from a series' labels."""

    server: str
    pool: str | None
    zone: str | None
    host: str | None
    claim: str | None
    load: str
    queue: str | None
    takes_slots: bool
    is_proxy: bool
    source: int  # series from different sources are replicas, and are never added
    zone_source: int


class Router:
    """Most series share their name with many others, and their labels too, so both halves are cached."""

    def __init__(self, settings: MappingSettings, keep_bookkeeping: bool = False) -> None:
        self._settings = settings
        self._named = {*settings.named_metrics(), CAPACITY, SLOTS}
        self._limited = settings.limited_metrics()
        self._kept = {*self._named, *self._limited, *map(family_of, self._limited)}
        self._rules = [(matcher([rule.match]), rule) for rule in settings.every_rule]
        self._is_bookkeeping = matcher(() if keep_bookkeeping else _BOOKKEEPING)
        self._is_proxy = proxy_matcher(settings)
        self._is_replica_label = matcher(settings.replica_label)
        self._process_labels = list(filter(self._is_replica_label, PROCESS_LABELS))
        self._tracks_hosts = any(rule.host_wide for rule in settings.every_rule)
        self._meanings = lru_cache(4096)(self._find_meanings)
        self._place = lru_cache(16_384)(self._find_place)

    def route(self, series: Series) -> Route | str:
        """The route, or the reason why the series is dropped."""
        name, labels, is_counter, alias, part, is_guess = series
        for meaning in self._meanings(name, is_counter, alias, part, is_guess):
            if isinstance(meaning, str):
                return meaning
            rule, metric, treatment = meaning
            if not rule.where or all(fnmatchcase(labels.get(k, ""), want) for k, want in rule.where.items()):
                break
        if rule.drop:
            return "a rule drops it"
        if not (place := self._place(rule.server, rule.exclusive, rule.pool, rule.zone, *labels.items())):
            return NO_SERVER
        if "quantile" in labels:
            treatment = treatment._replace(combine=Combine.MAX)
        elif labels.get("cpu", "").startswith("cpu") and "combine" not in rule.model_fields_set:
            ways = (way for prefix, way in _OVER_CORES.items() if name.startswith(prefix))
            treatment = treatment._replace(combine=next(ways, treatment.combine))
        if metric == SLOTS and place.takes_slots:
            metric = CAPACITY
        role, zone, source = HOST if rule.host_wide else SIGNAL, None, place.source
        if place.is_proxy:
            if metric in (SLOTS, CAPACITY):
                return "a proxy has no capacity"
            metric, role = f"proxy_{metric}", PROXY
        elif metric == place.load:
            role, zone, source = LOAD, place.zone, place.zone_source
        group = hash((source, metric, treatment.combine, rule.name or name))
        adds_up = treatment.combine == Combine.SUM and not treatment.is_counter
        summed = place.source if adds_up and metric in (place.load, place.queue) else None
        return Route(
            place.server, metric, place.pool, zone, place.host, place.claim, group, role, summed, treatment
        )

    def source_of(self, labels: dict[str, str]) -> int | None:
        """The source of the series that have only a target's own labels."""
        place = self._place(None, False, None, None, *labels.items())
        return place.source if place else None

    def is_demand(self, series: Series | str) -> bool:
        route = series if isinstance(series, str) else self.route(series)
        return isinstance(route, Route) and route.source is not None

    def counts_up(self, series: Series | str) -> bool:
        route = series if isinstance(series, str) else self.route(series)
        return isinstance(route, Route) and route.treatment.is_counter

    def server_of(self, labels: dict[str, str]) -> str | None:
        identity = identify(labels, self._settings.server_label, None)
        return identity.name if identity else None

    def _find_meanings(
        self, name: str, is_counter: bool, alias: str, part: float, is_guess: bool
    ) -> list[_Meaning | str]:
        """A meaning for each rule that matches the name, and then the one for a series that no rule fits."""
        if name == ANSWERED:
            return ["it is bookkeeping"]
        series = Series(name, {}, is_counter, alias, part, is_guess)
        rules = [rule for matches, rule in self._rules if matches(name) or (alias and matches(alias))]
        last: _Meaning | str = self._meaning(series, _PLAIN)
        if self._kept.isdisjoint((name, alias)):
            if self._settings.preset:
                last = "no rule of the presets matches it"
            elif self._is_bookkeeping(name):
                last = "it is bookkeeping"
        return [*(self._meaning(series, rule) for rule in rules), last]

    def _meaning(self, series: Series, rule: Rule) -> _Meaning:
        own_names = (series.alias, series.name) if math.isnan(series.part) else (series.alias,)
        metric, is_counter, part = rule.name or series.name, series.is_counter, series.part
        if named := next((name for name in own_names if name in self._named), None):
            # The settings name it, so it keeps that name, and a suffix such as _total is no hint.
            is_declared = rule.kind == "counter" if rule.kind else is_counter and not series.is_guess
            metric, is_counter, part = named, is_declared or named in self._settings.counter, WHOLE
        elif rule.kind:
            metric, is_counter, part = rule.name or series.alias or series.name, rule.kind == "counter", WHOLE
        elif not rule.name and series.alias in self._limited:
            metric, part = series.alias, WHOLE
        combine = Combine[rule.combine.upper()] if math.isnan(part) else Combine.HISTOGRAM
        least = -math.inf if rule.least is None else rule.least
        return _Meaning(rule, metric, Treatment(combine.value, is_counter, part, rule.scale, least))

    def _find_place(
        self,
        server_from: str | None,
        is_exclusive: bool,
        pool_from: str | None,
        zone_from: str | None,
        *pairs: tuple[str, str],
    ) -> _Place | None:
        labels = dict(pairs)
        if not (identity := identify(labels, self._settings.server_label, server_from, is_exclusive)):
            return None
        server = identity.name
        reporter = reporter_of(server, labels, self._process_labels) if identity.is_exclusive else ""
        pool = self._pool_of(labels, pool_from)
        own = self._settings.pool(pool or DEFAULT_POOL)
        zone = labels.get(zone_from or self._settings.zone_label) or None
        replica = sorted(pair for pair in pairs if self._is_replica_label(pair[0]))
        # Zones add up even when each has a process, and so an instance, of its own.
        zone_replica = (pair for pair in replica if not zone or "instance" not in pair[0])
        return _Place(
            server,
            pool,
            zone,
            host=host_of(labels) if self._tracks_hosts else None,
            claim=claim_of(server, reporter) if reporter else None,
            load=own.load,
            queue=own.queue,
            takes_slots=own.capacity is None and own.load == "players",
            is_proxy=self._fronts_others(server, pool, labels),
            source=hash((server, pool, reporter, *replica)),
            zone_source=hash((server, pool, reporter, *zone_replica)),
        )

    def _pool_of(self, labels: dict[str, str], template: str | None) -> str | None:
        if self._settings.pool_by:
            parts = [labels.get(label, "") for label in self._settings.pool_by]
            return "/".join(parts) if all(parts) else None
        return labels.get("pool") or (filled(template, labels) if template else None)

    def _fronts_others(self, server: str, pool: str | None, labels: dict[str, str]) -> bool:
        # A proxy's exporter may also report on the servers behind it, under their names and its own job.
        job = labels.get("job") if server == labels.get("instance") else None
        return any(map(self._is_proxy, filter(None, (server, pool, labels.get("role"), job))))


def matcher(patterns: Iterable[str], flags: int = 0) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)", flags).match


def proxy_matcher(settings: MappingSettings) -> Callable[[str], object]:
    return matcher(settings.proxy, re.IGNORECASE)


def with_proxies_as_signals(batch: Batch, settings: MappingSettings, pools: Iterable[str] = ()) -> Batch:
    """Rows name their servers outright, so only the operator's own patterns count, not the default ones.

    `pools` are those known to have servers, besides the batch's own.
    """
    if "proxy" not in settings.model_fields_set:
        return batch
    matches, is_proxy = proxy_matcher(settings), np.zeros(batch.num_rows, bool)
    for names in (batch["server"], batch["pool"]):
        is_proxy |= np.array([*map(bool, map(matches, names.dictionary.to_pylist())), False])[
            name_codes(names)
        ]
    if not is_proxy.any():
        return batch
    parts = [batch.filter(~is_proxy)]
    known = {*pools, *(pool or DEFAULT_POOL for pool in pc.unique(parts[0]["pool"]).to_pylist())}
    proxies = batch.filter(is_proxy & ~np.asarray(pc.is_in(batch["metric"], pa.array(FACTS))))
    own = proxies["pool"].cast(pa.string())
    fronts_all = pc.invert(pc.is_in(own, pa.array(sorted(known), pa.string())))
    for pool in sorted(known):
        rows = proxies.filter(pc.or_(fronts_all, pc.equal(own, pool).fill_null(False)))
        metric = pc.binary_join_element_wise("proxy", rows["metric"].cast(pa.string()), "_")
        time, value, kind = (np.asarray(rows[column]) for column in ("time", "value", "kind"))
        parts.append(
            make_batch(
                server=None, metric=metric, time=time, value=value, kind=kind, pool=pool, zone=rows["server"]
            )
        )
    return pa.concat_batches(parts)
