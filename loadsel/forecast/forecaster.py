"""Runs the model over the buffer, and says when the model should be fitted again."""

import zlib
from collections.abc import Iterator

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State, grown
from loadsel.forecast.cells import Reader
from loadsel.forecast.clock import Clock
from loadsel.forecast.events import Calendar
from loadsel.forecast.features import ROWS_AT_ONCE, describe
from loadsel.forecast.model import Model
from loadsel.forecast.past import Past
from loadsel.forecast.refit import RefitJob
from loadsel.forecast.sampling import draw, history_steps
from loadsel.forecast.scorecard import METHODS
from loadsel.forecast.signals import signal_features
from loadsel.forecast.track import Forecast, Guesses, Track
from loadsel.telemetry.buffer import Buffer
from loadsel.telemetry.planes import LAST, LOAD, PHASE
from loadsel.telemetry.ring import unknown
from loadsel.telemetry.totals import CARRY
from loadsel.times import DAY, step_of

FIRST_REFIT = 16  # steps of history
DRIFT_REFITS = 4  # at most, in the time between two scheduled ones
UNHASHED = -1


class Forecaster:
    def __init__(self, buffer: Buffer) -> None:
        self.model = Model()
        self._buffer, self._settings = buffer, buffer.settings
        self._clock = Clock(self._settings.step, self._settings.timezone)
        self._calendar = Calendar(self._settings, self._in_pool)
        self._demand = self._past(buffer.demand, lead=self._lead)
        self._tracks: list[Track] = []
        self._history_at_refit = 0
        self._hashes: Ints = np.empty(0, np.int64)  # of names, by slot

    def track(self, horizons: list[int], read: Reader | None = None) -> Track:
        """Start a stream of forecasts, so many steps ahead, of demand or of whatever `read` gives."""
        self._tracks.append(
            Track(self._past(read) if read else self._demand, np.array(sorted(set(horizons))))
        )
        return self._tracks[-1]

    def forecast(self, track: Track, slots: Ints, origins: Ints) -> Iterator[Forecast]:
        """A forecast from each origin in turn, for those of the slots that reported lately."""
        if origins[0] < track.newest - CARRY:
            track.rewind(int(origins[-1]))
        recent = track.past.read(slots[:, None], origins[:, None, None] + np.arange(-CARRY, 1))
        at, of = np.nonzero(~np.isnan(recent).all(axis=-1))
        guesses = self._guesses(track, slots[of], origins[at], recent[at, of, -1])
        edges = np.searchsorted(at, np.arange(len(origins) + 1))
        for origin, rows in zip(origins.tolist(), map(slice, edges, edges[1:]), strict=True):
            yield track.issue(origin, guesses.rows(rows))

    def refit_is_due(self) -> bool:
        """Whenever history has doubled, on schedule, and sooner on drift."""
        if self._history() >= max(FIRST_REFIT, 2 * self._history_at_refit):
            return True
        if self.model.fitted_at is None:
            return False
        age = (self._buffer.grid.newest or 0) * self._settings.step - self.model.fitted_at
        drifted = any(track.scorecard.has_drifted() for track in self._tracks if track.past is self._demand)
        return age >= self._settings.refit_every / (DRIFT_REFITS if drifted else 1)

    def prepare_refit(self) -> RefitJob | None:
        # The next step is always among the horizons, since sizing looks at it.
        sample = draw(self._buffer, self._demand, np.union1d(self._settings.horizon_steps, 1))
        now = (self._buffer.grid.newest or 0) * self._settings.step
        return RefitJob(self._settings, now, self.model, sample) if sample else None

    def adopt(self, model: Model) -> None:
        self.model, self._history_at_refit = model, self._history()

    def clear(self, slots: Ints) -> None:
        self._hashes[slots[slots < len(self._hashes)]] = UNHASHED
        for track in self._tracks:
            track.clear(slots)

    def state(self) -> State:
        tracks = {str(index): track.state() for index, track in enumerate(self._tracks)}
        return {"model": self.model.state(), "history_at_refit": self._history_at_refit, "tracks": tracks}

    def restore(self, state: State) -> None:
        self.model, self._history_at_refit = Model.restored(state["model"]), state["history_at_refit"]
        for index, track in enumerate(self._tracks):
            if str(index) in state["tracks"]:
                track.restore(state["tracks"][str(index)])

    def _history(self) -> int:
        return history_steps(self._buffer, most=self._buffer.grid.depth)

    def _guesses(self, track: Track, slots: Ints, origins: Ints, observed: Floats) -> Guesses:
        shape = (len(slots), len(track.horizons))
        whole, medians = np.empty(len(slots), bool), np.empty((*shape, len(METHODS)))
        guesses = Guesses(slots, observed, whole, medians, np.empty(shape), np.empty(shape, bool))
        for first in range(0, len(slots), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            self._guess(track.past, track.horizons, origins[rows], guesses.rows(rows))
        return guesses

    def _guess(self, past: Past, horizons: Ints, origins: Ints, out: Guesses) -> None:
        features = describe(past, out.slots, origins, horizons)
        median, spread = self.model.predict(
            features, signal_features(self._buffer, self.model.signals, out.slots, origins)
        )
        out.planned[:] = self._calendar.adjust(past, out.slots, origins, horizons, median, spread).T
        yesterday = _yesterday(past, out.slots, origins, horizons, features.last)
        medians = np.broadcast_arrays(median, features.last, yesterday)
        out.whole[:], out.medians[:], out.spread[:] = features.whole, np.stack(medians).T, spread.T

    def _past(self, read: Reader, lead: Reader = unknown) -> Past:
        buffer = self._buffer
        return Past(
            read=read,
            clock=self._clock,
            pool_of=lambda slots: buffer.roster.pool_of[slots],
            phase=lambda slots, steps: buffer.grid.read(PHASE, slots, steps),
            lead=lead,
            stagger=self._name_hashes,
        )

    def _name_hashes(self, slots: Ints) -> Ints:
        names = self._buffer.roster.names
        self._hashes = grown(self._hashes, len(names), UNHASHED)
        new = np.unique(slots[self._hashes[slots] == UNHASHED])
        self._hashes[new] = [zlib.crc32(names[slot].encode()) for slot in new.tolist()]
        return np.asarray(self._hashes[slots])

    def _lead(self, slots: Ints, steps: Ints) -> Floats:
        grid = self._buffer.grid
        return np.subtract(grid.read(LAST, slots, steps), grid.read(LOAD, slots, steps), dtype=np.float32)

    def _in_pool(self, slots: Ints, pool: str) -> Mask:
        roster = self._buffer.roster
        return np.asarray(roster.pool_of[slots] == roster.pools.get(pool, -1))


def _yesterday(past: Past, slots: Ints, origins: Ints, horizons: Ints, last: Floats) -> Floats:
    """The reading a day before each target. For a gap or an outage: the day before, or the last value."""
    ahead = horizons[:, None]
    days = step_of(ahead * past.clock.step, DAY) + np.arange(2)[:, None, None]
    yesterday, before = past.read(slots, np.minimum(past.clock.days_before(origins + ahead, days), origins))
    before = np.where(np.isnan(before), last, before)
    return np.where(yesterday >= np.minimum(before, last) / 2, yesterday, before)
