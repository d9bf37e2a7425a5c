"""The bounded, seeded sample of history that a refit learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.forecast.cells import known_mean, paired, unpaired, zeroed
from loadsel.forecast.features import ROWS_AT_ONCE, Features, describe
from loadsel.forecast.past import Past
from loadsel.forecast.signals import Signal, candidates, signal_features
from loadsel.telemetry.buffer import Buffer

MOST_EXAMPLES, MOST_SIGNAL_CELLS, FEWEST_ROWS = 40_000, 12_000_000, 32
POOL_SHARE = 0.1  # of the attention, for the pools' totals
RECENCY = 1.5  # above 1, recent history is drawn more often than old
LONGEST_LEAD = 24  # steps


@dataclass(frozen=True)
class Sample:
    """Rows are in time order, on the last axis."""

    origins: Ints
    horizons: Ints
    is_pool: Mask
    unit: Floats  # what makes the sizes of different load metrics comparable
    chance: Floats  # how much more likely each row was to be drawn for its series' activity
    features: Features
    candidates: list[Signal]
    signals: Floats  # by candidate and row
    change: Floats  # by horizon and row, in the features' units; NaN where unknown
    path: Floats  # by step ahead and row: the change in that step alone
    population: float  # about how many rows the whole history holds


def history_steps(buffer: Buffer, most: int) -> int:
    grid = buffer.grid
    return 0 if grid.newest is None or grid.oldest is None else min(grid.newest - grid.oldest, most)


def draw(buffer: Buffer, past: Past, horizons: Ints) -> Sample | None:
    """A sample of the buffer as it is now, or None while there is too little history."""
    grid, roster = buffer.grid, buffer.roster
    span = history_steps(buffer, most=buffer.settings.retention // buffer.settings.step)
    if grid.newest is None or not span:
        return None
    random = np.random.default_rng([buffer.settings.seed, grid.newest])
    # By name, since slots depend on the order of arrival.
    series = np.array([slot for known in (roster.servers, roster.pools) for _, slot in sorted(known.items())])
    signals = candidates(buffer)
    wanted = min(MOST_EXAMPLES // len(horizons), MOST_SIGNAL_CELLS // max(1, len(signals)))

    activity = _activity(past, series, grid.newest - 1 - (span * random.random(128) ** RECENCY).astype(int))
    unit = _units(buffer, series, activity)
    odds = shared_out(np.sqrt(activity / unit), roster.is_pool[series])
    picks = random.choice(len(series), 4 * wanted, p=odds)
    origins = grid.newest - 1 - (span * random.random(len(picks)) ** RECENCY).astype(int)
    usable = ~np.isnan(past.read(series[picks], origins))
    usable &= ~np.isnan(past.read(series[picks], origins + horizons[:, None])).all(axis=0)
    pairs, first_drawn = np.unique(paired(origins, picks)[usable], return_index=True)
    if len(pairs) < FEWEST_ROWS:
        return None
    origins, picks = unpaired(np.sort(pairs[np.argsort(first_drawn)[:wanted]]))
    slots = series[picks]

    features = _described(past, slots, origins, horizons)
    leads = np.arange(min(horizons.max(), LONGEST_LEAD) + 1)[:, None]
    return Sample(
        origins=origins,
        horizons=horizons,
        is_pool=roster.is_pool[slots],
        unit=unit[picks],
        chance=-np.expm1(-odds[picks] * len(origins) / span),  # a row is drawn once at most
        features=features,
        candidates=signals,
        signals=signal_features(buffer, signals, slots, origins),
        change=(past.read(slots, origins + horizons[:, None]) - features.last) / features.scale,
        path=np.diff(past.read(slots, origins + leads), axis=0) / features.scale[0],
        population=float(usable.mean() * span / (odds**2).sum()),
    )


def shared_out(amounts: Floats, is_pool: Mask) -> Floats:
    """The amounts, scaled to sum to 1, of which the pools get `POOL_SHARE`."""
    amounts = amounts.astype(np.float64) + 1e-30
    pools, servers = amounts[..., is_pool].sum(), amounts[..., ~is_pool].sum()
    shares = amounts * np.where(is_pool, POOL_SHARE / (pools or 1), (1 - POOL_SHARE) / (servers or 1))
    return np.asarray(shares / shares.sum())


def _activity(past: Past, series: Ints, steps: Ints) -> Floats:
    """How much each series moves in a step. Even a quiet one gets a little."""
    moves = np.abs(past.read(series, steps[:, None] + 1) - past.read(series, steps[:, None]))
    activity = zeroed(known_mean(moves, axis=0))
    return np.asarray(activity + 1e-3 * np.median(activity))


def _units(buffer: Buffer, series: Ints, activity: Floats) -> Floats:
    """The mean activity of the series with the same load metric, so that bytes do not drown out players."""
    roster = buffer.roster
    metrics = [buffer.settings.pool(roster.names[pool]).load for pool in roster.pool_of[series]]
    metric = np.unique(metrics, return_inverse=True)[1]
    means = np.bincount(metric, activity) / np.bincount(metric)
    return np.where(means > 0, means, 1)[metric]


def _described(past: Past, slots: Ints, origins: Ints, horizons: Ints) -> Features:
    chunks = [slice(first, first + ROWS_AT_ONCE) for first in range(0, len(slots), ROWS_AT_ONCE)]
    parts = [describe(past, slots[rows], origins[rows], horizons) for rows in chunks]
    joined: list[Any] = [
        first if isinstance(first, list) else np.concatenate([first, *rest], axis=-1)
        for first, *rest in zip(*parts, strict=True)
    ]
    return Features(*joined)
