"""Readings that cannot be true, such as a head count that wrapped below zero.

One of them would order servers by the million, and spoil forecasts for as long as it stayed in history.
"""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, grown, run_ends, run_starts
from loadsel.settings import PoolSettings, Settings
from loadsel.telemetry.batch import CAPACITY, GAUGE
from loadsel.telemetry.latest import Latest
from loadsel.telemetry.open_samples import Samples
from loadsel.telemetry.series_index import SeriesIndex
from loadsel.times import MINUTE

LEAP = 20  # times the higher of what could be expected and the pool's record
# A total or a queue can be huge on the day of a launch, so this much is plausible whatever its history.
MANY_SERVERS, MANY_PLAYERS = 5_000, 5_000_000  # the second serves where no capacity is known
PATIENCE = 15 * MINUTE  # a series that is rejected for this long may really be a total over many servers
WILD_CAPACITY = 100  # times the pool's median
_UNHEARD = -1


class OutlierFilter:
    """Holds each pool's highest accepted reading, against which new ones are judged."""

    def __init__(self, settings: Settings, index: SeriesIndex, latest: Latest) -> None:
        self._settings, self._index, self._latest = settings, index, latest
        self.records: Floats = np.empty((0, 2))  # the highest accepted, by pool: of one server, and of a sum
        self._rejected_since: dict[int, int] = {}  # by slot, for as long as all its readings are rejected

    def outliers(self, demand: Samples, is_queue: Mask) -> Mask:
        """Which of these readings of load and queue are outliers."""
        self.records = grown(self.records, len(self._index), _UNHEARD)
        pools, records = self._index.pool_of[demand.slot], self.records.reshape(-1)
        kinds = 2 * pools + (is_queue | (demand.slot == pools))
        if (counters := demand.kind != GAUGE).any():  # only their rates are load
            demand = demand._replace(value=np.where(counters, 0, demand.value))
        is_wrapped = _is_wrapped(demand.value)
        demand = demand._replace(value=np.where(is_wrapped, 0, demand.value))
        outliers = demand.value > LEAP * records[kinds]
        if outliers.any() or self._rejected_since:
            suspect = outliers | np.isin(demand.slot, [*self._rejected_since])
            rows = np.flatnonzero(np.isin(kinds, kinds[suspect]))
            rows = rows[np.argsort(kinds[rows], kind="stable")]
            for own in np.split(rows, run_starts(kinds[rows]))[1:]:
                outliers[own] = self._outliers_of(*divmod(int(kinds[own[0]]), 2), demand.rows(own))
        outliers |= is_wrapped
        np.maximum.at(records, kinds, np.where(outliers, _UNHEARD, demand.value))
        return np.asarray(outliers)

    def clear(self, slots: Ints) -> None:
        self.records[slots[slots < len(self.records)]] = _UNHEARD
        for slot in self._rejected_since.keys() & set(slots.tolist()):
            del self._rejected_since[slot]

    def _outliers_of(self, pool: int, is_sum: int, samples: Samples) -> Mask:
        settings = self._settings.pool(self._index.names[pool])
        capacity = self._capacity(pool, settings)
        of_a_sum = MANY_SERVERS * capacity or MANY_PLAYERS
        if (record := self.records[pool, is_sum]) == _UNHEARD:  # a new pool has only these readings to go by
            record = min(np.median(samples.value), of_a_sum if capacity else np.inf)
        if not capacity or not (is_sum or settings.totals):
            rejected = _out_of_reach(samples.value, max(record, capacity or of_a_sum))
            if not self._persists(samples, rejected):
                return rejected
        return _out_of_reach(samples.value, max(record, of_a_sum) if capacity else np.inf)

    def _capacity(self, pool: int, settings: PoolSettings) -> float:
        """The largest of the pool's servers', or 0."""
        reported, setting = self._latest.value[CAPACITY], settings.capacity or 0
        own = reported[self._index.pool_of[: len(reported)] == pool]
        largest = max([setting, *self._settings.capacities.values()])
        return float(plausible_capacities(own, setting).max(initial=largest))

    def _persists(self, samples: Samples, rejected: Mask) -> bool:
        """Whether all of some server's readings have been rejected for a long time."""
        order = np.lexsort((samples.time, samples.slot))
        slot, time, rejected = samples.slot[order], samples.time[order], rejected[order]
        starts = run_starts(slot, rejected)
        runs = np.column_stack(
            [slot[starts], rejected[starts], time[starts], time[run_ends(starts, len(time))]]
        )
        longest = 0
        for own, is_rejected, first, last in runs.tolist():
            since = min(first, self._rejected_since.pop(own, first))
            if is_rejected:
                self._rejected_since[own], longest = since, max(longest, last - since)
        return longest >= max(PATIENCE, 3 * self._settings.step)


def plausible_capacities(reported: Floats, setting: float) -> Floats:
    """What a pool's servers report, else the setting. An absurd one is ignored, or it would seat everyone."""
    capacities = np.where(reported >= 0, reported, setting)
    if len(known := capacities[capacities > 0]) and known.max() > WILD_CAPACITY * known.min():
        capacities[capacities > WILD_CAPACITY * np.quantile(known, 0.5, method="lower")] = setting
    return capacities


def _is_wrapped(values: Floats) -> Mask:
    """Whether each is what a 32-bit count becomes just below zero."""
    return np.asarray((values == np.floor(values)) & (values < 2**32) & (values >= 2**32 - 1000))


def _out_of_reach(values: Floats, start: float) -> Mask:
    """Going up from `start` through the sorted values, those beyond the first jump of over `LEAP` times."""
    rungs = np.append(start, np.sort(values[values > start]))
    return np.asarray(values > rungs[np.append(rungs[1:] > LEAP * rungs[:-1], True).argmax()])
