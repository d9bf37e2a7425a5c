"""What the model knows of a series at an origin: one causal function, for training, serving and replay."""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, signed_log
from loadsel.forecast.features.analogues import analogues
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.features.lags import levels, movement, rises, timing
from loadsel.forecast.features.seasonal import pool_movement, seasons
from loadsel.forecast.features.window import FeatureGroups, Named, Window

ROWS_AT_ONCE = 1024  # few enough for the features to stay in the processor's cache


class Features(NamedTuple):
    """Changes are from `last`, in units of `scale`."""

    last: Floats  # by row
    whole: Mask  # by row: the series holds whole numbers, such as single head counts
    scale: Floats  # by horizon and row
    least_spread: Floats  # likewise: a few readings that agree do not show that a series is steady
    names: list[str]  # of the inputs that point up or down, which come first
    inputs: Floats  # by feature, horizon and row
    base_forecasts: Floats  # likewise: simple forecasts of the change, which the model blends


def build_features(reader: HistoryReader, slots: Ints, origins: Ints, horizons: Ints) -> Features:
    window, groups = Window(reader, slots, origins, horizons), FeatureGroups()
    for group in (levels, movement, rises, timing, analogues, seasons, pool_movement):
        groups |= group(window)
    scale = _scale(window, groups)
    base_forecasts, changes, sizes, plain = (_stacked(named, scale.shape) for named in vars(groups).values())
    scaled = np.concatenate([base_forecasts, changes, sizes]) / scale
    return Features(
        last=window.last,
        whole=window.whole,
        scale=scale,
        least_spread=0.2 * window.last * window.ahead**0.4 * 0.5 ** window.seen.sum(axis=1, dtype=np.float32),
        names=[*sorted(groups.base_forecasts), *sorted(groups.changes)],
        inputs=np.concatenate([signed_log(scaled), plain]),
        base_forecasts=np.concatenate(
            [np.zeros_like(scaled[:1]), scaled[: len(base_forecasts)]]
        ),  # the first is no change
    )


def _scale(window: Window, groups: FeatureGroups) -> Floats:
    """About how far the series moves within each horizon. It is never zero."""
    sizes = groups.sizes
    restlessness = (sizes["lately"] + sizes["usual"]) / 3 * window.ahead**0.4
    habit = (sizes["daily_disagreement"] + np.abs(groups.base_forecasts["daily_change"])) / 5
    return np.asarray(restlessness + habit + sizes["far_spread"] / 50 + 1e-4 * window.last + 1e-20)


def _stacked(features: Named, shape: tuple[int, ...]) -> Floats:
    """In order of name, so that moving code about does not disturb the pretrained weights."""
    stack = np.empty((len(features), *shape), np.float32)
    for layer, name in zip(stack, sorted(features), strict=True):
        layer[:] = features[name]
    return stack
