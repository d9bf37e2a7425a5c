"""Where one series goes. This runs once for a series, not for each sample."""

import fnmatch
import math
import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import CAPACITY
from loadsel_adapters.mapping.rules import MappingSettings, Rule
from loadsel_adapters.mapping.series import WHOLE, Series

SERVER_LABELS = (
    *("server", "server_name", "gameserver", "k8s.pod.name", "instance", "service.instance.id"),
    *("host", "host.name", "hostname", "service.name"),
)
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


class Role(IntEnum):
    SIGNAL = 0
    LOAD = 1
    PROXY = 2
    HOST = 3


class Route(NamedTuple):
    server: str
    metric: str
    pool: str | None
    zone: str | None
    host: str | None
    group: int  # series that share it are parts of one reading
    combine: Combine
    role: Role
    is_counter: bool
    part: float
    scale: float
    least: float


class Router:
    def __init__(self, settings: MappingSettings, keep_bookkeeping: bool = False) -> None:
        self._settings = settings
        self._named = {*settings.named_metrics(), CAPACITY, SLOTS}
        self._rules = [(_matcher([rule.match]), rule) for rule in settings.every_rule]
        self._is_bookkeeping = _matcher(() if keep_bookkeeping else _BOOKKEEPING)
        self._is_proxy = _matcher(settings.proxy)
        self._is_replica_label = lru_cache(4096)(_matcher(settings.replica_label))
        self._candidates = lru_cache(4096)(self._rules_for)
        self._server_labels = (*settings.server_label, *SERVER_LABELS)
        self._tracks_hosts = any(rule.host_wide for rule in settings.every_rule)

    def route(self, series: Series) -> Route | str:
        """The route, or the reason why the series is dropped."""
        labels = series.labels
        rule = self._rule(series)
        if isinstance(rule, str):
            return rule
        if not (server := self.server_of(labels, rule.server)):
            return NO_SERVER
        pool = self._pool_of(labels, rule)
        own = self._settings.pool(pool or DEFAULT_POOL)
        metric, is_counter, part = self._meaning(series, rule)
        if metric == SLOTS and own.capacity is None and own.load == "players":
            metric = CAPACITY
        role = Role.LOAD if metric == own.load else Role.HOST if rule.host_wide else Role.SIGNAL
        if self._fronts_others(server, pool, labels):
            if metric in (SLOTS, CAPACITY):
                return "a proxy has no capacity"
            metric, role = f"proxy_{metric}", Role.PROXY
        zone = (labels.get(rule.zone or self._settings.zone_label) or None) if role == Role.LOAD else None
        # Zones add up even when each has a process, and so an instance, of its own.
        source = [
            i for i in labels.items() if self._is_replica_label(i[0]) and not (zone and i[0] == "instance")
        ]
        combine = Combine[rule.combine.upper()] if math.isnan(part) else Combine.HISTOGRAM
        combine = Combine.MAX if "quantile" in labels else combine
        group = hash((server, metric, pool, combine, rule.name or series.name, *sorted(source)))
        host = _host_of(labels) if self._tracks_hosts else None
        least = -math.inf if rule.least is None else rule.least
        return Route(
            server, metric, pool, zone, host, group, combine, role, is_counter, part, rule.scale, least
        )

    def server_of(self, labels: dict[str, str], template: str | None = None) -> str | None:
        """The operator's own choice of label comes first, then a `server` label, then the rule's."""
        for label in (*self._settings.server_label, "server", template) if template else ():
            if name := _filled(label, labels):
                return name
        for label in self._server_labels:
            if name := _filled(label, labels):
                return name
        return None

    def _rules_for(self, name: str, alias: str) -> list[Rule]:
        return [rule for matches, rule in self._rules if matches(name) or (alias and matches(alias))]

    def _rule(self, series: Series) -> Rule | str:
        is_named = series.name in self._named or series.alias in self._named
        for rule in self._candidates(series.name, series.alias):
            if all(fnmatch.fnmatchcase(series.labels.get(k, ""), want) for k, want in rule.where.items()):
                return "a rule drops it" if rule.drop else rule
        if not is_named and self._settings.preset:
            return "no rule of the presets matches it"
        return "it is bookkeeping" if not is_named and self._is_bookkeeping(series.name) else _PLAIN

    def _meaning(self, series: Series, rule: Rule) -> tuple[str, bool, float]:
        """The metric's name, whether it counts up, and its part in a histogram."""
        for name in (series.alias, series.name):
            # The settings name it, so it keeps that name, and a suffix such as _total is no hint.
            if name in self._named and (name == series.alias or math.isnan(series.part)):
                return name, name in self._settings.counter or rule.kind == "counter", WHOLE
        if rule.kind:
            return rule.name or series.alias or series.name, rule.kind == "counter", WHOLE
        return rule.name or series.name, series.is_counter, series.part

    def _pool_of(self, labels: dict[str, str], rule: Rule) -> str | None:
        if self._settings.pool_by:
            parts = [labels.get(label, "") for label in self._settings.pool_by]
            return "/".join(parts) if all(parts) else None
        return labels.get("pool") or (_filled(rule.pool, labels) if rule.pool else None)

    def _fronts_others(self, server: str, pool: str | None, labels: dict[str, str]) -> bool:
        # A proxy's exporter may also report on the servers behind it, under their names and its own job.
        job = labels.get("job") if server == labels.get("instance") else None
        return any(map(self._is_proxy, filter(None, (server, pool, labels.get("role"), job))))


def _matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match


def _filled(template: str, labels: dict[str, str]) -> str | None:
    """A label's value, or a template with its labels filled in, if they are all there."""
    if "{" not in template:
        return labels.get(template) or None
    parts = re.split(r"\{(.*?)\}", template)
    parts[1::2] = [labels.get(label, "") for label in parts[1::2]]
    return "".join(parts) if all(parts[1::2]) else None


def _host_of(labels: dict[str, str]) -> str | None:
    return (
        labels.get("host")
        or labels.get("host.name")
        or re.sub(r":\d+$", "", labels.get("instance", ""))
        or None
    )
