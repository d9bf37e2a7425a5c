"""The bounded, seeded sample of history that a refit learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, nan_mean, nan_to_zero, paired, unpaired
from loadsel.forecast.features import ROWS_AT_ONCE, Features, build_features
from loadsel.forecast.features.exogenous import Signal, candidates, signal_features
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.telemetry.history import History

MAX_SIGNAL_CELLS, MIN_ROWS = 12_000_000, 32
POOL_SHARE = 0.1  # of the attention, for the pools' totals
RECENCY = 1.5  # above 1, recent history is drawn more often than old
MAX_LEAD = 24  # steps


@dataclass(frozen=True)
class TrainingSet:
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


def draw_training_set(
    history: History, reader: HistoryReader, horizons: Ints, examples: int
) -> TrainingSet | None:
    """A training set from history as it is now, or None while there is too little history."""
    index, newest = history.index, history.newest
    if not (span := min(history.length, history.settings.retention // history.settings.step)):
        return None
    random = np.random.default_rng([history.settings.seed, newest])
    # By name, since slots depend on the order of arrival.
    series = np.array([slot for known in (index.servers, index.pools) for _, slot in sorted(known.items())])
    signals = candidates(history)
    wanted = min(examples // len(horizons), MAX_SIGNAL_CELLS // max(1, len(signals)))

    activity = _activity(reader, series, newest - 1 - (span * random.random(128) ** RECENCY).astype(int))
    unit = _units(history, series, activity)
    odds = shared_out(np.sqrt(activity / unit), index.is_pool[series])
    picks = random.choice(len(series), 4 * wanted, p=odds)
    origins = newest - 1 - (span * random.random(len(picks)) ** RECENCY).astype(int)
    usable = ~np.isnan(history.measured(series[picks], origins))
    usable &= ~np.isnan(history.measured(series[picks], origins + horizons[:, None])).all(axis=0)
    pairs, first_drawn = np.unique(paired(origins, picks)[usable], return_index=True)
    if len(pairs) < MIN_ROWS:
        return None
    origins, picks = unpaired(np.sort(pairs[np.argsort(first_drawn)[:wanted]]))
    slots = series[picks]

    features = _chunked_features(reader, slots, origins, horizons)
    leads = np.arange(min(horizons.max(), MAX_LEAD) + 1)[:, None]
    return TrainingSet(
        origins=origins,
        horizons=horizons,
        is_pool=index.is_pool[slots],
        unit=unit[picks],
        chance=-np.expm1(-odds[picks] * len(origins) / span),  # a row is drawn once at most
        features=features,
        candidates=signals,
        signals=signal_features(history, signals, slots, origins),
        change=(history.measured(slots, origins + horizons[:, None]) - features.last) / features.scale,
        path=np.diff(history.measured(slots, origins + leads), axis=0) / features.scale[0],
        population=float(usable.mean() * span / (odds**2).sum()),
    )


def shared_out(amounts: Floats, is_pool: Mask) -> Floats:
    """The amounts, scaled to sum to 1, of which the pools get `POOL_SHARE`."""
    amounts = amounts.astype(np.float64) + 1e-30
    pools, servers = amounts[..., is_pool].sum(), amounts[..., ~is_pool].sum()
    shares = amounts * np.where(is_pool, POOL_SHARE / (pools or 1), (1 - POOL_SHARE) / (servers or 1))
    return np.asarray(shares / shares.sum())


def _activity(reader: HistoryReader, series: Ints, steps: Ints) -> Floats:
    """How much each series moves in a step. Even a quiet one gets a little."""
    moves = np.abs(reader.read(series, steps[:, None] + 1) - reader.read(series, steps[:, None]))
    activity = nan_to_zero(nan_mean(moves, axis=0))
    return np.asarray(activity + 1e-3 * np.median(activity))


def _units(history: History, series: Ints, activity: Floats) -> Floats:
    """The mean activity of the series with the same load metric, so that bytes do not drown out players."""
    index = history.index
    metrics = [history.settings.pool(index.names[pool]).load for pool in index.pool_of[series]]
    metric = np.unique(metrics, return_inverse=True)[1]
    means = np.bincount(metric, activity) / np.bincount(metric)
    return np.where(means > 0, means, 1)[metric]


def _chunked_features(reader: HistoryReader, slots: Ints, origins: Ints, horizons: Ints) -> Features:
    chunks = [slice(first, first + ROWS_AT_ONCE) for first in range(0, len(slots), ROWS_AT_ONCE)]
    parts = [build_features(reader, slots[rows], origins[rows], horizons) for rows in chunks]
    joined: list[Any] = [
        first if isinstance(first, list) else np.concatenate([first, *rest], axis=-1)
        for first, *rest in zip(*parts, strict=True)
    ]
    return Features(*joined)
