"""Warnings: how long until a server's metric reaches its limit."""

from collections.abc import Iterator

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.balance.fleet import Pool
from loadsel.balance.plan import Breach
from loadsel.forecast.track import Forecast
from loadsel.settings import PoolSettings, Settings
from loadsel.telemetry.batch import CAPACITY
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LOAD, QUEUE
from loadsel.telemetry.zones import BUSIEST_ZONE

WARINESS = 0.25  # how far from the median towards the upper bound a forecast is read


def plane_of(settings: PoolSettings, metric: str) -> str:
    """The name under which the buffer keeps one of a pool's metrics."""
    return {settings.queue: QUEUE, settings.load: LOAD}.get(metric, metric)


def limited_planes(settings: Settings) -> list[str]:
    return sorted({plane_of(pool, metric) for pool in settings.every_pool for metric in pool.limits})


def limits_by_slot(buffer: Buffer) -> dict[str, Floats]:
    """Each limited plane's limit for each slot; NaN where its pool sets none."""
    roster = buffer.roster
    by_pool = {plane: np.full(len(roster), np.nan, np.float32) for plane in limited_planes(buffer.settings)}
    for name, slot in roster.pools.items():
        settings = buffer.settings.pool(name)
        for metric, limit in settings.limits.items():
            by_pool[plane_of(settings, metric)][slot] = limit
    return {plane: limits[roster.pool_of] for plane, limits in by_pool.items()}


def rows_of(forecast: Forecast, slots: Ints) -> tuple[Floats, Floats, Floats]:
    """The reading, median and wary forecast for each of the slots; NaN for one with no forecast."""
    if not len(forecast.slots):
        unknown = np.full((len(slots), len(forecast.horizons)), np.nan)
        return unknown[:, 0], unknown, unknown
    rows = np.minimum(np.searchsorted(forecast.slots, slots), len(forecast.slots) - 1)
    gap = np.where(forecast.slots[rows] == slots, 0, np.nan)
    median, upper = forecast.median[rows] + gap[:, None], forecast.upper[rows]
    return forecast.observed[rows] + gap, median, median + WARINESS * (upper - median)


def time_to_breach(now: int, latest: Floats, limit: Floats, forecast: Forecast, slots: Ints) -> Floats:
    """The time until a line through the latest reading and the forecasts meets the limit, or NaN."""
    _, _, wary = rows_of(forecast, slots)
    path = np.column_stack([latest, wary])
    times = np.concatenate([[0], np.maximum(forecast.origin + forecast.horizons - now, 0)])
    reached = (path >= limit[:, None]) & (limit > 0)[:, None]
    within = np.where(reached[:, 0], 0, np.nan)
    rows = np.flatnonzero(reached.any(axis=1) & ~reached[:, 0])
    after = reached[rows].argmax(axis=1)
    low, high = np.fmax(path[rows, after - 1], 0), path[rows, after]
    crossing = times[after - 1] + (limit[rows] - low) / (high - low) * (times[after] - times[after - 1])
    within[rows] = np.maximum(crossing, 1000)  # 0 is kept for a breach that has begun
    return within


def watched_limits(buffer: Buffer, pool: Pool) -> Iterator[tuple[str, str | None, Floats, Floats]]:
    """Each metric with a limit: its name, its plane (None for demand), the latest readings and the limits."""
    settings, latest = pool.settings, buffer.latest
    for metric, limit in settings.limits.items():
        plane = plane_of(settings, metric)
        is_current = (
            latest.time[plane][pool.slots] >= latest.time[LOAD][pool.slots] - 2 * buffer.settings.step
        )
        readings = np.where(is_current, latest.value[plane][pool.slots], np.nan)
        yield metric, plane, readings, np.full(len(readings), limit)
    if settings.load not in settings.limits:
        reported = latest.value[CAPACITY][pool.slots]
        yield settings.load, None, pool.load, np.where(reported >= 0, reported, settings.capacity or np.nan)


def find_breaches(
    now: int, buffer: Buffer, pool: Pool, demand: Forecast, peaks: dict[str, Forecast]
) -> list[Breach]:
    """The pool's warnings, soonest first."""
    breaches = []
    for metric, plane, readings, limit in watched_limits(buffer, pool):
        within = time_to_breach(now, readings, limit, peaks[plane] if plane else demand, pool.slots)
        rows = np.flatnonzero((within >= 0) & ~pool.silent)
        slots, latest = pool.slots[rows], buffer.latest
        has_zones = latest.time[BUSIEST_ZONE][slots] >= latest.time[LOAD][slots] - buffer.settings.step
        zones = np.where(has_zones, latest.busiest_zone[slots], -1)
        columns = (column.tolist() for column in (slots, limit[rows], within[rows].astype(int), zones))
        breaches += [
            Breach(
                buffer.roster.names[slot],
                metric,
                value,
                time,
                buffer.zones.names[zone] if zone >= 0 else None,
            )
            for slot, value, time, zone in zip(*columns, strict=True)
        ]
    return sorted(breaches, key=lambda breach: breach.within)
