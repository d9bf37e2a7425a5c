"""Pretrain the network. Any change to the features needs this. It takes some minutes and 4 GB."""

import argparse

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, ReadCells, carried_forward
from loadsel.clock import Clock
from loadsel.forecast.features import build_features, layout
from loadsel.forecast.features.catalog import CATALOG, REQUIRED
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.network import Examples, Network
from loadsel.forecast.pretrained import WEIGHTS, pretrained_network
from loadsel.forecast.pretrained.made_up_load import Dice, made_up_pool
from loadsel.telemetry.history import STALE_STEPS
from loadsel.times import DAY, MINUTE

POOLS, ROWS = 5000, 200
HIDDEN, TRAINING_STEPS, RATE, DECAY = (160, 80), 70_000, 2e-3, 0.05
STEPS = np.array([0.25, 1, 1, 2, 5, 5, 5, 5, 10, 10, 15, 15, 30, 60]) * MINUTE
MAX_POINTS = 16_000
COMPLETE_SHARE = 0.2  # of the examples keep every feature
REQUIRED_KEPT = 0.98  # a required feature is withheld only to measure its gain


def made_up_examples(random: np.random.Generator) -> Examples:
    reader, known = made_up_history(random)
    slots, origins = random.choice(np.argwhere(known[:-1] if len(known) == 2 else known), ROWS).T
    furthest = min(288, DAY / reader.clock.step)
    horizons = np.unique([random.integers(1, 4), random.integers(2, 17), int(furthest ** random.random())])
    features = build_features(reader, slots, origins, horizons)
    change = (reader.read(slots, origins + horizons[:, None]) - features.last) / features.scale
    # Every series counts alike, but within one the wild moments count for more, as they do in its error.
    same_series = slots[:, None] == slots
    typical = features.scale @ same_series / same_series.sum(axis=0)
    weight = np.where(typical > 1e-9, (features.scale / typical) ** 0.8, 0)
    inputs, base_forecasts = features.flattened()
    return Examples(inputs, base_forecasts, change.ravel(), weight.ravel()).rows(
        np.flatnonzero(~np.isnan(change))
    )


def with_dropout(examples: Examples, random: np.random.Generator) -> Examples:
    """Features withheld at random, so that the network learns to run on any that the selector keeps."""
    count = len(examples.change)
    chance = np.where(random.random(count) < COMPLETE_SHARE, 1, random.uniform(0.15, 0.9, count))
    inputs, base_forecasts = examples.inputs.copy(), examples.base_forecasts.copy()
    for name in CATALOG:
        withheld = random.random((count, 1)) > (REQUIRED_KEPT if name in REQUIRED else chance[:, None])
        other_inputs, other_forecasts = layout(frozenset(CATALOG) - {name})
        inputs[withheld & ~other_inputs], base_forecasts[withheld & ~other_forecasts] = 0, np.nan
    return examples._replace(inputs=inputs, base_forecasts=base_forecasts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="start from the present weights")
    resume, random = parser.parse_args().resume, np.random.default_rng(0)
    pools = (with_dropout(made_up_examples(random), random) for _ in range(POOLS))
    examples = Examples(*map(np.concatenate, zip(*pools, strict=True)))
    untrained = Network.untrained(examples.inputs.shape[1], HIDDEN, examples.base_forecasts.shape[1], random)
    network, rate = (pretrained_network(), RATE / 2) if resume else (untrained, RATE)
    network = network.trained(
        examples, TRAINING_STEPS, rate, random, Network([0 * layer for layer in network.layers]), DECAY
    )
    if resume:  # the mean of two related networks does more evenly across fleets than either
        pairs = zip(network.layers, pretrained_network().layers, strict=True)
        network = Network([(after + before) / 2 for after, before in pairs])
    np.savez_compressed(WEIGHTS, *(layer.astype(np.float16) for layer in network.layers))


def made_up_history(random: np.random.Generator) -> tuple[HistoryReader, Mask]:
    """A pool's past, and which of its cells hold a reading. The last slot is the pool's total."""
    step, points = int(random.choice(STEPS)), int(random.choice([1, 1, 4]))
    days = random.uniform(8, 28) if random.random() < 0.6 else random.uniform(0.2, 8)
    length = int(np.clip(days * DAY / step, 100, MAX_POINTS // points))
    load = made_up_pool(Dice(random, length * points, step // points), int(random.choice([1, 3, 5, 8])))
    load = load.reshape(len(load), length, points)
    sampled = _sampled(Dice(random, length, step), load.shape)

    count = np.where(sampled.any(axis=-1), sampled.sum(axis=-1), np.nan)
    mean = (load * sampled).sum(axis=-1) / count
    phase = sampled @ ((np.arange(points) + 0.5) / points) / count
    last = np.take_along_axis(load, (points - 1 - sampled[..., ::-1].argmax(axis=-1))[..., None], -1)[..., 0]
    standing = np.nansum(carried_forward(mean, STALE_STEPS), axis=0)  # a gap is bridged, unless it is large
    total = np.where(np.isnan(mean).all(axis=0) | (2 * np.nansum(mean, axis=0) < standing), np.nan, standing)
    cells, nothing = np.vstack([mean, total]), np.full(length, np.nan)
    reader = HistoryReader(
        read=_reader(cells),
        clock=Clock(step, "UTC"),
        pool_of=lambda slots: np.full(len(slots), len(load)),
        phase=_reader(np.vstack([phase, nothing])),
        lead=_reader(np.vstack([last - mean, nothing])),
    )
    return reader, ~np.isnan(cells)


def _sampled(dice: Dice, shape: tuple[int, ...]) -> Mask:
    """Which points are reported: all of them, or one a step or so, less the gaps."""
    _, length, points = shape
    sampled = np.ones(shape, bool)
    if points > 1 and dice.chance(0.6):
        wobble = dice.between(0.1, 0.5) * dice.wander(dice.every * dice.between(0.3, 5))
        chosen = ((np.arange(length) + 0.5 + wobble) * points).astype(int)
        sampled &= np.isin(np.arange(length * points), chosen).reshape(length, points)
    if dice.chance(0.4):
        sampled &= (dice.random.random(shape[dice.chance(0.5) : 2]) > dice.between(0.005, 0.25))[..., None]
    if dice.chance(0.3):
        sampled &= (dice.spells(dice.pulses(5 * DAY), 20 * dice.every, 0) == 0)[:, None]
    return sampled


def _reader(cells: Floats) -> ReadCells:
    padded = np.pad(cells.astype(np.float32), ((0, 0), (1, 1)), constant_values=np.nan)

    def read(slots: Ints, steps: Ints) -> Floats:
        return np.asarray(padded.take(slots * padded.shape[1] + np.clip(steps + 1, 0, padded.shape[1] - 1)))

    return read


if __name__ == "__main__":
    main()
