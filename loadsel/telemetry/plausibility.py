"""Readings of load that cannot be true, such as a head count that wrapped below zero.

One of them would order servers by the million, and spoil forecasts for as long as it stayed in history.
"""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown, run_starts
from loadsel.settings import Settings
from loadsel.telemetry.batch import CAPACITY, GAUGE
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.planes import LOAD
from loadsel.telemetry.roster import NEVER, Roster
from loadsel.telemetry.samples import Samples
from loadsel.times import MINUTE

DOUBTED = "doubted_load"  # history keeps such a reading under this name, and nothing else uses it
LEAP = 20  # times the higher of what could be expected and what the pool has read before
# A sum or a queue can be of any size on the day of a launch, so as much as this could be expected of it.
MANY_SERVERS, MANY_PLAYERS = 5_000, 5_000_000
PATIENCE = 15 * MINUTE  # a server that insists for this long may be a sum after all


class Plausibility:
    def __init__(self, settings: Settings, roster: Roster, latest: Latest) -> None:
        self._settings, self._roster, self._latest = settings, roster, latest
        self._highest: Floats = np.empty((0, 2))  # believed, by pool: of one server's load, and of the rest

    def absurd(self, demand: Samples, is_queue: Mask) -> Mask:
        """Which of these readings of load and queue not to believe."""
        self._highest = grown(self._highest, len(self._roster), 0)
        pools, highest = self._roster.pool_of[demand.slot], self._highest.reshape(-1)
        kinds = 2 * pools + (is_queue | (demand.slot == pools))
        if (counters := demand.kind != GAUGE).any():  # only their rates are load
            demand = demand._replace(value=np.where(counters, 0, demand.value))
        if (absurd := demand.value > LEAP * highest[kinds]).any():
            leapt = np.flatnonzero(np.isin(kinds, kinds[absurd]))
            leapt = leapt[np.argsort(kinds[leapt], kind="stable")]
            for rows in np.split(leapt, run_starts(kinds[leapt]))[1:]:
                pool, is_sum = divmod(int(kinds[rows[0]]), 2)
                absurd[rows] = demand.value[rows] > self._most(pool, bool(is_sum), demand.rows(rows))
        np.maximum.at(highest, kinds, np.where(absurd, 0, demand.value))
        return np.asarray(absurd)

    def clear(self, slots: Ints) -> None:
        self._highest[slots[slots < len(self._highest)]] = 0

    def _most(self, pool: int, is_sum: bool, samples: Samples) -> float:
        """The highest of a pool's samples to believe."""
        settings = self._settings.pool(self._roster.names[pool])
        most_players = MANY_PLAYERS if settings.load == "players" else np.inf
        known = max(self._highest[pool, int(is_sum)], self._highest_now(LOAD, pool))
        known = known or min(float(np.median(samples.value)), most_players)
        if not (capacity := max(settings.capacity or 0, self._highest_now(CAPACITY, pool))):
            return _climbed(max(known, most_players), samples.value)
        most = _climbed(max(known, capacity), samples.value)
        if is_sum or settings.totals or self._insists(samples, samples.value > most):
            return _climbed(max(known, min(MANY_SERVERS * capacity, most_players)), samples.value)
        return most

    def _highest_now(self, metric: str, pool: int) -> float:
        values = self._latest.value[metric]
        return float(np.fmax.reduce(values[self._roster.pool_of[: len(values)] == pool], initial=0))

    def _insists(self, samples: Samples, doubted: Mask) -> bool:
        """Whether a server has long said nothing that could be believed."""
        first_seen = self._roster.first_seen
        believed = np.maximum(grown(self._latest.time[LOAD], len(first_seen), NEVER), first_seen)
        np.maximum.at(believed, samples.slot[~doubted], samples.time[~doubted])
        waited = (samples.time - believed[samples.slot])[doubted]
        return bool((waited >= max(PATIENCE, 3 * self._settings.step)).any())


def _climbed(start: float, values: Floats) -> float:
    """The highest value that can be reached from `start` by way of the others, with no leap."""
    rungs = np.append(start, np.sort(values[values > start]))
    return float(rungs[np.append(rungs[1:] > LEAP * rungs[:-1], True).argmax()])
