"""Warnings: how long until a server's metric reaches its limit, and which servers have lost their load."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.balance.plan import Breach
from loadsel.balance.pool_state import DRAINING, PoolState
from loadsel.forecast.stream import Forecast, Forecasts, by_slot
from loadsel.settings import PoolSettings, Settings
from loadsel.telemetry.batch import CAPACITY
from loadsel.telemetry.downsample import BUSIEST_ZONE
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import INVERSE, LOAD, QUEUE, inverse_of
from loadsel.times import MINUTE, SECOND

DROP_TO, DROP_CHANCE = 0.2, 5  # a share of the earlier load, and standard deviations of a head count
DROP_LASTS, MAX_DROP_STEPS = 30 * MINUTE, 30
# Warnings use a value this share of the way from the median to the upper bound. Beyond `SOON` the share
# falls, as a distant risk can wait for better evidence.
WARINESS, SOON = 0.75, 15 * MINUTE


class Limited(NamedTuple):
    matrix: str  # `CAPACITY` means demand, with each server's capacity as its limit
    limit: Floats  # NaN where there is none
    latest: Floats  # NaN where the reading is out of date
    forecast: Forecast


def matrix_of(settings: PoolSettings, metric: str) -> str:
    """The name under which the store keeps one of a pool's limited metrics."""
    if metric in settings.lower_limits:
        return inverse_of(metric)
    return {settings.queue: QUEUE, settings.load: LOAD}.get(metric, metric)


def metric_of(settings: PoolSettings, matrix: str) -> str:
    roles = {QUEUE: settings.queue or QUEUE, LOAD: settings.load, CAPACITY: settings.load}
    return roles.get(matrix, matrix.removeprefix(INVERSE))


def upper_limits(settings: PoolSettings) -> dict[str, float]:
    """The pool's limits by matrix. A lower limit becomes an upper one on the metric's inverse."""
    limits = settings.limits.items()
    return {matrix_of(settings, m): 1 / limit if m in settings.lower_limits else limit for m, limit in limits}


def limited_matrices(settings: Settings) -> list[str]:
    return sorted({matrix_of(pool, metric) for pool in settings.every_pool for metric in pool.limits})


def limited_metrics(history: History, pools: list[PoolState], forecasts: Forecasts) -> list[Limited]:
    """The limits of those pools that have servers of their own."""
    if not (pools := [pool for pool in pools if pool.has_servers]):
        return []
    latest, slots = history.latest, len(history.index)
    limits = {matrix: np.full(slots, np.nan) for matrix in (*forecasts.peaks, CAPACITY)}
    demand = np.full(slots, np.nan)
    for pool in pools:
        for matrix, limit in upper_limits(pool.settings).items():
            limits[matrix][pool.slots] = limit
        demand[pool.slots] = pool.heard_load
        if pool.settings.load not in pool.settings.limits:
            is_as_meant = pool.settings.packs & (pool.load <= pool.capacities)  # a packed pool fills servers
            limits[CAPACITY][pool.slots] = np.where(is_as_meant, np.nan, pool.capacities)
    limited = [
        Limited(CAPACITY, np.where(limits[CAPACITY] > 0, limits[CAPACITY], np.nan), demand, forecasts.servers)
    ]
    for matrix, forecast in forecasts.peaks.items():
        is_current = ~np.isnan(demand) & (
            latest.time[matrix] >= latest.time[LOAD] - 2 * history.settings.step
        )
        limited.append(
            Limited(matrix, limits[matrix], np.where(is_current, latest.value[matrix], np.nan), forecast)
        )
    return limited


def unreported_metrics(pool: PoolState, limited: list[Limited]) -> list[str]:
    """The metrics that have a limit but no current reading, though some servers report their load."""
    if not pool.has_servers or not pool.settings.limits or pool.reported is None:
        return []
    unseen = {metric.matrix for metric in limited if np.isnan(metric.latest[pool.slots]).all()}
    return [metric for metric in pool.settings.limits if matrix_of(pool.settings, metric) in unseen]


