"""Each hour's mean and peak load, by name. They are small, so they are kept far longer than the steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, State, nan_to_zero
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import HELD
from loadsel.times import HOUR, step_of

MEAN, PEAK = 0, 1
_CELLS_AT_ONCE = 1 << 21


class Hours(NamedTuple):
    """Hour n covers ((n - 1) * HOUR, n * HOUR], as a step does."""

    first: int
    cells: Floats  # by `MEAN` or `PEAK`, and hour; missing is NaN

    @property
    def end(self) -> int:
        return self.first + int(self.cells.shape[1])

    def read(self, hours: Ints, row: int = MEAN) -> Floats:
        is_held = (self.first <= hours) & (hours < self.end)
        return np.where(is_held, self.cells[row].take(hours - self.first, mode="clip"), np.float32(np.nan))

    def under(self, newer: "Hours", since: int) -> "Hours":
        """A copy, from an hour on, with the newer readings wherever there are any."""
        hours = np.arange(max(since, min(self.first, newer.first)), max(self.end, newer.end))
        old, new = (np.array([each.read(hours, MEAN), each.read(hours, PEAK)]) for each in (self, newer))
        return Hours(int(hours[0]), np.where(np.isnan(new), old, new))


NO_HOURS = Hours(0, np.full((2, 1), np.nan, np.float32))


@dataclass(frozen=True, eq=False)
class HourlyLoad:
    """It never changes, so any thread may read it."""

    by_name: Mapping[str, Hours] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Hours:
        return self.by_name.get(name, NO_HOURS)

    def updated(self, history: History, slots: Mapping[str, int], first_step: int, keep: int) -> Self:
        """A copy with ended hours read again, from the one that holds `first_step`. `keep` is in hours."""
        step, names = history.settings.step, list(slots)
        last = history.newest * step // HOUR
        # The oldest hour in memory may have lost some of its steps.
        oldest = step_of((history.newest - history.length - 1) * step, HOUR) + 1
        first = max((first_step - 1) * step // HOUR + 1, oldest, last - keep + 1)
        if first > last:
            return self
        by_name = {name: hours for name, hours in self.by_name.items() if hours.end > last - keep}
        at_once = max(1, _CELLS_AT_ONCE * step // ((last + 1 - first) * HOUR))
        for some in (names[at : at + at_once] for at in range(0, len(names), at_once)):
            found = _hours(history, np.array([slots[name] for name in some]), first, last)
            for name, cells in zip(some, found, strict=True):
                if not np.isnan(cells).all():
                    newer = Hours(first, cells)
                    by_name[name] = by_name.get(name, newer).under(newer, last - keep + 1)
        return type(self)(by_name)

    def state(self) -> State:
        return {"series": [[name, *hours] for name, hours in self.by_name.items()]}

    @classmethod
    def restored(cls, state: State) -> Self:
        return cls({name: Hours(first, cells) for name, first, cells in state["series"]})


def _hours(history: History, slots: Ints, first: int, last: int) -> Floats:
    """By slot, `MEAN` or `PEAK`, and hour.

    Steps of an outage or of silence are left out. Those of a full pool stay: demand was at least that, and
    without them a pool that fills up each evening would seem to have no evenings.
    """
    starts = np.arange(first - 1, last + 1) * HOUR // history.settings.step + 1
    steps = np.arange(starts[0], max(starts[-1], starts[-2] + 1))
    load = history.demand(slots[:, None], steps)
    load[history.read(HELD, slots[:, None], steps) > 0] = np.nan
    starts = starts[:-1] - starts[0]
    counts = np.add.reduceat(~np.isnan(load), starts, axis=1, dtype=np.float32)
    sums = np.add.reduceat(nan_to_zero(load), starts, axis=1)
    return np.stack([sums / np.where(counts, counts, np.nan), np.fmax.reduceat(load, starts, axis=1)], axis=1)
