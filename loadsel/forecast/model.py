"""The fleet's one model: the signals that were kept, and the network that was fitted on them."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.forecast.features import Features
from loadsel.forecast.features.exogenous import Signal
from loadsel.forecast.network import Network
from loadsel.forecast.pretrained import pretrained_network

# Pretraining has no signals, so their weights start at zero. Larger inputs let them learn faster.
SIGNAL_GAIN = 8


class KeptFeature(NamedTuple):
    name: str
    metric: str
    importance: float  # its share of all the kept features' importance
    lead: int  # how long before a change in load it moves
    stability: float  # the share of recent selections that chose it


@dataclass(frozen=True)
class Model:
    network: Network = field(default_factory=pretrained_network)
    signals: tuple[Signal, ...] = ()
    features: tuple[KeptFeature, ...] = ()  # best first
    fitted_at: int | None = None  # None while it is as pretrained
    stability: dict[str, float] = field(default_factory=dict)  # by name, of features chosen lately
    selector_memory: State = field(default_factory=dict)

    def predict(self, features: Features, signals: Floats) -> tuple[Floats, Floats]:
        """The median, and the distance from it to the upper bound, by horizon and row."""
        outputs = self.network.predict(*flattened(features, signals))
        change, spread = (output.reshape(features.scale.shape) * features.scale for output in outputs)
        return np.maximum(features.last + change, 0), np.maximum(spread, features.least_spread)

    def network_for(self, signals: list[Signal]) -> Network:
        """This network, with an input for each of these signals. One that is new to it has no effect yet."""
        first, *rest = self.network.layers
        own = len(first) - len(self.signals)
        weights = dict(zip(self.signals, first[own:], strict=True))
        return Network([np.vstack([first[:own], *(weights.get(s, 0 * first[0]) for s in signals)]), *rest])

    def state(self) -> State:
        return vars(self) | {
            "network": {str(depth): layer for depth, layer in enumerate(self.network.layers)}
        }

    @classmethod
    def restored(cls, state: State) -> Self:
        parts: State = {
            "network": Network([state["network"][str(depth)] for depth in range(len(state["network"]))]),
            "signals": tuple(Signal(*signal) for signal in state["signals"]),
            "features": tuple(KeptFeature(*feature) for feature in state["features"]),
        }
        model = cls(**state | parts)
        if [layer.shape for layer in model.network_for([]).layers] != [
            layer.shape for layer in pretrained_network().layers
        ]:
            raise ValueError("the stored model was fitted on other features")
        return model


def flattened(features: Features, signals: Floats) -> tuple[Floats, Floats]:
    """The network's inputs and base forecasts, with a row for each horizon and row."""
    inputs, count = features.inputs, features.scale.size
    if len(signals):
        inputs = np.concatenate(
            [inputs, np.broadcast_to(SIGNAL_GAIN * signals[:, None], (len(signals), *features.scale.shape))]
        )
    return inputs.reshape(-1, count).T, features.base_forecasts.reshape(-1, count).T
