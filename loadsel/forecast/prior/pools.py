"""Made-up pools, sampled as unevenly as real ones, and seen as the features see them."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask
from loadsel.forecast.cells import Reader
from loadsel.forecast.clock import Clock
from loadsel.forecast.past import Past
from loadsel.forecast.prior.series import Dice, made_up_pool
from loadsel.telemetry.totals import CARRY, pool_total
from loadsel.times import DAY, MINUTE

STEPS = np.array([0.25, 1, 1, 2, 5, 5, 5, 5, 10, 10, 15, 15, 30, 60]) * MINUTE
MOST_POINTS = 16_000


def made_up_past(random: np.random.Generator) -> tuple[Past, Mask]:
    """A pool's past, and which of its cells hold a reading. The last slot is the pool's total."""
    step, points = int(random.choice(STEPS)), int(random.choice([1, 1, 4]))
    days = random.uniform(8, 28) if random.random() < 0.6 else random.uniform(0.2, 8)
    length = int(np.clip(days * DAY / step, 100, MOST_POINTS // points))
    load = made_up_pool(Dice(random, length * points, step // points), int(random.choice([1, 3, 5, 8])))
    load = load.reshape(len(load), length, points)
    sampled = _sampled(Dice(random, length, step), load.shape)

    count = np.where(sampled.any(axis=-1), sampled.sum(axis=-1), np.nan)
    mean = (load * sampled).sum(axis=-1) / count
    phase = sampled @ ((np.arange(points) + 0.5) / points) / count
    last = np.take_along_axis(load, (points - 1 - sampled[..., ::-1].argmax(axis=-1))[..., None], -1)[..., 0]
    total = pool_total(np.pad(mean, ((0, 0), (CARRY, 0)), constant_values=np.nan), counts_sessions=False)
    cells, nothing = np.vstack([mean, total]), np.full(length, np.nan)
    past = Past(
        read=_reader(cells),
        clock=Clock(step, "UTC"),
        pool_of=lambda slots: np.full(len(slots), len(load)),
        phase=_reader(np.vstack([phase, nothing])),
        lead=_reader(np.vstack([last - mean, nothing])),
    )
    return past, ~np.isnan(cells)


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


def _reader(cells: Floats) -> Reader:
    padded = np.pad(cells.astype(np.float32), ((0, 0), (1, 1)), constant_values=np.nan)

    def read(slots: Ints, steps: Ints) -> Floats:
        return np.asarray(padded.take(slots * padded.shape[1] + np.clip(steps + 1, 0, padded.shape[1] - 1)))

    return read
