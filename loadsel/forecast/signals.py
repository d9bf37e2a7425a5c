"""Candidate features from the metrics besides load."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.cells import known_mean, squashed, zeroed
from loadsel.telemetry.buffer import Buffer

LAGS = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19, 27])
# Each view is the metric's last reading, less its mean over these positions in LAGS.
VIEWS = {"change_1": slice(1, 2), "change_3": slice(2, 5), "above_usual": slice(5, None)}


class Signal(NamedTuple):
    metric: str
    view: str

    @property
    def name(self) -> str:
        return f"{self.metric}:{self.view}"


def candidates(buffer: Buffer) -> list[Signal]:
    return [Signal(metric, view) for metric in buffer.signals for view in VIEWS]


def signal_features(buffer: Buffer, signals: Sequence[Signal], slots: Ints, origins: Ints) -> Floats:
    """By signal and row, in units of the metric's own recent movement. Unknown is 0."""
    features = np.zeros((len(signals), len(slots)), np.float32)
    steps = origins - LAGS[:, None]
    for metric in dict.fromkeys(signal.metric for signal in signals):
        recent = buffer.grid.read(metric, slots, steps)
        if (unreported := np.isnan(recent[0])).any():  # the pool may report it for all its servers
            recent[:, unreported] = buffer.grid.read(
                metric, buffer.roster.pool_of[slots[unreported]], steps[:, unreported]
            )
        movement = known_mean(np.abs(np.diff(recent, axis=0)), axis=0) + 1e-30
        for feature, signal in zip(features, signals, strict=True):
            if signal.metric == metric:
                feature[:] = zeroed((recent[0] - known_mean(recent[VIEWS[signal.view]], axis=0)) / movement)
    return squashed(features)
