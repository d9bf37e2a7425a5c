"""Train the long-range networks on made-up load. Run this after any change to their features."""

import numpy as np

from loadsel.forecast.long_range.features import FURTHEST, WINDOW, build_features
from loadsel.forecast.long_range.made_up_weeks import made_up_weeks
from loadsel.forecast.long_range.model import SIDES, WEIGHTS
from loadsel.forecast.network import Examples, Network
from loadsel.forecast.pretrained.made_up_load import Dice
from loadsel.times import HOUR

BATCHES, SERIES, ORIGINS, TARGETS = 1000, 32, 4, 12
SPREAD_OVER = 6 * 168  # hours
HIDDEN, TRAINING_STEPS, RATE, DECAY = (96, 48), 50_000, 2e-3, 0.05


def made_up_examples(random: np.random.Generator) -> Examples:
    length = WINDOW + SPREAD_OVER + FURTHEST
    load = np.array([made_up_weeks(Dice(random, length, HOUR)) for _ in range(SERIES)], np.float32)
    series = np.repeat(np.arange(SERIES), ORIGINS)[:, None]
    origins = WINDOW - 1 + random.integers(SPREAD_OVER, size=series.shape)
    ages = np.where(random.random(series.shape) < 0.35, WINDOW, WINDOW * random.random(series.shape) ** 1.3)
    back = np.arange(1 - WINDOW, 1)
    window = np.where(-back <= ages, load[series, origins + back], np.nan)
    is_usable = np.nansum(window, axis=1) > 0
    series, origins, window = series[is_usable], origins[is_usable], window[is_usable]

    ahead = random.integers(1, 1 + random.choice([24, 168, 168, 168, FURTHEST], TARGETS))
    features = build_features(window, ahead)
    change = (load[series, origins + ahead] - features.centre) / features.scale
    # Every series counts alike, but within one the busy hours count for more, as they do in its error.
    typical = (series == series.T) @ features.scale.mean(axis=1) / (series == series.T).sum(axis=1)
    weight = (features.scale / typical[:, None]) ** 0.8
    examples = Examples(features.inputs, features.base_forecasts, change.ravel(), weight.ravel())
    return examples.rows(np.flatnonzero(~np.isnan(change)))


def trained(examples: Examples, sign: int, random: np.random.Generator) -> Network:
    inputs, base_forecasts, change, weight = examples
    network = Network.untrained(inputs.shape[1], HIDDEN, base_forecasts.shape[1], random)
    signed = Examples(inputs, sign * base_forecasts, sign * change, weight)
    return network.trained(
        signed, TRAINING_STEPS, RATE, random, Network([0 * layer for layer in network.layers]), DECAY
    )


def main() -> None:
    random = np.random.default_rng(0)
    batches = (made_up_examples(random) for _ in range(BATCHES))
    examples = Examples(*(np.ascontiguousarray(np.concatenate(part)) for part in zip(*batches, strict=True)))
    layers = {
        f"{side}_{depth}": layer.astype(np.float16)
        for side, sign in SIDES.items()
        for depth, layer in enumerate(trained(examples, sign, random).layers)
    }
    np.savez_compressed(WEIGHTS, allow_pickle=False, **layers)


if __name__ == "__main__":
    main()
