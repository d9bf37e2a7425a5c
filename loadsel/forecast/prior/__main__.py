"""Train the prior anew. Any change to the features needs this. It takes some minutes and 4 GB."""

import numpy as np

from loadsel.forecast.features import describe
from loadsel.forecast.model import flattened
from loadsel.forecast.network import Examples, Network
from loadsel.forecast.prior import WEIGHTS
from loadsel.forecast.prior.pools import made_up_past
from loadsel.times import DAY

POOLS, ROWS = 5000, 200
HIDDEN, STEPS, RATE, DECAY = (160, 80), 70_000, 2e-3, 0.05


def made_up_examples(random: np.random.Generator) -> Examples:
    past, known = made_up_past(random)
    slots, origins = random.choice(np.argwhere(known[:-1] if len(known) == 2 else known), ROWS).T
    furthest = min(288, DAY / past.clock.step)
    horizons = np.unique([random.integers(1, 4), random.integers(2, 17), int(furthest ** random.random())])
    features = describe(past, slots, origins, horizons)
    change = (past.read(slots, origins + horizons[:, None]) - features.last) / features.scale
    # Every series counts alike, but within one the wild moments count for more, as they do in its error.
    same_series = slots[:, None] == slots
    typical = features.scale @ same_series / same_series.sum(axis=0)
    weight = np.where(typical > 1e-9, (features.scale / typical) ** 0.8, 0)
    inputs, anchors = flattened(features, np.empty((0, ROWS), np.float32))
    return Examples(inputs, anchors, change.ravel(), weight.ravel()).rows(np.flatnonzero(~np.isnan(change)))


def main() -> None:
    random = np.random.default_rng(0)
    examples = Examples(
        *map(np.concatenate, zip(*(made_up_examples(random) for _ in range(POOLS)), strict=True))
    )
    network = Network.untrained(examples.inputs.shape[1], HIDDEN, examples.anchors.shape[1], random)
    network = network.trained(
        examples, STEPS, RATE, random, Network([0 * layer for layer in network.layers]), DECAY
    )
    np.savez_compressed(WEIGHTS, *(layer.astype(np.float16) for layer in network.layers))


if __name__ == "__main__":
    main()
