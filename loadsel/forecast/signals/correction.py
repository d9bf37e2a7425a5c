"""The kept signals at work on live history."""

from functools import partial

import numpy as np

from loadsel.arrays import Floats, Ints, ReadCells
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.signals.reader import read_signal
from loadsel.forecast.signals.regression import Signal, SignalRegression
from loadsel.telemetry.history import History


class SignalCorrection:
    """Keeps a regression for each quantity that is forecast, for as long as the signals stay the same."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._regressions: dict[ReadCells, SignalRegression] = {}

    def apply(
        self,
        signals: tuple[Signal, ...],
        reader: HistoryReader,
        slots: Ints,
        origins: Ints,
        horizons: Ints,
        median: Floats,
        spread: Floats,
    ) -> tuple[Floats, Floats]:
        """A median and spread from load alone, by horizon and row, with what the signals add."""
        if not signals:
            return median, spread
        regression = self._regressions.get(reader.read)
        if regression is None or regression.signals != signals:
            regression = SignalRegression(signals, horizons, partial(self._read, reader.read))
            self._regressions[reader.read] = regression
        return regression.corrected(slots, origins, reader.stagger(slots), median, spread)

    def forget(self, slots: Ints | None = None) -> None:
        for regression in self._regressions.values():
            regression.forget(slots)

    def _read(self, load: ReadCells, metric: str | None, slots: Ints, first: int, last: int) -> Floats:
        if metric is None:
            return load(slots[:, None], np.arange(first, last + 1))
        return read_signal(self._history, metric, slots, first, last)
