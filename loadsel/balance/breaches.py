"""Warnings: how long until a server's metric reaches its limit."""

from collections import defaultdict

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.balance.limits import Limited, metric_of
from loadsel.balance.outlook import by_slot
from loadsel.balance.plan import Breach
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LOAD
from loadsel.telemetry.zones import BUSIEST_ZONE
from loadsel.times import MINUTE, SECOND

# A forecast is read this far from its median towards its upper bound, and less far beyond `SOON`, as a
# distant risk can wait for better evidence.
WARINESS, SOON = 0.75, 15 * MINUTE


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


class Lookout:
    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._warned: dict[str, Ints] = {}  # slots, by plane

    def warnings(self, now: int, metrics: list[Limited]) -> dict[str, list[Breach]]:
        """By pool, soonest first."""
        buffer, roster = self._buffer, self._buffer.roster
        found, warned, self._warned = defaultdict(list), self._warned, {}
        for metric in metrics:
            within = time_to_breach(now, metric, warned.get(metric.plane, np.empty(0, int)))
            self._warned[metric.plane] = slots = np.flatnonzero(within >= 0)
            for slot, zone in zip(slots.tolist(), self._crowded_zones(slots), strict=True):
                pool = roster.names[roster.pool_of[slot]]
                name, limit = metric_of(buffer.settings.pool(pool), metric.plane), float(metric.limit[slot])
                found[pool].append(Breach(roster.names[slot], name, limit, int(within[slot]), zone))
        return {pool: sorted(breaches, key=lambda breach: breach.within) for pool, breaches in found.items()}

    def _crowded_zones(self, slots: Ints) -> list[str | None]:
        buffer, latest = self._buffer, self._buffer.latest
        is_current = latest.time[BUSIEST_ZONE][slots] >= latest.time[LOAD][slots] - buffer.settings.step
        zones = np.where(is_current, latest.busiest_zone[slots], -1).tolist()
        return [buffer.zones.names[zone] if zone >= 0 else None for zone in zones]
