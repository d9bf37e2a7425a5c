"""Each metric that has a limit, across the whole fleet. Arrays are by slot."""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats
from loadsel.balance.fleet import Pool
from loadsel.balance.outlook import Outlook
from loadsel.forecast.track import Forecast
from loadsel.settings import PoolSettings, Settings
from loadsel.telemetry.batch import CAPACITY
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LOAD, QUEUE


class Limited(NamedTuple):
    plane: str  # `CAPACITY` stands for demand, held against each server's capacity
    limit: Floats  # NaN where there is none
    latest: Floats  # NaN where the reading is out of date
    forecast: Forecast


def plane_of(settings: PoolSettings, metric: str) -> str:
    """The name under which the buffer keeps one of a pool's metrics."""
    return {settings.queue: QUEUE, settings.load: LOAD}.get(metric, metric)


def metric_of(settings: PoolSettings, plane: str) -> str:
    return {QUEUE: settings.queue or QUEUE, LOAD: settings.load, CAPACITY: settings.load}.get(plane, plane)


def limited_planes(settings: Settings) -> list[str]:
    return sorted({plane_of(pool, metric) for pool in settings.every_pool for metric in pool.limits})


def limited_metrics(buffer: Buffer, pools: list[Pool], outlook: Outlook) -> list[Limited]:
    """The limits of those pools that have servers of their own."""
    if not (pools := [pool for pool in pools if pool.has_servers]):
        return []
    latest, slots = buffer.latest, len(buffer.roster)
    limits = {plane: np.full(slots, np.nan) for plane in (*outlook.peaks, CAPACITY)}
    demand = np.full(slots, np.nan)
    for pool in pools:
        for metric, limit in pool.settings.limits.items():
            limits[plane_of(pool.settings, metric)][pool.slots] = limit
        demand[pool.slots] = np.where(pool.silent, np.nan, pool.load)
        if pool.settings.load not in pool.settings.limits:
            limits[CAPACITY][pool.slots] = pool.capacities
    limited = [
        Limited(CAPACITY, np.where(limits[CAPACITY] > 0, limits[CAPACITY], np.nan), demand, outlook.servers)
    ]
    for plane, forecast in outlook.peaks.items():
        is_current = ~np.isnan(demand) & (latest.time[plane] >= latest.time[LOAD] - 2 * buffer.settings.step)
        limited.append(
            Limited(plane, limits[plane], np.where(is_current, latest.value[plane], np.nan), forecast)
        )
    return limited
