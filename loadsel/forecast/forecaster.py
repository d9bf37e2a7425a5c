"""Runs the model over the store, and says when the model should be fitted again."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from loadsel.arrays import Floats, Ints, ReadCells, State, grown, known_or
from loadsel.clock import Clock
from loadsel.forecast.events import Events
from loadsel.forecast.features import ROWS_AT_ONCE, build_features
from loadsel.forecast.features.catalog import EVERY_FEATURE
from loadsel.forecast.features.history_reader import HistoryReader, yesterday
from loadsel.forecast.long_range.tracker import LongRange, is_long
from loadsel.forecast.model import Model
from loadsel.forecast.signals.correction import SignalCorrection
from loadsel.forecast.signals.trial import draw_signal_trial
from loadsel.forecast.stream import Forecast, ForecastStream, RawPredictions
from loadsel.forecast.training import RefitJob
from loadsel.forecast.training_set import draw_training_set
from loadsel.telemetry.history import STALE_STEPS, History
from loadsel.telemetry.metric_names import HELD, LAST, LOAD, PHASE
from loadsel.telemetry.ring_buffer import unknown

FIRST_REFIT = 16  # steps of history
DRIFT_REFITS = 4  # at most, in the time between two scheduled ones
MAX_EXAMPLES, MIN_EFFORT, MIN_EFFORT_TO_CHOOSE = 40_000, 0.15, 0.3
CHOICE_GROWTH, CHOICE_REFITS = 1.8, 10  # own features are chosen again when history or time has grown so far
UNHASHED = -1
UNKNOWN_FUTURE = np.array([0, 1, 3])[:, None, None]  # long-range quantiles of a series in its first hour


class Forecaster:
    """Holds the model and its streams of forecasts. It only reads history; fitting happens elsewhere."""

    def __init__(self, history: History, long_range: LongRange) -> None:
        self.model = Model()
        self._history, self._settings = history, history.settings
        self._long_range, self._events = long_range, Events(history, long_range)
        self._demand = self._reader(history.demand, lead=self._lead)
        self._streams: list[ForecastStream] = []
        self._signals = SignalCorrection(history)
        self._history_at_refit = 0
        self._hashes: Ints = np.empty(0, np.int64)  # of names, by slot

    def stream(self, horizons: list[int], read: ReadCells | None = None) -> ForecastStream:
        """Start a stream of forecasts, so many steps ahead, of demand or of whatever `read` gives."""
        reader = self._reader(read) if read else self._demand
        ahead = np.array(sorted(set(horizons)))
        self._streams.append(ForecastStream(reader, ahead, is_long(ahead, self._settings) & (read is None)))
        return self._streams[-1]

    def pool_stream(self, horizons: list[int]) -> ForecastStream:
        """A stream of pools' estimated demand."""
        stream = self.stream(horizons)
        stream.reader = replace(self._demand, read=self._history.estimated)
        return stream

    def forecast(self, stream: ForecastStream, slots: Ints, origins: Ints) -> Iterator[Forecast]:
        """A forecast from each origin in turn, for those of the slots that reported lately."""
        if origins[0] < stream.newest - STALE_STEPS:
            stream.rewind(int(origins[-1]))
            self._signals.forget()
        recent = stream.reader.read(slots[:, None], origins[:, None, None] + np.arange(-STALE_STEPS, 1))
        at, of = np.nonzero(~np.isnan(recent).all(axis=-1))
        raw = self._predict_all(stream, slots[of], origins[at], recent[at, of, -1])
        raw.observed[self._history.read(HELD, raw.slots, origins[at]) > 0] = np.nan  # a guess scores nothing
        edges = np.searchsorted(at, np.arange(len(origins) + 1))
        for origin, rows in zip(origins.tolist(), map(slice, edges, edges[1:]), strict=True):
            yield stream.issue(origin, raw.rows(rows))

    def refit_is_due(self) -> bool:
        """Whenever history has doubled, on schedule, and sooner on drift."""
        if self._history.length >= max(FIRST_REFIT, 2 * self._history_at_refit):
            return True
        if self.model.fitted_at is None:
            return False
        age = self._history.newest * self._settings.step - self.model.fitted_at
        drifted = any(
            stream.scorecard.has_drifted()
            for stream in self._streams
            if stream.reader.lead is self._demand.lead
        )
        return age >= self._settings.refit_every / (DRIFT_REFITS if drifted else 1)

    def prepare_refit(self) -> RefitJob | None:
        # The next step is always among the horizons, since sizing looks at it.
        horizons = np.union1d(self._settings.horizon_steps, 1)
        horizons = horizons[~is_long(horizons, self._settings)]
        history, model, settings = self._history, self.model, self._settings
        now = history.newest * settings.step
        chooses = (
            history.length >= CHOICE_GROWTH * model.chosen_on
            or not 0 <= now - model.chosen_at < CHOICE_REFITS * settings.refit_every
            or (settings.selector == "all" and model.own_features != EVERY_FEATURE)
        )
        effort = max(self._effort(len(horizons)), MIN_EFFORT_TO_CHOOSE if chooses else MIN_EFFORT)
        names = EVERY_FEATURE if chooses else model.own_features
        reader = self._events.hidden(self._demand, history.newest)
        training_set = draw_training_set(history, reader, horizons, int(effort * MAX_EXAMPLES), names)
        if not training_set:
            return None
        trial = draw_signal_trial(history, self._demand, model, training_set)
        return RefitJob(settings, now, model, training_set, effort, chooses * history.length, trial)

    def adopt(self, model: Model) -> None:
        self.model, self._history_at_refit = model, self._history.length

    def clear(self, slots: Ints) -> None:
        self._hashes[slots[slots < len(self._hashes)]] = UNHASHED
        self._signals.forget(slots)
        for stream in self._streams:
            stream.clear(slots)

    def state(self) -> State:
        streams = {str(position): stream.state() for position, stream in enumerate(self._streams)}
        return {"model": self.model.state(), "history_at_refit": self._history_at_refit, "tracks": streams}

    def restore(self, state: State) -> None:
        self.model, self._history_at_refit = Model.restored(state["model"]), state["history_at_refit"]
        for position, stream in enumerate(self._streams):
            if str(position) in state["tracks"]:
                stream.restore(state["tracks"][str(position)])

    def _effort(self, horizons: int) -> float:
        """The share of a full refit that new history calls for, by its share of all or by its amount."""
        history, fitted_at = self._history, self.model.fitted_at
        if fitted_at is None:
            return 1
        unseen = max(
            history.newest - fitted_at // self._settings.step, history.length - self._history_at_refit
        )
        examples = unseen * len(history.index.servers) * horizons
        return min(1, max(unseen / max(1, history.length), examples / MAX_EXAMPLES))

    def _predict_all(
        self, stream: ForecastStream, slots: Ints, origins: Ints, observed: Floats
    ) -> RawPredictions:
        raw = RawPredictions.empty(slots, observed, len(stream.horizons))
        fades = self._events.faded_by(origins)
        for (reader, is_its), fade in product(stream.reader.by_clock(slots), np.unique(fades)):
            its = np.flatnonzero(is_its & (fades == fade))
            for first in range(0, len(its), ROWS_AT_ONCE):
                rows = its[first : first + ROWS_AT_ONCE]
                self._predict(stream, reader, fade, origins[rows], part := raw.rows(rows))
                raw.put(rows, part)
        return raw

    def _predict(
        self, stream: ForecastStream, reader: HistoryReader, fade: int, origins: Ints, out: RawPredictions
    ) -> None:
        slots, horizons, is_far = out.slots, stream.horizons, stream.is_long
        # Long horizons start as the first step, which stands in for a series that has no whole hour yet.
        near, column = np.unique(np.where(is_far, 1, horizons), return_inverse=True)
        features = build_features(
            self._events.hidden(reader, fade), slots, origins, near, self.model.own_features
        )
        median, spread = self._signals.apply(
            self.model.signals, reader, slots, origins, near, *self.model.predict(features)
        )
        below, is_load = spread[column], reader.lead is self._demand.lead
        planned = self._events.adjust(reader, is_load, slots, origins, near, median.T, spread.T)
        median, above = median[column], spread[column]
        if is_far.any():
            far = self._long_range.forecast(slots, origins, horizons[is_far]).transpose(0, 2, 1)
            lower, middle, upper = known_or(far, median[is_far] * UNKNOWN_FUTURE)
            median[is_far], above[is_far], below[is_far] = middle, upper - middle, middle - lower
        naive = yesterday(reader.read, reader.clock, slots, origins, horizons, features.last)
        out.medians[:] = np.stack(np.broadcast_arrays(median, features.last, naive)).T
        out.above[:], out.below[:] = above.T, below.T
        out.whole[:], out.planned[:] = features.whole, planned[:, column]

    def _reader(self, read: ReadCells, lead: ReadCells = unknown) -> HistoryReader:
        history = self._history
        return HistoryReader(
            read=read,
            clock=Clock(self._settings.step, self._settings.timezone),
            pool_of=lambda slots: history.index.pool_of[slots],
            phase=lambda slots, steps: history.read(PHASE, slots, steps),
            lead=lead,
            stagger=self._name_hashes,
            clocks=history.by_clock,
        )

    def _name_hashes(self, slots: Ints) -> Ints:
        names = self._history.index.names
        self._hashes = grown(self._hashes, len(self._history.index), UNHASHED)
        new = np.unique(slots[self._hashes[slots] == UNHASHED])
        self._hashes[new] = [zlib.crc32(names[slot].encode()) for slot in new.tolist()]
        return np.asarray(self._hashes[slots])

    def _lead(self, slots: Ints, steps: Ints) -> Floats:
        read = self._history.read
        return np.subtract(read(LAST, slots, steps), read(LOAD, slots, steps), dtype=np.float32)
