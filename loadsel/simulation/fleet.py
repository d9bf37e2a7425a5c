"""Simulated players decide to play, open the launcher, queue, gather at bosses and leave."""

import numpy as np
import pyarrow as pa

from loadsel.arrays import Array, Floats, Ints, Mask
from loadsel.telemetry.rows import UTC_TIME
from loadsel.times import DAY, HOUR, MINUTE

# The share of the evening peak that opens the launcher in each local hour.
WORKDAY = [38, 24, 14, 9, 7, 7, 10, 15, 19, 22, 25, 28, 34, 36, 38, 45, 56, 70, 86, 98, 100, 92, 76, 55]
WEEKEND = [56, 40, 26, 16, 10, 8, 9, 14, 26, 42, 56, 66, 72, 78, 84, 88, 90, 92, 98, 106, 110, 104, 90, 72]
_WEEK = np.array(WORKDAY * 5 + WEEKEND * 2) / 100
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday

MOOD_MEMORY, MOOD_SPREAD = 8 * HOUR, 0.1
RAID_EVERY, RAID_FADES = 18 * HOUR, 15 * MINUTE

REGIONS = {"eu": HOUR, "us": -5 * HOUR, "asia": 8 * HOUR}  # and their offsets from UTC
ZONES = ("capital", "forest", "coast", "mines", "lair")
ROAMING = np.array([0.32, 0.24, 0.2, 0.19, 0.05])  # where players go, by zone
HUNTING = np.array([0.12, 0.08, 0.06, 0.06, 0.68])  # and where they go while the boss is up

LAUNCHER, PATIENCE, TRAVEL = 8 * MINUTE, 15 * MINUTE, 8 * MINUTE  # mean times
BOSS_EVERY, BOSS_LASTS = 3 * HOUR, 30 * MINUTE
RESTART_AT, DOWNTIME, CRASH_EVERY = 5 * HOUR, 8 * MINUTE, 20 * DAY


class Interest:
    """Each server's pull on players, as a multiple of its usual evening peak."""

    def __init__(self, region: Ints, utc_offsets: Ints, random: np.random.Generator) -> None:
        self._region, self._utc_offsets, self._random = region, utc_offsets, random
        self._mood = np.zeros(len(utc_offsets))  # news and weather, shared by a region
        self._raid = np.zeros(len(region))  # a streamer's audience, heading for one server

    def advance(self, now: int, duration: int) -> Floats:
        kept = np.exp(-duration / MOOD_MEMORY)
        self._mood = kept * self._mood + self._random.normal(
            0, MOOD_SPREAD * np.sqrt(1 - kept**2), self._mood.shape
        )
        raided = self._random.random(len(self._raid)) < duration / RAID_EVERY
        self._raid = self._raid * np.exp(-duration / RAID_FADES) + raided * self._random.exponential(
            1.5, len(raided)
        )
        hour_of_week = (now + self._utc_offsets + _EPOCH_WEEKDAY * DAY) / HOUR
        habit = np.interp(hour_of_week, np.arange(len(_WEEK)), _WEEK, period=len(_WEEK))
        return np.asarray((habit * np.exp(self._mood))[self._region] * (1 + self._raid))


