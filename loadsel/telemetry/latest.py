"""The newest reading of the few metrics that plans act on."""

import numpy as np

from loadsel.arrays import Floats, Ints, State, grown, run_ends, run_starts
from loadsel.telemetry.downsample import BUSIEST_ZONE, CROWDING, counters_to_rates, merge_zones
from loadsel.telemetry.metric_names import LOAD
from loadsel.telemetry.open_samples import NO_ZONE, Samples
from loadsel.telemetry.series_index import NEVER, SymbolTable
from loadsel.times import MINUTE

STEADY_WITHIN = 2 * MINUTE
INTERVAL_KEPT = 0.8  # the usual interval decays by this factor at each delivery, but rises at once


class Latest:
    """Samples wait until `advance` reaches their time, so a replay may add them ahead of its clock.

    It also learns how each sender delivers: how late its samples come, and how long it may be between them.
    """

    def __init__(self, watched: list[str], metrics: SymbolTable) -> None:
        self._metrics = metrics
        self._codes = {name: metrics.code(name) for name in [*watched, BUSIEST_ZONE]}
        self.time: dict[str, Ints] = {name: np.empty(0, np.int64) for name in self._codes}
        self.value: dict[str, Floats] = {name: np.empty(0) for name in self._codes}
        self.interval: Floats = np.empty(0)  # how long its load usually goes unreported; NaN until two came
        self.delay: Ints = np.empty(0, np.int64)  # from a sample's time to its arrival, once that is steady
        self._last_delay: Ints = np.empty(0, np.int64)
        self._advanced = NEVER  # when deliveries were last looked for
        self.busiest_zone: Ints = np.empty(0, np.int32)
        self._waiting: list[Samples] = []
        self._by_zone = Samples.joined([])  # one report's zones may come in several batches
        self._counters = Samples.joined([])

    def add(self, samples: Samples) -> None:
        is_watched = np.zeros(len(self._metrics.names), bool)
        is_watched[list(self._codes.values())] = True
        self._waiting.append(samples.rows(is_watched.take(samples.metric)))

    def advance(self, now: int, slots: int) -> None:
        self._reserve(slots)
        waiting = Samples.joined(self._waiting)
        due = waiting.time <= now
        self._waiting, looked, self._advanced = [waiting.rows(~due)], self._advanced, now
        if not due.any():
            return
        samples, self._counters = counters_to_rates(waiting.rows(due), self._counters)
        samples = Samples.joined([self._by_zone, samples]).in_order()
        codes = (self._metrics.code(name) for name in (LOAD, BUSIEST_ZONE, CROWDING))
        merged = merge_zones(samples, *codes)
        for name, code in self._codes.items():
            if (of_metric := merged.metric == code).any():
                own = merged.rows(of_metric)
                own = own.rows(np.lexsort((own.time, own.slot)))
                if name == LOAD:
                    self._learn_deliveries(own, now, looked)
                self._keep_newest(name, own)
        zoned = samples.rows(samples.zone != NO_ZONE)
        self._by_zone = zoned.rows(zoned.time >= self.time[LOAD][zoned.slot])

    def clear(self, slots: Ints) -> None:
        slots = slots[slots < len(self.interval)]
        for name in self._codes:
            self.time[name][slots], self.value[name][slots] = NEVER, np.nan
        self.interval[slots], self.busiest_zone[slots] = np.nan, NO_ZONE
        self.delay[slots] = self._last_delay[slots] = 0
        self._by_zone, self._counters = self._by_zone.without(slots), self._counters.without(slots)

    def rewind(self, now: int) -> None:
        """After the clock went back, let readings from now on count as newer than those so far."""
        for times in self.time.values():
            np.minimum(times, now, out=times)
        self._advanced = NEVER
        self._by_zone, self._counters = self._by_zone.until(now), self._counters.until(now)

    def zones_in_use(self) -> Ints:
        held = (self._by_zone, self._counters, *self._waiting)
        return np.unique(np.concatenate([self.busiest_zone, *(samples.zone for samples in held)]))

    def state(self) -> State:
        return {
            "time": self.time,
            "value": self.value,
            "interval": self.interval,
            "zone": self.busiest_zone,
            "delay": self.delay,
        }

    def restore(self, state: State, zones: Ints) -> None:
        """`zones` gives the present code of each zone by its code in the state."""
        for name in self._codes.keys() & state["time"].keys():
            self.time[name], self.value[name] = state["time"][name], state["value"][name]
        self.interval, self.busiest_zone = state["interval"], zones[state["zone"]]
        self.delay = state.get("delay", self.delay)
        self._last_delay = self.delay.copy()
        self._reserve(len(self.interval))

    def _keep_newest(self, name: str, ordered: Samples) -> None:
        newest = ordered.rows(run_ends(run_starts(ordered.slot), ordered.size))
        newest = newest.rows(newest.time >= self.time[name][newest.slot])
        self.time[name][newest.slot], self.value[name][newest.slot] = newest.time, newest.value
        if name == BUSIEST_ZONE:
            self.busiest_zone[newest.slot] = newest.zone

    def _learn_deliveries(self, ordered: Samples, now: int, looked: int) -> None:
        ordered = ordered.rows(ordered.time > self.time[LOAD][ordered.slot])
        starts = run_starts(ordered.slot)
        ends = run_ends(starts, ordered.size)
        slots = ordered.slot[ends]
        known, delay, last = self.time[LOAD][slots], now - ordered.time[ends], self._last_delay[slots]
        # A slow clock or a slow path is late by the same each time. A backfill is not.
        is_steady = np.abs(delay - last) <= np.fmax(STEADY_WITHIN, self.interval[slots])
        self.delay[slots] = np.where(is_steady, np.minimum(delay, last), self.delay[slots])
        self._last_delay[slots] = delay

        gaps = np.diff(ordered.time, prepend=0).astype(float)
        gaps[starts] = np.where(known == NEVER, np.nan, ordered.time[starts] - known)
        waited = np.where(known == NEVER, np.nan, looked - known - self.delay[slots])  # without a report
        gap = np.fmax(
            np.fmax(gaps[ends], gaps[np.maximum(ends - 1, starts)]), np.where(is_steady, waited, np.nan)
        )
        usual = self.interval[slots]
        # The cap stops one outage from passing as a slow reporter.
        self.interval[slots] = np.fmax(INTERVAL_KEPT * usual, np.fmin(gap, 3 * usual))

    def _reserve(self, slots: int) -> None:
        for name in self._codes:
            self.time[name] = grown(self.time[name], slots, NEVER)
            self.value[name] = grown(self.value[name], slots, np.nan)
        self.interval = grown(self.interval, slots, np.nan)
        self.delay, self._last_delay = grown(self.delay, slots, 0), grown(self._last_delay, slots, 0)
        self.busiest_zone = grown(self.busiest_zone, slots, NO_ZONE)
