"""A small network that blends simple forecasts into a median, and says how far above it the bound lies.

It is written out in numpy because that keeps the daemon small, and the model a handful of plain arrays.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints

UPPER = 0.95
HIDDEN = (64, 64)
BATCH = 256


class Examples(NamedTuple):
    inputs: Floats
    anchors: Floats
    change: Floats  # what happened
    weight: Floats

    def rows(self, which: Ints | slice) -> Self:
        return type(self)(*(column[which] for column in self))


@dataclass(frozen=True)
class Network:
    layers: list[Floats]  # each holds its weights, then a last row of biases

    @classmethod
    def untrained(cls, inputs: int, anchors: int, random: np.random.Generator) -> Self:
        """A network that repeats the first anchor."""
        sizes = (inputs, *HIDDEN, anchors + 2)
        layers = [random.normal(0, a**-0.5, (a + 1, b)).astype(np.float32) for a, b in pairwise(sizes)]
        layers[-1][:] = 0
        layers[-1][-1, [0, -1]] = 3, 1
        return cls(layers)

    def predict(self, inputs: Floats, anchors: Floats) -> tuple[Floats, Floats]:
        """The median change, and the distance from it to the upper bound."""
        return _heads(self._activations(inputs)[-1], anchors)[:2]

    def loss(self, examples: Examples) -> float:
        median, spread = self.predict(examples.inputs, examples.anchors)
        miss, over = examples.change - median, examples.change - median - spread
        return float(examples.weight @ (np.abs(miss) + np.maximum(UPPER * over, (UPPER - 1) * over)))

    def trained(self, examples: Examples, steps: int, rate: float, random: np.random.Generator) -> Self:
        """A copy after some steps of Adam, at a rate that falls to zero."""
        network = type(self)([layer.copy() for layer in self.layers])
        means, squares = ([np.zeros_like(layer) for layer in self.layers] for _ in range(2))
        for step in range(1, steps + 1):
            gradients = network._gradients(examples.rows(random.integers(len(examples.change), size=BATCH)))
            pace = rate * (1 - step / (steps + 1)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for layer, gradient, mean, square in zip(network.layers, gradients, means, squares, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                layer -= pace * mean / (np.sqrt(square) + 1e-8)
        return network

    def _activations(self, inputs: Floats) -> list[Floats]:
        activations = [inputs]
        for layer in self.layers:
            sums = activations[-1] @ layer[:-1] + layer[-1]
            activations.append(sums if layer is self.layers[-1] else np.maximum(sums, 0))
        return activations

    def _gradients(self, examples: Examples) -> list[Floats]:
        *activations, outputs = self._activations(examples.inputs)
        median, spread, shares = _heads(outputs, examples.anchors)
        on_median = examples.weight * np.sign(median - examples.change)
        on_upper = examples.weight * ((median + spread > examples.change) - np.float32(UPPER))
        blend = (median - outputs[:, -2])[:, None]
        slope = np.column_stack(
            [on_median[:, None] * shares * (examples.anchors - blend), on_median, on_upper * spread]
        )
        gradients = []
        for layer, activation in zip(self.layers[::-1], activations[::-1], strict=True):
            gradients.append(np.vstack([activation.T @ slope, slope.sum(axis=0)]))
            slope = slope @ layer[:-1].T * (activation > 0)
        return gradients[::-1]


def _heads(outputs: Floats, anchors: Floats) -> tuple[Floats, Floats, Floats]:
    shares = np.exp(outputs[:, :-2] - outputs[:, :-2].max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return (shares * anchors).sum(axis=1) + outputs[:, -2], np.exp(np.minimum(outputs[:, -1], 8)), shares
