"""Recent history of a few series, on which a refit tries out signals."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.model import Model
from loadsel.forecast.signals.reader import read_signal
from loadsel.forecast.signals.regression import EPOCH, FITTED, Signal, SignalRegression
from loadsel.forecast.training_set import TrainingSet, chunked_features, example_weights
from loadsel.telemetry.history import History

MAX_SERVERS, MAX_POOLS, MAX_ROWS, MIN_STEPS = 12, 2, 2000, 48
TRIED = 384  # the latest steps, from which forecasts are made


@dataclass(frozen=True)
class SignalTrial:
    load: Floats  # by series and step
    metrics: dict[str, Floats]  # likewise
    horizons: Ints
    series: Ints  # by row, in time order
    origins: Ints
    median: Floats  # by horizon and row, like the rest: the forecast from load alone
    spread: Floats
    actual: Floats  # NaN where unknown
    scale: Floats
    weight: Floats  # of an error in units of `scale`

    def median_with(self, signals: list[Signal]) -> Floats:
        """What would have been forecast. Each regression knows only what came before its origin."""
        if not signals:
            return self.median
        epoch = max(EPOCH // 2, self.load.shape[1] // 6)  # a few fits, so that a trial stays cheap
        regression = SignalRegression(signals, self.horizons, self._read, epoch)
        return regression.corrected(self.series, self.origins, 0 * self.series, self.median, self.spread)[0]

    def _read(self, metric: str | None, series: Ints, first: int, last: int) -> Floats:
        cells = (self.load if metric is None else self.metrics[metric])[series]
        padding = max(0, -first)
        padded = np.pad(cells, ((0, 0), (padding, 0)), constant_values=np.nan)
        return padded[:, first + padding : last + 1 + padding]


def draw_signal_trial(
    history: History, reader: HistoryReader, model: Model, training_set: TrainingSet
) -> SignalTrial | None:
    """Of the series that the training set lately drew most. None without other metrics, or history."""
    if not history.signals or history.length < MIN_STEPS:
        return None
    newest, horizons = history.newest, training_set.horizons
    random = np.random.default_rng([history.settings.seed, newest])
    first = newest - min(history.length, FITTED + TRIED)
    drawn = random.permutation(np.flatnonzero(training_set.origins > newest - TRIED))
    drawn = drawn[np.sort(np.unique(training_set.slots[drawn], return_index=True)[1])]
    is_pool = training_set.is_pool[drawn]
    drawn = np.concatenate([drawn[~is_pool][:MAX_SERVERS], drawn[is_pool][:MAX_POOLS]])
    slots = training_set.slots[drawn]

    load = history.measured(slots[:, None], np.arange(first, newest + 1))
    rows = np.argwhere(~np.isnan(load.T[:-1]))
    rows = rows[rows[:, 0] + first > newest - TRIED]
    if len(rows) < MIN_STEPS:
        return None
    origins, series = rows[np.sort(random.permutation(len(rows))[:MAX_ROWS])].T
    features = chunked_features(reader, slots[series], first + origins, horizons, model.own_features)
    median, spread = model.predict(features)
    return SignalTrial(
        load=load,
        metrics={metric: read_signal(history, metric, slots, first, newest) for metric in history.signals},
        horizons=horizons,
        series=series,
        origins=origins,
        median=median,
        spread=spread,
        actual=history.measured(slots[series], first + origins + horizons[:, None]),
        scale=features.scale,
        weight=example_weights(
            features.scale / training_set.unit[drawn][series], 1, training_set.is_pool[drawn][series]
        ),
    )
