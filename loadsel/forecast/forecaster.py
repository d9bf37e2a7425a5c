"""Runs the model over the buffer, and says when the model should be fitted again."""

from collections.abc import Iterator

import numpy as np

from loadsel.arrays import Floats, Ints, State
from loadsel.forecast.clock import Clock
from loadsel.forecast.features import Reader, describe
from loadsel.forecast.model import Model
from loadsel.forecast.refit import RefitJob, prepare
from loadsel.forecast.signals import signal_features
from loadsel.forecast.track import Forecast, Track
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.totals import CARRY

FIRST_REFIT = 16  # steps of history
ROWS_AT_ONCE = 2048  # few enough for the features to stay in the processor's cache


class Forecaster:
    def __init__(self, buffer: Buffer) -> None:
        self.model = Model()
        self._buffer, self._settings = buffer, buffer.settings
        self._clock = Clock(self._settings.step, self._settings.timezone)
        self._tracks: list[Track] = []
        self._history_at_refit = 0

    def track(self, horizons: list[int], read: Reader | None = None) -> Track:
        """Start a stream of forecasts, so many steps ahead, of demand or of whatever `read` gives."""
        track = Track(read or self._buffer.demand, np.array(sorted(set(horizons))), self._settings.step)
        self._tracks.append(track)
        return track

    def forecast(self, track: Track, slots: Ints, origins: Ints) -> Iterator[Forecast]:
        """A forecast from each origin in turn, for those of the slots that reported lately."""
        recent = track.read(slots[:, None], origins[:, None, None] + np.arange(-CARRY, 1))
        at, of = np.nonzero(~np.isnan(recent).all(axis=-1))
        median, spread = self._predict(track, slots[of], origins[at])
        edges = np.searchsorted(at, np.arange(len(origins) + 1))
        for origin, rows in zip(origins.tolist(), map(slice, edges, edges[1:]), strict=True):
            yield track.issue(
                origin, slots[of[rows]], recent[at[rows], of[rows], -1], median[rows], spread[rows]
            )

    def refit_is_due(self) -> bool:
        """Whenever history has doubled, and otherwise on schedule."""
        if self._history() >= max(FIRST_REFIT, 2 * self._history_at_refit):
            return True
        fitted_at, newest = self.model.fitted_at, self._buffer.grid.newest or 0
        return (
            fitted_at is not None and newest * self._settings.step - fitted_at >= self._settings.refit_every
        )

    def prepare_refit(self) -> RefitJob | None:
        horizons = np.unique(np.concatenate([track.horizons for track in self._tracks]))
        return prepare(self._buffer, self._clock, horizons, self.model)

    def adopt(self, model: Model) -> None:
        self.model, self._history_at_refit = model, self._history()

    def clear(self, slots: Ints) -> None:
        for track in self._tracks:
            track.clear(slots)

    def state(self) -> State:
        return {"model": self.model.state(), "history_at_refit": self._history_at_refit}

    def restore(self, state: State) -> None:
        self.model, self._history_at_refit = Model.restored(state["model"]), state["history_at_refit"]

    def _history(self) -> int:
        grid = self._buffer.grid
        return 0 if grid.newest is None or grid.oldest is None else min(grid.newest - grid.oldest, grid.depth)

    def _predict(self, track: Track, slots: Ints, origins: Ints) -> tuple[Floats, Floats]:
        median, spread = np.empty((2, len(slots), len(track.horizons)))
        for first in range(0, len(slots), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            features = describe(track.read, self._clock, slots[rows], origins[rows], track.horizons)
            signals = signal_features(self._buffer, self.model.signals, slots[rows], origins[rows])
            median[rows], spread[rows] = self.model.predict(features, signals)
        return median, spread
