"""The last few hours of load and of forecasts, copied so that pages can draw them without the advisor."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.stream import Forecasts
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import HELD

HORIZONS_BACK, MIN_HORIZONS_BACK = 6, 2
MIN_STEPS, MAX_STEPS = 48, 144


@dataclass(frozen=True)
class Recent:
    times: Ints  # up to the newest forecast's origin
    horizons: Ints  # the shortest, and the longest that fits well within these times
    reported: Floats  # load and queue, by slot and time
    estimated: dict[int, Floats]  # by pool's slot, its demand at the times when that was held up
    issued: dict[int, Floats]  # by origin, then by slot and horizon: the median and the upper bound

    def forecasts_for(self, slot: int, horizon: int) -> tuple[Floats, Floats]:
        """For each of the times, the median and the bound that were forecast one horizon before."""
        found, column = np.full((len(self.times), 2), np.nan), self.horizons.tolist().index(horizon)
        # Until a series' first reading, its slot may have been another's.
        began = self.times[~np.isnan(self.reported[slot])].min(initial=self.times[-1])
        for at, origin in enumerate((self.times - horizon).tolist()):
            if origin >= began and slot < len(issued := self.issued.get(origin, found[:0])):
                found[at] = issued[slot, column]
        return found[:, 0], found[:, 1]


class RecentKeeper:
    def __init__(self, history: History) -> None:
        shortest, *others = history.settings.horizon_steps
        longest = max([shortest, *(steps for steps in others if steps * MIN_HORIZONS_BACK <= MAX_STEPS)])
        self._history, self._step = history, history.settings.step
        self._horizons = np.unique([shortest, longest]) * self._step
        self._steps = min(max(HORIZONS_BACK * longest, MIN_STEPS), MAX_STEPS)
        self._issued: dict[int, Floats] = {}
        self._copy: Recent | None = None

    def add(self, forecasts: Forecasts) -> None:
        """A past forecast stays as it was issued, though a backfill or a new model may make it again."""
        origin, self._copy = forecasts.pools.origin, None
        is_past = origin < self._history.newest * self._step
        if not len(forecasts.pools.slots) or (is_past and origin in self._issued):
            return
        issued = np.full((len(self._history.index), len(self._horizons), 2), np.nan, np.float32)
        for forecast in (forecasts.servers, forecasts.pools):
            columns = np.searchsorted(forecast.horizons, self._horizons)
            issued[forecast.slots] = np.dstack([forecast.median, forecast.upper])[:, columns]
        self._issued[origin] = issued

    def recent(self) -> Recent:
        """It is copied once for each forecast, unless new series have come since."""
        if self._copy is None or len(self._copy.reported) < len(self._history.index):
            self._copy = self._copied()
        return self._copy

    def _copied(self) -> Recent:
        history, steps = self._history, self._history.newest + np.arange(-self._steps, 1)
        times, pools = steps * self._step, np.flatnonzero(history.index.is_pool)
        self._issued = {
            origin: kept for origin, kept in self._issued.items() if times[0] <= origin <= times[-1]
        }
        load = history.demand(np.arange(len(history.index))[:, None], steps)
        is_held = history.read(HELD, pools[:, None], steps) > 0
        estimated = np.where(is_held, history.estimated(pools[:, None], steps), np.nan)
        # While servers are silent, a pool's stored total is itself the estimate.
        load[pools] = np.where(estimated == load[pools], np.nan, load[pools])
        by_pool = dict(zip(pools.tolist(), estimated, strict=True))
        return Recent(times, self._horizons, load, by_pool, self._issued.copy())
