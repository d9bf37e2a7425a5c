"""The fleet's one model: the features and signals that were kept, and the network that runs on them."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, State
from loadsel.forecast.features import Features, layout
from loadsel.forecast.features.catalog import CATALOG, EVERY_FEATURE
from loadsel.forecast.network import Network
from loadsel.forecast.pretrained import pretrained_network
from loadsel.forecast.signals.regression import Signal


class KeptFeature(NamedTuple):
    name: str
    metric: str
    importance: float  # its share of all the kept features' gains
    lead: int  # how long before load a signal moves; 0 for a feature of load itself
    stability: float  # the share of recent selections that chose it
    gain: float  # the share of the error that it removes, beside the others


@dataclass(frozen=True)
class Model:
    network: Network = field(default_factory=pretrained_network)  # with weights for every feature
    own_features: frozenset[str] = EVERY_FEATURE  # those of load's own history that are computed
    signals: tuple[Signal, ...] = ()
    features: tuple[KeptFeature, ...] = ()  # both of those, best first
    fitted_at: int | None = None  # None while it is as pretrained
    chosen_at: int = 0  # when its own features were chosen
    chosen_on: int = 0  # the steps of history that there were then
    stability: dict[str, float] = field(default_factory=dict)  # by name, of features chosen lately
    selector_memory: State = field(default_factory=dict)

    @cached_property
    def network_in_use(self) -> Network:
        return self.network.part(*layout(self.own_features))

    def predict(self, features: Features) -> tuple[Floats, Floats]:
        """From load alone: the median, and the distance from it to the upper bound, by horizon and row."""
        outputs = self.network_in_use.predict(*features.flattened())
        change, spread = (output.reshape(features.scale.shape) * features.scale for output in outputs)
        return np.maximum(features.last + change, 0), np.maximum(spread, features.least_spread)

    def state(self) -> State:
        return {part.name: getattr(self, part.name) for part in fields(self)} | {
            "network": {str(depth): layer for depth, layer in enumerate(self.network.layers)},
            "own_features": sorted(self.own_features),
        }

    @classmethod
    def restored(cls, state: State) -> Self:
        state = state if "own_features" in state else _upgraded(state)
        parts: State = {
            "network": Network([state["network"][str(depth)] for depth in range(len(state["network"]))]),
            "own_features": frozenset(state["own_features"]),
            "signals": tuple(Signal(*signal) for signal in state["signals"]),
            "features": tuple(KeptFeature(*feature) for feature in state["features"]),
        }
        model = cls(**state | parts)
        shapes, wanted = ([layer.shape for layer in each.network.layers] for each in (model, cls()))
        if shapes != wanted or not model.own_features <= EVERY_FEATURE:
            raise ValueError("the stored model was fitted on other features")
        return model


def _upgraded(state: State) -> State:
    """A model of format 1 used every feature, and its network's last inputs were signals."""
    first, signals = state["network"]["0"], {metric for metric, _ in state["signals"]}
    loads = {metric for _, metric, *_ in state["features"]} - signals
    return {
        "network": state["network"] | {"0": first[: len(first) - len(state["signals"])]},
        "own_features": EVERY_FEATURE,
        "signals": [],
        "features": [(f"{load}:{n}", load, 1 / len(CATALOG), 0, 1.0, 0.0) for load in loads for n in CATALOG],
        "fitted_at": state["fitted_at"],
    }
