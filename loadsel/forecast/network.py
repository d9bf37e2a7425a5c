"""A small network that blends simple forecasts into a median, and says how far above it the bound lies.

It is written out in numpy because that keeps the daemon small, and the model a handful of plain arrays.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, nan_to_zero

UPPER = 0.95
BATCH, WARM_UP = 256, 5
MAX_GRADIENT = 8  # no one example may pull harder than this


class Examples(NamedTuple):
    inputs: Floats  # by example and feature
    base_forecasts: Floats  # NaN for one that is withheld
    change: Floats  # what happened
    weight: Floats

    def rows(self, which: Ints | slice) -> Self:
        return type(self)(*(column[which] for column in self))


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron's weights. Training gives a new one."""

    layers: list[Floats]  # each holds a row of biases, then a row of weights for each input

    @classmethod
    def untrained(
        cls, inputs: int, hidden: tuple[int, ...], base_forecasts: int, random: np.random.Generator
    ) -> Self:
        """A network that repeats the first base forecast."""
        sizes = (inputs, *hidden, base_forecasts + 2)
        layers = [random.normal(0, a**-0.5, (1 + a, b)).astype(np.float32) for a, b in pairwise(sizes)]
        layers[-1][:] = 0
        layers[-1][0, [0, -1]] = 3, 1
        return cls(layers)

    def predict(self, inputs: Floats, base_forecasts: Floats) -> tuple[Floats, Floats]:
        """The median change, and the distance from it to the upper bound."""
        return _heads(self._activations(inputs)[-1], base_forecasts)[:2]

    def part(self, inputs: Mask, base_forecasts: Mask) -> Self:
        """A smaller network that acts as this one would if the rest were withheld."""
        first, *middle, last = self.layers
        return type(self)([first[np.r_[True, inputs]], *middle, last[:, np.r_[base_forecasts, True, True]]])

    def with_part(self, part: Self, inputs: Mask, base_forecasts: Mask) -> Self:
        """This network, with the weights of a `part` put back."""
        first, last = self.layers[0].copy(), self.layers[-1].copy()
        first[np.r_[True, inputs]], *middle, last[:, np.r_[base_forecasts, True, True]] = part.layers
        return type(self)([first, *middle, last])

    def losses(self, examples: Examples) -> Floats:
        """Each example's absolute error of the median, plus pinball loss of the bound."""
        median, spread = self.predict(examples.inputs, examples.base_forecasts)
        over = examples.change - median - spread
        return np.asarray(np.abs(examples.change - median) + over * (UPPER - (over < 0)))

    def trained(
        self,
        examples: Examples,
        steps: int,
        rate: float,
        random: np.random.Generator,
        reference: Self,
        regularisation: float,
    ) -> Self:
        """A copy after some steps of Adam, at a rate that falls to zero, regularised towards `reference`."""
        network = type(self)([layer.copy() for layer in self.layers])
        means, squares = ([np.zeros_like(layer) for layer in self.layers] for _ in range(2))
        chances = examples.weight.astype(np.float64)
        draws = random.choice(len(chances), (steps, BATCH), p=chances / chances.sum())
        for step, draw in enumerate(draws, start=1):
            learning_rate = rate * min(step / WARM_UP, 1 - step / (steps + 1))
            unbiased = learning_rate * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            gradients = network._gradients(examples.rows(draw))
            for layer, start, gradient, mean, square in zip(
                network.layers, reference.layers, gradients, means, squares, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 + 1e-12 - square)
                layer -= unbiased * mean / np.sqrt(square) + learning_rate * regularisation * (layer - start)
        return network

    def _activations(self, inputs: Floats) -> list[Floats]:
        activations = [inputs]
        for layer in self.layers:
            sums = activations[-1] @ layer[1:]
            sums += layer[0]
            activations.append(sums if layer is self.layers[-1] else np.maximum(sums, 0, out=sums))
        return activations

    def _gradients(self, examples: Examples) -> list[Floats]:
        """Of `losses`, except that the bound does not pull at the median."""
        *activations, outputs = self._activations(examples.inputs)
        median, spread, shares = _heads(outputs, examples.base_forecasts)
        on_median = np.sign(median - examples.change)
        on_upper = (median + spread > examples.change) - np.float32(UPPER)
        blend = (median - outputs[:, -2])[:, None]
        on_shares = on_median[:, None] * shares * (nan_to_zero(examples.base_forecasts) - blend)
        # Capping the bound's slope itself would favour hits over misses, and so lower the quantile.
        on_spread = on_upper * np.minimum(spread, MAX_GRADIENT)
        slope = np.column_stack([np.clip(on_shares, -MAX_GRADIENT, MAX_GRADIENT), on_median, on_spread])
        gradients = []
        for layer, activation in zip(self.layers[::-1], activations[::-1], strict=True):
            gradients.append(np.vstack([slope.sum(axis=0), activation.T @ slope]))
            if layer is not self.layers[0]:
                slope = slope @ layer[1:].T * (activation > 0)
        return gradients[::-1]


def _heads(outputs: Floats, base_forecasts: Floats) -> tuple[Floats, Floats, Floats]:
    shares = np.exp(np.clip(outputs[:, :-2], -25, 25)) * ~np.isnan(base_forecasts)
    shares /= np.einsum("ij->i", shares)[:, None]
    median = np.einsum("ij,ij->i", shares, nan_to_zero(base_forecasts)) + outputs[:, -2]
    return median, np.exp(np.clip(outputs[:, -1], -20, 8)), shares
