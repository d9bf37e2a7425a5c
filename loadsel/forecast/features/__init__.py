"""What the model knows of a series at an origin: one causal function, for training, serving and replay."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, signed_log
from loadsel.clock import Clock
from loadsel.forecast.features.catalog import CATALOG, EVERY_FEATURE
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.features.window import Inputs, Named, Window
from loadsel.telemetry.ring_buffer import unknown
from loadsel.times import MINUTE

ROWS_AT_ONCE = 1024  # few enough for the features to stay in the processor's cache


class Features(NamedTuple):
    """Changes are from `last`, in units of `scale`."""

    names: frozenset[str]  # of those that were computed
    last: Floats  # by row
    whole: Mask  # by row: the series holds whole numbers, such as single head counts
    scale: Floats  # by horizon and row
    least_spread: Floats  # likewise: a few readings that agree do not show that a series is steady
    inputs: Floats  # by input, horizon and row
    base_forecasts: Floats  # likewise: simple forecasts of the change, which the model blends

    def only(self, names: frozenset[str]) -> Self:
        """As if only these had been computed."""
        if names == self.names:
            return self
        inputs, base_forecasts = (
            wanted[held] for wanted, held in zip(layout(names), layout(self.names), strict=True)
        )
        return self._replace(
            names=names, inputs=self.inputs[inputs], base_forecasts=self.base_forecasts[base_forecasts]
        )

    def flattened(self) -> tuple[Floats, Floats]:
        """The network's inputs and base forecasts, with a row for each horizon and row."""
        count = self.scale.size
        return self.inputs.reshape(-1, count).T, self.base_forecasts.reshape(-1, count).T


def build_features(
    reader: HistoryReader, slots: Ints, origins: Ints, horizons: Ints, names: frozenset[str] = EVERY_FEATURE
) -> Features:
    window, computed = Window(reader, slots, origins, horizons), Inputs()
    for name in names:
        computed |= CATALOG[name].compute(window)
    scale = _scale(window, computed)
    base_forecasts, changes, sizes, plain = (_stacked(kind, scale.shape) for kind in vars(computed).values())
    scaled = np.concatenate([base_forecasts, changes, sizes]) / scale
    no_change = np.zeros_like(scaled[:1])
    return Features(
        names=names,
        last=window.last,
        whole=window.whole,
        scale=scale,
        least_spread=0.2 * window.last * window.ahead**0.4 * 0.5 ** window.seen.sum(axis=1, dtype=np.float32),
        inputs=np.concatenate([signed_log(scaled), plain]),
        base_forecasts=np.concatenate([no_change, scaled[: len(base_forecasts)]]),
    )


def layout(names: frozenset[str]) -> tuple[Mask, Mask]:
    """Which of all the inputs, and which of all the base forecasts, these features give."""
    kinds = [[owner in names for owner in owners] for owners in _owners()]
    return np.concatenate(kinds), np.array([True, *kinds[0]])


@cache
def _owners() -> list[list[str]]:
    """For each kind of input, in the order of `_stacked`, the features that give them."""
    one = np.ones(1, np.int64)
    window = Window(HistoryReader(unknown, Clock(MINUTE, "UTC"), np.zeros_like), one, one, one)
    given = {name: vars(feature.compute(window)) for name, feature in CATALOG.items()}
    return [
        [name for _, name in sorted((each, name) for name in CATALOG for each in given[name][kind])]
        for kind in vars(Inputs())
    ]


def _scale(window: Window, computed: Inputs) -> Floats:
    """About how far the series moves within each horizon. It is never zero."""
    sizes = computed.sizes
    restlessness = (sizes["lately"] + sizes["usual"]) / 3 * window.ahead**0.4
    habit = (sizes["daily_disagreement"] + np.abs(computed.base_forecasts["daily_change"])) / 5
    return np.asarray(restlessness + habit + sizes["far_spread"] / 50 + 1e-4 * window.last + 1e-20)


def _stacked(inputs: Named, shape: tuple[int, ...]) -> Floats:
    """In order of name, so that moving code about does not disturb the pretrained weights."""
    stack = np.empty((len(inputs), *shape), np.float32)
    for layer, name in zip(stack, sorted(inputs), strict=True):
        layer[:] = inputs[name]
    return stack
