"""The bounded, seeded sample of history that a refit learns from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, nan_mean, nan_to_zero, paired, unpaired
from loadsel.forecast.features import ROWS_AT_ONCE, Features, build_features
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.telemetry.history import History

MIN_ROWS = 32
POOL_SHARE = 0.1  # of the attention, for the pools' totals
RECENCY = 1.5  # above 1, recent history is drawn more often than old
SIZE_MATTERS = 0.85  # 0 would weigh all servers alike, and 1 by their error in players


@dataclass(frozen=True)
class TrainingSet:
    """Rows are in time order, on the last axis."""

    slots: Ints
    origins: Ints
    horizons: Ints
    is_pool: Mask
    unit: Floats  # what makes the sizes of different load metrics comparable
    features: Features
    change: Floats  # by horizon and row, in the features' units; NaN where unknown
    weight: Floats  # likewise
    population: float  # about how many rows the whole history holds

    def thinned(self, examples: int) -> Self:
        """Evenly spaced rows, with about so many examples at most."""
        count = len(self.slots)
        rows = np.linspace(0, count - 1, min(count, max(MIN_ROWS, examples // len(self.horizons)))).astype(
            int
        )
        by_row = ("slots", "origins", "is_pool", "unit", "change", "weight")
        names, *columns = self.features
        return replace(
            self,
            features=Features(names, *(np.take(column, rows, axis=-1) for column in columns)),
            **{name: getattr(self, name)[..., rows] for name in by_row},
        )


def draw_training_set(
    history: History, reader: HistoryReader, horizons: Ints, examples: int, names: frozenset[str]
) -> TrainingSet | None:
    """A training set from history as it is now, or None while there is too little history."""
    index, newest = history.index, history.newest
    if not (span := min(history.length, history.settings.retention // history.settings.step)):
        return None
    random = np.random.default_rng([history.settings.seed, newest])
    # By name, since slots depend on the order of arrival.
    series = np.array([slot for known in (index.servers, index.pools) for _, slot in sorted(known.items())])
    wanted = max(MIN_ROWS, examples // len(horizons))

    activity = _activity(reader, series, newest - 1 - (span * random.random(128) ** RECENCY).astype(int))
    unit = _units(history, series, activity)
    odds = _shared_out(np.sqrt(activity / unit), index.is_pool[series])
    picks = random.choice(len(series), 4 * wanted, p=odds)
    origins = newest - 1 - (span * random.random(len(picks)) ** RECENCY).astype(int)
    usable = ~np.isnan(history.measured(series[picks], origins))
    usable &= ~np.isnan(history.measured(series[picks], origins + horizons[:, None])).all(axis=0)
    ends = series[picks], origins + np.append(0, horizons)[:, None]
    is_hidden = np.isnan(reader.read(*ends)) & ~np.isnan(history.demand(*ends))  # as an event is
    usable &= ~is_hidden.any(axis=0)
    pairs, first_drawn = np.unique(paired(origins, picks)[usable], return_index=True)
    if len(pairs) < MIN_ROWS:
        return None
    origins, picks = unpaired(np.sort(pairs[np.argsort(first_drawn)[:wanted]]))
    slots = series[picks]

    features = chunked_features(reader, slots, origins, horizons, names)
    chance = -np.expm1(-odds[picks] * len(origins) / span)  # a row is drawn once at most
    return TrainingSet(
        slots=slots,
        origins=origins,
        horizons=horizons,
        is_pool=index.is_pool[slots],
        unit=unit[picks],
        features=features,
        change=(history.measured(slots, origins + horizons[:, None]) - features.last) / features.scale,
        weight=example_weights(features.scale / unit[picks], chance, index.is_pool[slots]),
        population=float(usable.mean() * span / (odds**2).sum()),
    )


def example_weights(size: Floats, chance: Floats | float, is_pool: Mask) -> Floats:
    """By horizon and row, given how far each moves and how likely it was to be drawn."""
    weight = _shared_out(size**SIZE_MATTERS / chance, is_pool)
    return np.asarray(np.minimum(weight, 50 / weight.size))  # so that a few wild rows cannot take over


def _shared_out(amounts: Floats, is_pool: Mask) -> Floats:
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


def chunked_features(
    reader: HistoryReader, slots: Ints, origins: Ints, horizons: Ints, names: frozenset[str]
) -> Features:
    parts, order = [], []
    for own, is_its in reader.by_clock(slots):
        its = np.flatnonzero(is_its)
        for rows in np.split(its, range(ROWS_AT_ONCE, len(its), ROWS_AT_ONCE)):
            parts.append(build_features(own, slots[rows], origins[rows], horizons, names)[1:])
            order.append(rows)
    back = np.argsort(np.concatenate(order))
    return Features(
        names, *(np.concatenate(each, axis=-1).take(back, -1) for each in zip(*parts, strict=True))
    )
