"""Made-up load of many kinds. Pretraining learns from this alone, never from recordings."""

import numpy as np
from scipy.signal import lfilter

from loadsel.arrays import Floats
from loadsel.times import DAY, HOUR, MINUTE, WEEK

SCHEDULES = (
    np.array([5, 10, 15, 20, 30, 30, 60, 60, 60, 60, 120, 180, 240, 360, 720, 1440, 1440, 10080]) * MINUTE
)


class Dice:
    """Draws the parts of series of `length` points, `every` milliseconds apart."""

    def __init__(self, random: np.random.Generator, length: int, every: int) -> None:
        self.random, self.length, self.every = random, length, every
        self.times = np.arange(length) * every + random.integers(WEEK)

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def between(self, low: float, high: float) -> float:
        """Uniform on a logarithmic scale."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def fading(self, pulses: Floats, memory: float) -> Floats:
        return np.asarray(lfilter([1], [1, -np.exp(-self.every / memory)], pulses))

    def lagging(self, values: Floats, memory: float) -> Floats:
        return np.asarray(
            values[0] - np.expm1(-self.every / memory) * self.fading(values - values[0], memory)
        )

    def wander(self, memory: float, tails: float = 0) -> Floats:
        """Noise of unit spread that forgets in about `memory`."""
        shocks = self.random.standard_normal(self.length)
        if tails:
            shocks *= np.exp(tails * self.random.standard_normal(self.length) - tails**2)
        shocks[1:] *= np.sqrt(-np.expm1(-2 * self.every / memory))
        return self.fading(shocks, memory)

    def pulses(self, wait: float) -> Floats:
        return (self.random.random(self.length) < self.every / wait).astype(float)

    def spells(self, pulses: Floats, lasting: float, regularity: float) -> Floats:
        """Each pulse held for about `lasting`."""
        starts = np.flatnonzero(pulses)
        lengths = np.ceil(lasting / self.every * self.random.lognormal(0, 1 - regularity, len(starts)))
        ends = np.minimum(starts + lengths.astype(int), self.length)
        return np.cumsum(pulses - np.bincount(ends, pulses[starts], self.length + 1)[:-1]).round(9)

    def habit(self, period: int) -> Floats:
        """A repeating shape of about unit spread."""
        harmonics = np.arange(1, 49)
        sizes = self.random.normal(size=(2, 48)) / harmonics ** self.random.uniform(1.2, 2.6)
        sizes[:, 0] /= np.hypot(*sizes[:, 0])
        shape = np.fft.irfft(np.append(0, sizes[0] + 1j * sizes[1]), 1440) * 1000
        return np.interp(self.times % period, np.arange(1441) * period / 1440, np.append(shape, shape[0]))


def made_up_pool(dice: Dice, servers: int) -> Floats:
    """Load by server and point."""
    is_machines = dice.chance(0.3)
    shared, size = _interest(dice, is_machines), dice.between(0.3, 1e6)
    kinship, outages = dice.random.uniform(0.2, 1) if dice.chance(0.8) else 0, _outages(dice)
    pool = []
    for _ in range(servers):
        interest = np.exp(kinship * shared + (1 - kinship) * _interest(dice, is_machines))
        load = (
            _machine(dice, interest) if is_machines else _players(dice, interest, size * dice.between(0.2, 5))
        )
        load = load * (outages if dice.chance(0.5) else _outages(dice))
        pool.append(load if is_machines else np.rint(load))
    return np.array(pool)


def _interest(dice: Dice, is_machines: bool) -> Floats:
    """The logarithm of slowly changing demand."""
    daily = dice.habit(DAY) * (dice.between(0.02, 0.7) if is_machines else dice.random.uniform(0.1, 0.9))
    weekend = dice.lagging((dice.times % WEEK < 2 * DAY).astype(float), 3 * HOUR)
    interest = daily * (1 + dice.between(0.02, 0.3) * dice.wander(2 * DAY))
    interest += weekend * dice.between(0.03, 0.4) * (dice.random.normal(0.5) + 0.7 * dice.habit(DAY))
    interest += dice.between(0.005, 0.1) * dice.habit(WEEK) * np.sin(dice.times * (2 * np.pi / DAY))
    for memory, largest in ((dice.between(DAY, 5 * DAY), 0.4), (dice.between(HOUR, 8 * HOUR), 0.25)):
        interest += dice.between(largest / 30, largest) * dice.lagging(dice.wander(memory), memory / 6)
    if dice.chance(0.3):
        jumps = dice.pulses(dice.between(DAY / 2, 10 * DAY)) * dice.random.normal(0, 0.4, dice.length)
        interest += dice.lagging(dice.fading(jumps, 4 * DAY), dice.between(MINUTE, HOUR))
    return np.asarray(interest * (0.1 if is_machines and dice.chance(0.4) else 1))


def _players(dice: Dice, interest: Floats, size: float) -> Floats:
    session = dice.between(8 * MINUTE, 3 * HOUR)
    mean = size * interest
    for _ in range(dice.random.poisson(0.9)):
        mean *= np.exp(
            dice.between(0.003, 0.7) * dice.random.choice([1, 1, -0.7]) * np.minimum(_schedule(dice), 3)
        )
    if dice.chance(0.35):
        mean *= 1 + _bursts(dice, dice.between(0.03, 2), dice.between(4 * HOUR, 5 * DAY))
    if dice.chance(0.2):
        mean *= _rounds(dice)
    if dice.chance(0.7):
        churn = dice.lagging(
            dice.wander(session, dice.random.uniform(0, 0.9)), session * dice.between(0.01, 0.4)
        )
        mean *= np.exp(dice.between(0.001, 0.15) * churn)
    # Head counts vary by their root, more so when friends come in groups; small ones often hit zero.
    crowding = dice.between(0.5, 1.6 if size > 50 else 2.5)
    heads = (
        np.maximum(np.sqrt(mean) + crowding / 2 * dice.wander(session, dice.random.uniform(0, 0.6)), 0) ** 2
    )
    if size < 60 and dice.chance(0.5):  # a lobby that fills up, or stays empty
        lure = (
            dice.wander(dice.between(20 * MINUTE, 5 * HOUR)) + np.log(interest) - dice.random.uniform(-0.5, 2)
        )
        heads = (heads + dice.between(1, 15)) * np.clip(lure * dice.between(1, 8), 0, 1)
    if dice.chance(0.3):
        heads *= np.exp(dice.between(0.001, 0.05) * dice.wander(1, 0.7))
    return np.minimum(heads, np.quantile(heads, dice.random.uniform(0.6, 1))) if dice.chance(0.15) else heads


def _machine(dice: Dice, interest: Floats) -> Floats:
    load = interest.copy()
    for _ in range(dice.random.poisson(1.3)):
        load += dice.between(0.03, 10) * _schedule(dice) * (interest if dice.chance(0.4) else 1)
    for _ in range(dice.random.poisson(1.0)):
        load += _bursts(dice, dice.between(0.1, 30), dice.between(10 * dice.every, 2000 * dice.every))
    unrest = np.exp(dice.random.uniform(0, 0.6) * dice.wander(100 * dice.every))
    noise = dice.between(0.005, 0.3) * dice.wander(
        dice.every * dice.between(0.1, 1), dice.random.uniform(0, 0.7)
    )
    noise += dice.between(0.003, 0.2) * dice.wander(
        dice.every * dice.between(2, 60), dice.random.uniform(0, 1)
    )
    load += load ** dice.random.uniform(0.3, 1) * np.expm1(np.clip(noise * unrest, -2, 2))
    if dice.chance(0.25):
        load = np.minimum(load, np.quantile(load, dice.random.uniform(0.85, 1)))
    grain = dice.between(0.001, 0.15)
    return np.maximum(np.rint(load / grain) * grain, 0)


def _schedule(dice: Dice) -> Floats:
    """Something that happens by the clock, at a height of about 1."""
    period = int(dice.random.choice(SCHEDULES[2 * dice.every <= SCHEDULES]))
    if dice.chance(0.2):
        period = int(dice.every * dice.between(4, 100))
    if dice.chance(0.2):
        return np.abs(dice.habit(period))
    slip = dice.wander(period * dice.between(1, 100)) * dice.every * dice.between(0.1, 10) * dice.chance(0.3)
    pulses = (
        np.diff(np.maximum.accumulate((dice.times + slip + dice.random.integers(period)) // period)) > 0
    ) * 1.0
    pulses = np.append(0, pulses) * np.exp(
        dice.between(0.02, 0.6) * dice.wander(period * dice.between(0.3, 10))
    )
    if dice.chance(0.3):
        pulses *= dice.wander(period * dice.between(0.2, 30)) < dice.random.uniform(0, 2)
    return _shaped(
        dice, pulses, min(period / 2, dice.between(dice.every / 2, max(period / 3, dice.every))), 0.9
    )


def _bursts(dice: Dice, height: float, wait: float) -> Floats:
    pulses = dice.pulses(wait) * height * dice.random.lognormal(0, dice.random.uniform(0.05, 1), dice.length)
    if dice.chance(0.3):
        pulses *= dice.wander(20 * wait) > 0.3
    lasting = min(wait / 3, dice.every * dice.between(0.3, 150))
    return _shaped(dice, pulses, lasting, dice.random.uniform(-0.5, 0.8))


def _shaped(dice: Dice, pulses: Floats, lasting: float, regularity: float) -> Floats:
    shape = dice.fading(pulses, lasting) if dice.chance(0.45) else dice.spells(pulses, lasting, regularity)
    return dice.lagging(shape, lasting * dice.between(0.03, 0.7)) if dice.chance(0.5) else shape


def _rounds(dice: Dice) -> Floats:
    """Matches of uneven length, which lose players until the next one begins."""
    usual = max(dice.between(20 * MINUTE, 3 * HOUR), 3 * dice.every) / dice.every
    ends = np.cumsum(
        usual * dice.random.lognormal(0, dice.random.uniform(0.1, 0.5), int(2 * dice.length / usual) + 9)
    )
    points = np.arange(dice.length)
    age = (points - np.append(0, ends)[np.searchsorted(ends, points)]) / usual
    return np.exp(-dice.between(0.03, 0.4) * dice.lagging(age, dice.every * usual / 10))


def _outages(dice: Dice) -> Floats:
    """The share of load that crashes, restarts and readings of zero leave."""
    left = np.ones(dice.length)
    for _ in range(dice.random.poisson(0.8)):
        lasting = dice.between(MINUTE, 4 * HOUR)
        pulses = dice.pulses(max(dice.between(5 * HOUR, 10 * DAY), 30 * lasting))
        down = np.minimum(dice.spells(pulses, lasting, 0), 1)
        if dice.chance(0.65):  # most players return soon, and the rest trickle back
            soon = dice.between(3 * MINUTE, 30 * MINUTE)
            down = (
                0.75 * np.minimum(dice.fading(down, soon), 1) + np.minimum(dice.fading(down, 4 * soon), 1) / 4
            )
        left *= 1 - down * (1 if dice.chance(0.5) else dice.between(0.05, 1))
    return left