class SimulatedFleet:
    """Servers in three regional pools. The same arguments and calls always give the same rows.

    Of its signals, `in_launcher` leads load; `memory_mb` and `saves` lag it; `tick_ms` and `cpu`
    follow crowding; `fan_rpm` and `disk_free_gb` mean nothing.
    """

    def __init__(
        self, start: int, servers: int = 18, capacity: int = 500, session: int = 90 * MINUTE, seed: int = 0
    ) -> None:
        self.now, self.capacity, self._session = start, capacity, session
        self._random = np.random.default_rng(seed)
        region = np.arange(servers) % len(REGIONS)
        self.pools = [list(REGIONS)[index] for index in region]
        self.names = [f"{pool}-{index // len(REGIONS) + 1}" for index, pool in enumerate(self.pools)]
        offsets = np.array(list(REGIONS.values()))
        self._utc_offset, self._interest = offsets[region], Interest(region, offsets, self._random)
        self._peak_logins = capacity / session * self._random.lognormal(-0.4, 0.3, servers)
        self._boss_offset = self._random.integers(BOSS_EVERY // HOUR, size=servers) * HOUR

        # Two stages in a row make a wait, or a session, rarely very short.
        self._launching = np.zeros((2, servers), np.int64)
        self._playing = np.zeros((2, servers), np.int64)
        self._queue = np.zeros(servers, np.int64)
        self._spread = np.tile(ROAMING, (servers, 1))
        self._down_until = np.full(servers, start)
        self._memory, self._saves = np.zeros((2, servers))

    def run(self, until: int, every: int, by_zone: bool = False) -> pa.Table:
        """Advance to `until`, with a row from each live server at each interval.

        `by_zone` adds rows with the head count of each zone.
        """
        reports = []
        while self.now + every <= until:
            self._advance(every)
            reports.append(self._report())
        if not reports:
            return pa.table({})
        columns = {name: np.concatenate([report[name] for report in reports]) for name in reports[0]}
        server, heads = columns.pop("server"), columns.pop("heads")
        labels = {
            "timestamp": pa.array(columns.pop("timestamp"), UTC_TIME),
            "server": pa.array(self.names).take(server),
            "pool": pa.array(self.pools).take(server),
        }
        tables = [pa.table(labels | columns)]
        if by_zone:
            for zone, players in zip(ZONES, heads.T, strict=True):
                tables.append(pa.table(labels | {"zone": pa.repeat(zone, len(players)), "players": players}))
        return pa.concat_tables(tables, promote_options="default")

    def _advance(self, duration: int) -> None:
        self.now += duration
        local = self.now + self._utc_offset
        restarting = (local - RESTART_AT) % DAY < duration
        self._take_down(restarting | (self._random.random(len(local)) < duration / CRASH_EVERY))

        leaving = self._pass_through(self._playing, self._session, duration)
        self._queue += self._pass_through(self._launching, LAUNCHER, duration)
        logins = self._peak_logins * self._interest.advance(self.now, duration) * duration
        self._launching[0] += self._random.poisson(logins)
        admitted = self._admitted()
        self._playing[0] += admitted
        self._queue -= admitted + self._random.binomial(self._queue - admitted, _chance(duration, PATIENCE))

        boss_is_up = (local + self._boss_offset) % BOSS_EVERY < BOSS_LASTS
        self._spread += _chance(duration, TRAVEL) * (
            np.where(boss_is_up[:, None], HUNTING, ROAMING) - self._spread
        )
        self._memory += _chance(duration, 40 * MINUTE) * (self._playing.sum(axis=0) - self._memory)
        self._saves = leaving * MINUTE / duration

    def _is_up(self) -> Mask:
        return np.asarray(self._down_until <= self.now)

    def _admitted(self) -> Ints:
        """How many of each server's queue get in."""
        return np.asarray(
            np.minimum(self._queue, (self.capacity - self._playing.sum(axis=0)) * self._is_up())
        )

    def _take_down(self, servers: Mask) -> None:
        """Most of those thrown out go back to the launcher and try again."""
        self._launching[0, servers] += self._random.binomial(self._playing[:, servers].sum(axis=0), 0.7)
        self._playing[:, servers], self._memory[servers] = 0, 0
        self._down_until[servers] = self.now + DOWNTIME

    def _pass_through(self, stages: Ints, mean: int, duration: int) -> Ints:
        """Move people on by one stage, in place, and count those who finish."""
        moving = self._random.binomial(stages, min(1, 2 * duration / mean))
        stages -= moving
        stages[1] += moving[0]
        return np.asarray(moving[1])

    def _report(self) -> dict[str, Array]:
        live = np.flatnonzero(self._is_up())
        players = self._playing.sum(axis=0)[live]
        heads = self._random.multinomial(players, self._spread[live])
        # Every player is told of every neighbour, so the work grows with the square of a crowd.
        tick = 6 + 14 * players / self.capacity + 110 * ((heads / self.capacity) ** 2).sum(axis=1)

        def noisy(values: Floats | float, spread: float) -> Floats:
            return np.round(values * self._random.lognormal(0, spread, len(live)), 2)

        return {
            "timestamp": np.full(len(live), self.now),
            "server": live,
            "heads": heads,
            "capacity": np.full(len(live), self.capacity),
            "players": players,
            "queue": self._queue[live],
            "in_launcher": self._launching.sum(axis=0)[live],
            "tick_ms": noisy(tick, 0.05),
            "cpu": np.minimum(noisy(1.4 * tick, 0.08), 100),
            "memory_mb": noisy(900 + 6 * self._memory[live], 0.01),
            "saves": self._saves[live],
            "fan_rpm": noisy(3000, 0.1),
            "disk_free_gb": noisy(400, 0.002),
        }


def _chance(duration: int, mean: int) -> float:
    """The chance that something with this mean wait happens within `duration`."""
    return float(-np.expm1(-duration / mean))
