"""The fleet's one model: the signals that were kept, and the network that was fitted on them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.forecast.features import Features
from loadsel.forecast.network import Network
from loadsel.forecast.signals import Signal

UNFITTED_SPREAD = 2.5  # in units of the series' recent movement


class KeptFeature(NamedTuple):
    name: str
    metric: str
    importance: float  # its share of all the kept features' importance


@dataclass(frozen=True)
class Model:
    network: Network | None = None
    signals: tuple[Signal, ...] = ()
    features: tuple[KeptFeature, ...] = ()  # best first
    fitted_at: int | None = None
    selector_memory: State = field(default_factory=dict)

    def predict(self, features: Features, signals: Floats) -> tuple[Floats, Floats]:
        """The median, and the distance from it to the upper bound, by row and horizon."""
        if self.network is None:
            return np.broadcast_to(features.last, features.scale.shape), UNFITTED_SPREAD * features.scale
        outputs = self.network.predict(*flattened(features, signals))
        change, spread = (output.reshape(features.scale.shape) * features.scale for output in outputs)
        return np.maximum(features.last + change, 0), spread

    def state(self) -> State:
        layers = self.network.layers if self.network else []
        return vars(self) | {"network": {str(depth): layer for depth, layer in enumerate(layers)}}

    @classmethod
    def restored(cls, state: State) -> Self:
        layers = [state["network"][str(depth)] for depth in range(len(state["network"]))]
        return cls(
            Network(layers) if layers else None,
            tuple(Signal(*signal) for signal in state["signals"]),
            tuple(KeptFeature(*feature) for feature in state["features"]),
            state["fitted_at"],
            state["selector_memory"],
        )


def flattened(features: Features, signals: Floats) -> tuple[Floats, Floats]:
    """The network's inputs and anchors, with a row for each row and horizon."""
    rows, horizons, anchors = features.anchors.shape
    repeated = np.broadcast_to(signals[:, None], (rows, horizons, signals.shape[1]))
    inputs = np.concatenate([features.inputs, repeated], axis=-1)
    return inputs.reshape(rows * horizons, -1), features.anchors.reshape(-1, anchors)
