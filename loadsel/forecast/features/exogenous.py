"""Candidate features from the metrics besides load."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, nan_mean, nan_to_zero, signed_log
from loadsel.telemetry.history import History
from loadsel.telemetry.series_index import SeriesIndex

LAGS = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19, 27])
# Each view is the metric's last reading, less its mean over these positions in LAGS.
VIEWS = {"change_1": slice(1, 2), "change_3": slice(2, 5), "above_usual": slice(5, None)}
POLLED = 16  # servers that speak for their pool


class Signal(NamedTuple):
    metric: str
    view: str

    @property
    def name(self) -> str:
        return f"{self.metric}:{self.view}"


def candidates(history: History) -> list[Signal]:
    return [Signal(metric, view) for metric in history.signals for view in VIEWS]


def signal_features(history: History, signals: Sequence[Signal], slots: Ints, origins: Ints) -> Floats:
    """By signal and row, in units of the metric's own recent movement. Unknown is 0."""
    features = np.zeros((len(signals), len(slots)), np.float32)
    steps, pools = origins - LAGS[:, None], history.index.pool_of[slots]
    is_pool = pools == slots
    members = _members(history.index, slots[is_pool]) if signals else slots
    for metric in dict.fromkeys(signal.metric for signal in signals):
        recent = history.read(metric, slots, steps)
        # A pool may report a metric for all its servers. Otherwise its servers speak for it.
        if (unreported := np.isnan(recent[0])).any():
            recent[:, unreported] = history.read(metric, pools[unreported], steps[:, unreported])
            polled = history.read(
                metric, members[:, None, unreported[is_pool]], steps[:, unreported & is_pool]
            )
            recent[:, unreported & is_pool] = nan_mean(polled, axis=0)
        movement = nan_mean(np.abs(np.diff(recent, axis=0)), axis=0) + 1e-30
        for feature, signal in zip(features, signals, strict=True):
            if signal.metric == metric:
                feature[:] = nan_to_zero(
                    (recent[0] - nan_mean(recent[VIEWS[signal.view]], axis=0)) / movement
                )
    return signed_log(features)


def _members(index: SeriesIndex, pools: Ints) -> Ints:
    """Some of each pool's servers, by position and pool. A small pool is padded with its own slot."""
    distinct, pool_of = np.unique(pools, return_inverse=True)
    members = np.tile(distinct, (POLLED, 1))
    for column, pool in zip(members.T, distinct, strict=True):
        servers = heapq.nsmallest(POLLED, np.flatnonzero(index.pool_of == pool), key=index.names.__getitem__)
        column[: len(servers)] = servers
    return np.asarray(members[:, pool_of])