def time_to_breach(now: int, metric: Limited, warned: Ints) -> Floats:
    """By slot, the time until a line through the latest reading and the forecasts meets the limit, or NaN.

    For the slots already `warned`, the line follows the upper bound, so that a warning does not flicker.
    """
    forecast, limit = metric.forecast, metric.limit
    _, median, upper = by_slot(forecast, len(limit))
    wary = median + WARINESS * np.minimum(SOON / forecast.horizons, 1) * (upper - median)
    wary[warned] = upper[warned]
    path = np.column_stack([metric.latest, wary])
    times = np.concatenate([[0], np.maximum(forecast.origin + forecast.horizons - now, 0)])
    reached = path >= limit[:, None]
    within = np.where(reached[:, 0], 0, np.nan)
    rows = np.flatnonzero(reached.any(axis=1) & (metric.latest < limit))
    after = reached[rows].argmax(axis=1)
    low, high = path[rows, after - 1], path[rows, after]
    crossing = times[after - 1] + (limit[rows] - low) / (high - low) * (times[after] - times[after - 1])
    within[rows] = np.maximum(crossing, SECOND)  # 0 is kept for a breach that has begun
    return within


class BreachPredictor:
    """Remembers which servers have a warning, so that a warning does not flicker."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._warned: dict[str, Ints] = {}  # slots, by matrix

    def warnings(self, now: int, metrics: list[Limited]) -> dict[str, list[Breach]]:
        """By pool, soonest first."""
        history, index = self._history, self._history.index
        found, warned, self._warned = defaultdict(list), self._warned, {}
        for metric in metrics:
            within = time_to_breach(now, metric, warned.get(metric.matrix, np.empty(0, int)))
            self._warned[metric.matrix] = slots = np.flatnonzero(within >= 0)
            for slot, zone in zip(slots.tolist(), self._crowded_zones(slots), strict=True):
                settings = history.settings.pool(pool := index.names[index.pool_of[slot]])
                name = metric_of(settings, metric.matrix)
                limit = settings.limits.get(name) or float(metric.limit[slot])
                found[pool].append(Breach(index.names[slot], name, limit, int(within[slot]), zone))
        return {pool: sorted(breaches, key=lambda breach: breach.within) for pool, breaches in found.items()}

    def _crowded_zones(self, slots: Ints) -> list[str | None]:
        history, latest = self._history, self._history.latest
        is_current = latest.time[BUSIEST_ZONE][slots] >= latest.time[LOAD][slots] - history.settings.step
        zones = np.where(is_current, latest.busiest_zone[slots], -1).tolist()
        return [history.zones.names[zone] if zone >= 0 else None for zone in zones]


def dropped_servers(history: History, step: int, pools: list[PoolState]) -> dict[int, float]:
    """By slot, the load that each server had before a sudden fall from which it has not recovered."""
    if not (pools := [pool for pool in pools if not pool.settings.counts_sessions and len(pool.slots)]):
        return {}
    slots = np.concatenate([pool.slots for pool in pools])
    load = np.concatenate([np.where(pool.state == DRAINING, np.nan, pool.heard_load) for pool in pools])
    steps = step - np.arange(3 + min(DROP_LASTS // history.settings.step, MAX_DROP_STEPS), 0, -1)
    recent = np.column_stack([history.demand(slots[:, None], steps), load])
    # The step in between may be partly before the fall, and one high step may have been a blip.
    before, after = np.minimum(recent[:, :-3], recent[:, 1:-2]), np.maximum(recent[:, 3:], load[:, None])
    expected = np.repeat([pool.expected for pool in pools], [len(pool.slots) for pool in pools])
    before = np.where(expected[:, None] < DROP_TO * before, 0, before)  # its pool usually empties now
    fell = (after < DROP_TO * before) & (before - after > DROP_CHANCE * np.sqrt(before))
    levels = before.max(axis=1, where=fell, initial=0)
    return dict(zip(slots[levels > 0].tolist(), levels[levels > 0].tolist(), strict=True))
