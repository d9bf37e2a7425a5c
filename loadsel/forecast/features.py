"""What the model knows of a series at an origin: one causal function, for training, serving and replay."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, carried_forward
from loadsel.forecast.clock import Clock
from loadsel.times import DAY

Reader = Callable[[Ints, Ints], Floats]  # cells by slot and step

WINDOW = 48
LAGS = (1, 2, 3, 4, 6, 9, 12, 24)
MEDIANS = (3, 5, 12, 48)
DAYS = np.array([1, 2, 3, 4, 5, 6, 7, 14, 21])
ANCHORS = ("last", *(f"median_{n}" for n in MEDIANS), "trend", "daily_change", "weekly_change", "daily_level")
OWN_FEATURES = (*ANCHORS[1:], *(f"lag_{lag}" for lag in LAGS))


@dataclass(frozen=True)
class Features:
    """Arrays by row and horizon. Changes are from `last`, in units of `scale`."""

    last: Floats
    scale: Floats
    anchors: Floats  # simple forecasts of the change, which the model blends
    inputs: Floats  # begins with `OWN_FEATURES`


def describe(read: Reader, clock: Clock, slots: Ints, origins: Ints, horizons: Ints) -> Features:
    recent = carried_forward(read(slots[:, None], origins[:, None] + np.arange(1 - WINDOW, 1)))
    seen = (~np.isnan(recent)).mean(axis=1, keepdims=True)
    recent = np.nan_to_num(carried_forward(recent[:, ::-1])[:, ::-1])
    last, moves = recent[:, -1:], np.abs(np.diff(recent, axis=1))

    then = clock.days_before(origins[:, None], DAYS)[:, None, :]
    due = then + horizons[:, None]
    start = read(slots[:, None, None], then)
    end = np.where(due <= origins[:, None, None], read(slots[:, None, None], due), np.nan)
    changes = end - start
    lately = moves[:, -12:].mean(axis=1, keepdims=True)
    usual = moves.mean(axis=1, keepdims=True) / np.maximum(seen, 0.1)
    scale = (lately + usual) / 2 * np.sqrt(horizons) + _median(np.abs(changes)) / 4 + 1e-3 * last + 1e-9

    blends = [last, *(np.median(recent[:, -n:], axis=1, keepdims=True) for n in MEDIANS)]
    anchors = [blend - last for blend in blends] + [
        (last - recent[:, -7:-6]) / 6 * horizons,
        _median(changes[..., :7]),
        _median(changes[..., 6:]),
        _median(end[..., :7] - last[..., None]),
    ]
    scaled = np.stack([anchor / scale for anchor in anchors], axis=-1)
    turn = 2 * np.pi * (clock.local((origins[:, None] + horizons) * clock.step) % DAY) / DAY
    context = [
        *((recent[:, [-1 - lag]] - last) / scale for lag in LAGS),
        *(size / scale for size in (lately, usual, last)),
        *(np.sin(turn), np.cos(turn), seen, np.log(horizons), (~np.isnan(changes)).mean(axis=-1)),
    ]
    inputs = np.concatenate([scaled[..., 1:], np.stack(np.broadcast_arrays(*context), axis=-1)], axis=-1)
    return Features(last, scale, scaled.astype(np.float32), np.arcsinh(inputs, dtype=np.float32))


def _median(values: Floats) -> Floats:
    """The median of the known values on the last axis, or 0. Much faster than `nanmedian` on short rows."""
    ordered, known = np.sort(values, axis=-1), (~np.isnan(values)).sum(axis=-1, keepdims=True)
    middles = np.concatenate([np.maximum(known - 1, 0) // 2, known // 2], axis=-1)
    return np.asarray(np.nan_to_num(np.take_along_axis(ordered, middles, axis=-1)).mean(axis=-1))
