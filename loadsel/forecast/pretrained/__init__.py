"""The network that loadsel starts from, trained on made-up load by running this package."""

from functools import cache
from pathlib import Path

import numpy as np

from loadsel.forecast.network import Network

WEIGHTS = Path(__file__).with_name("weights.npz")


@cache
def pretrained_network() -> Network:
    with np.load(WEIGHTS) as layers:
        return Network([layer.astype(np.float32) for layer in layers.values()])
