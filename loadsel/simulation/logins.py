"""When simulated players decide to play."""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.times import DAY, HOUR, MINUTE

# The share of the evening peak that opens the launcher in each local hour.
WORKDAY = [38, 24, 14, 9, 7, 7, 10, 15, 19, 22, 25, 28, 34, 36, 38, 45, 56, 70, 86, 98, 100, 92, 76, 55]
WEEKEND = [56, 40, 26, 16, 10, 8, 9, 14, 26, 42, 56, 66, 72, 78, 84, 88, 90, 92, 98, 106, 110, 104, 90, 72]
_WEEK = np.array(WORKDAY * 5 + WEEKEND * 2) / 100
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday

MOOD_MEMORY, MOOD_SPREAD = 8 * HOUR, 0.1
RAID_EVERY, RAID_FADES = 18 * HOUR, 15 * MINUTE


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
