"""How well each policy sizes the pools. Size does not change demand, so loadsel's are those of the replay."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loadsel.arrays import Floats, Mask, carried_forward
from loadsel.balance.sizing import lead_steps
from loadsel.replay.recorder import Replay
from loadsel.settings import PoolSettings, Settings
from loadsel.tables import at_shortest_horizon, on_grid, split_by, times_of
from loadsel.times import HOUR

DELAYS = (2, 3, 6, 12, 24)  # steps for which a reactive scaler may wait before shrinking
TREND_STEPS = (4, 12)  # of history for a straight line
MAX_BUFFER = 8


@dataclass(frozen=True)
class Scaling:
    policy: str
    shortage: float  # the share of demand that went unserved
    failed_allocations: float  # that demand, in sessions of average length
    idle_server_hours: float  # booting ones included
    reversals: int  # times that a pool turned from growing to shrinking, or back


@dataclass(frozen=True)
class _Pool:
    settings: PoolSettings
    step: int
    demand: Floats  # NaN where it was not recorded
    capacity: Floats
    desired: Floats
    recorded: Floats  # the size that the trace shows, if it does
    followed: Mask  # the steps at which a new size is applied

    def outcome(self, desired: Floats) -> Floats:
        """Demand and its unserved part in sessions, idle server-hours, and reversals."""
        settings = self.settings
        bounded = np.clip(desired, settings.min_servers, settings.max_servers)
        return self.outcome_of_size(carried_forward(np.where(self.followed, bounded, np.nan)))

    def outcome_of_size(self, size: Floats) -> Floats:
        ready = _windows(size, lead_steps(self.settings, self.step)).min(axis=1)[:-1]
        coming, capacity = self.demand[1:], self.capacity[:-1]
        sessions = self.step / self.settings.session
        unserved = np.nansum(np.maximum(coming - ready * capacity, 0))
        idle = np.nansum(np.maximum(size[:-1] - coming / capacity, 0)) * self.step / HOUR
        turns = np.sign(np.diff(size))
        reversals = np.count_nonzero(np.diff(turns[turns != 0]))
        return np.array([np.nansum(coming) * sessions, unserved * sessions, idle, reversals])

    def tuned(self, guesses: list[Floats], unserved: float) -> Floats:
        """The outcome of the least idle buffer, relative or fixed, that leaves no more unserved."""
        mean = np.full(len(self.demand), np.nanmean(self.demand))
        outcomes = [self._least_buffer(guess, unit, unserved) for guess in guesses for unit in (guess, mean)]
        return min(outcomes, key=lambda outcome: (max(outcome[1], unserved), outcome[2]))

    def _least_buffer(self, guess: Floats, unit: Floats, unserved: float) -> Floats:
        def outcome(buffer: float) -> Floats:
            return self.outcome(np.ceil((guess + buffer * unit) / self.capacity))

        low, high = 0.0, float(MAX_BUFFER)
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (low, middle) if outcome(middle)[1] <= unserved else (middle, high)
        return min(outcome(0), outcome(high), key=lambda found: (max(found[1], unserved), found[2]))


def compare_scaling(result: Replay, settings: Settings, followed: float) -> list[Scaling]:
    totals: dict[str, Floats] = {}
    for pool in _pools(result, settings, followed):
        for policy, outcome in _outcomes(pool).items():
            totals[policy] = totals.get(policy, 0) + outcome
    return [
        Scaling(policy, unserved / (demand or math.inf), unserved, idle, int(reversals))
        for policy, total in totals.items()
        for demand, unserved, idle, reversals in [total.tolist()]
    ]


def _outcomes(pool: _Pool) -> dict[str, Floats]:
    ours, seen = pool.outcome(pool.desired), np.nan_to_num(carried_forward(pool.demand))
    lines = [_straight_line(seen, steps, lead_steps(pool.settings, pool.step)) for steps in TREND_STEPS]
    delayed = [_windows(seen, steps).max(axis=1) for steps in DELAYS]
    return {
        "loadsel": ours,
        "No action": pool.outcome_of_size(np.where(pool.recorded >= 0, pool.recorded, pool.desired[0])),
        "Static peak capacity": pool.outcome(np.full(len(seen), np.ceil(seen / pool.capacity).max())),
        "Agones-style buffer": pool.tuned([seen], ours[1]),
        "Buffer with a scale-in delay": pool.tuned(delayed, ours[1]),
        "predict_linear with a buffer": pool.tuned(lines, ours[1]),
    }


def _pools(result: Replay, settings: Settings, followed: float) -> Iterator[_Pool]:
    totals = dict(split_by(at_shortest_horizon(result.pool_forecasts), "pool"))
    for name, sizes in split_by(result.capacity, "pool"):
        times = times_of(sizes)
        grid = np.arange(times[0], times[-1] + 1, settings.step)
        if name not in totals:
            continue
        demand = on_grid(grid, times_of(totals[name], "origin"), totals[name]["load"])
        if np.isnan(demand[1:]).all():
            continue
        # In a trace with fewer readings than steps, each reading stands until the next is due.
        spacing = np.diff(np.flatnonzero(~np.isnan(demand)), prepend=-1)
        demand = carried_forward(demand, int(np.median(spacing)) - 1)
        columns = ("capacity", "desired", "current")
        capacity, desired, recorded = (carried_forward(on_grid(grid, times, sizes[c])) for c in columns)
        applied = np.random.default_rng(settings.seed).random(len(grid)) < followed
        applied[0] = True
        yield _Pool(settings.pool(name), settings.step, demand, capacity, desired, recorded, applied)


def _straight_line(seen: Floats, steps: int, ahead: int) -> Floats:
    """The higher of the latest reading and a least-squares line's value so many steps ahead."""
    offsets = np.arange(steps) - (steps - 1) / 2
    weights = 1 / steps + offsets * (offsets[-1] + ahead) / (offsets**2).sum()
    return np.asarray(np.maximum(_windows(seen, steps) @ weights, seen))


def _windows(values: Floats, length: int) -> Floats:
    """For each value, a row that ends with it."""
    return sliding_window_view(np.pad(values, (length - 1, 0), mode="edge"), length)
