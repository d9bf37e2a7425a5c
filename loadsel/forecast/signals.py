"""Candidate features from the metrics besides load."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, carried_forward
from loadsel.telemetry.buffer import Buffer

WINDOW = 32
SPANS = {"change_1": 1, "change_3": 3, "above_usual": WINDOW - 1}  # steps of the mean that each compares with


class Signal(NamedTuple):
    metric: str
    view: str  # a key of SPANS

    @property
    def name(self) -> str:
        return f"{self.metric}:{self.view}"


def candidates(buffer: Buffer) -> list[Signal]:
    return [Signal(metric, view) for metric in buffer.signals for view in SPANS]


def signal_features(buffer: Buffer, signals: Sequence[Signal], slots: Ints, origins: Ints) -> Floats:
    """A column for each signal, in units of the metric's own recent movement. Unknown is 0."""
    features = np.zeros((len(slots), len(signals)), np.float32)
    steps = origins[:, None] + np.arange(1 - WINDOW, 1)
    by_metric = sorted(range(len(signals)), key=lambda column: signals[column].metric)
    for metric, columns in groupby(by_metric, key=lambda column: signals[column].metric):
        recent = buffer.grid.read(metric, slots[:, None], steps)
        if (unreported := np.isnan(recent).all(axis=1)).any():  # the pool may report it for all its servers
            pools = buffer.roster.pool_of[slots[unreported]]
            recent[unreported] = buffer.grid.read(metric, pools[:, None], steps[unreported])
        recent = carried_forward(recent)
        below = np.nan_to_num(recent[:, -1:] - recent[:, :-1])
        movement = np.abs(np.diff(below, axis=1, append=0)).mean(axis=1) + 1e-30
        for column in columns:
            features[:, column] = below[:, -SPANS[signals[column].view] :].mean(axis=1) / movement
    return np.arcsinh(features)
