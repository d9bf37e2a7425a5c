"""Made-up hourly load, months long. The long-range networks learn from this alone, never from recordings."""

import numpy as np

from loadsel.arrays import Floats
from loadsel.forecast.pretrained.made_up_load import Dice, made_up_pool
from loadsel.times import DAY, HOUR, WEEK


def made_up_weeks(dice: Dice) -> Floats:
    """One series, with gaps."""
    if dice.chance(0.12):
        load = made_up_pool(dice, 1)[0]
    else:
        size = dice.between(0.3, 300) if dice.chance(0.55) else dice.between(100, 1e6)
        load = _head_count(dice, size * np.exp(_habits(dice) + _fortunes(dice, size)), size)
        for _ in range(dice.random.poisson(0.6)):  # outages
            down = dice.spells(dice.pulses(dice.between(4 * DAY, 60 * DAY)), dice.between(HOUR, 12 * HOUR), 0)
            load = load * (1 - np.minimum(down, 1) * dice.random.uniform(0.3, 1.3)).clip(0)
    is_lost = dice.random.random(dice.length) < dice.between(0.003, 0.2) * dice.chance(0.4)
    if dice.chance(0.3):
        is_lost |= dice.spells(dice.pulses(dice.between(3 * DAY, 30 * DAY)), 10 * HOUR, 0) > 0
    return np.where(is_lost, np.nan, load)


def _habits(dice: Dice) -> Floats:
    """The logarithm of what repeats by the day and by the week."""
    height = dice.between(0.12, 1.2)
    daily = dice.habit(DAY) + dice.between(0.02, 0.3) * dice.habit(DAY) * dice.wander(20 * DAY)
    habits = height * daily * (1 + dice.between(0.02, 0.2) * dice.wander(dice.between(DAY, 10 * DAY)))
    weekend = dice.lagging((dice.times % WEEK < dice.random.uniform(1.7, 2.6) * DAY) * 1.0, 3 * HOUR)
    if dice.chance(0.8):  # on holidays, every day is a little like the weekend
        holidays = dice.spells(dice.pulses(30 * DAY), dice.between(1.5 * DAY, 12 * DAY), 0.5).clip(0, 1)
        weekend = np.maximum(weekend, dice.lagging(holidays, 3 * HOUR) * dice.random.uniform(0.3, 1))
    weekly = dice.between(0.04, 0.45) * weekend * (dice.random.normal(0.8, 0.5) + 0.5 * dice.habit(DAY))
    weekly += dice.between(0.01, 0.1) * dice.habit(WEEK)
    weekly += dice.between(0.003, 0.05) * dice.habit(WEEK) * dice.habit(DAY)
    if dice.chance(0.3):  # a weekly update or gathering
        pulses = ((dice.times + dice.random.integers(WEEK)) % WEEK < HOUR) * dice.random.normal(0.5, 0.7)
        pulses *= np.exp(dice.between(0.1, 1) * dice.wander(DAY)) * dice.between(0.05, 1)
        weekly += dice.fading(pulses.clip(-2, 2), dice.between(HOUR, DAY))
    return np.asarray(habits + weekly * (1 + dice.between(0.05, 0.4) * dice.wander(WEEK)))


def _fortunes(dice: Dice, size: float) -> Floats:
    """The logarithm of what does not repeat: moods, updates and their fading. Small games swing more."""
    unrest = dice.between(0.35, 2.5) * (0.025 + 0.2 / (1 + size) ** 0.3)
    unrest *= 4 if dice.chance(0.06) else 1  # a craze
    fortunes = np.zeros(dice.length)
    for memory, share in ((dice.between(10 * DAY, 90 * DAY), 1.6), (dice.between(DAY / 2, 4 * DAY), 0.6)):
        wander = dice.wander(memory, dice.random.uniform(0, 0.8))
        fortunes += share * unrest * dice.between(0.3, 2) * dice.lagging(wander, memory / dice.between(4, 60))
    hours = dice.between(HOUR, 6 * HOUR)
    fortunes += 0.6 * unrest * dice.between(0.3, 2) * dice.wander(hours, dice.random.uniform(0, 0.6))
    for _ in range(dice.random.poisson(0.9)):
        pulses = dice.pulses(dice.between(15 * DAY, 150 * DAY)) * unrest * dice.between(1, 8)
        pulses *= dice.random.lognormal(0, 0.6, dice.length)
        if dice.chance(0.55):  # an update, which fades
            rush = np.log1p(dice.fading(pulses, dice.between(DAY / 2, 20 * DAY)))
        elif dice.chance(0.6):  # a holiday or a promotion, which ends
            rush = np.log1p(dice.spells(pulses, dice.between(6 * HOUR, 10 * DAY), 0.5))
        else:
            rush = np.cumsum(pulses * dice.random.choice([-1, 1], dice.length))
        fortunes += dice.lagging(rush, dice.between(HOUR / 2, 8 * HOUR))
    if dice.chance(0.5):  # it is on its way up or, more often, down
        growth = dice.between(0.15, 1.5) * min(unrest, 0.2) * (dice.wander(60 * DAY) - 0.4)
        fortunes += np.cumsum(growth) * HOUR / WEEK
    return fortunes


def _head_count(dice: Dice, mean: Floats, size: float) -> Floats:
    """Counts vary by their root, and a small lobby fills up or stays empty."""
    crowding = dice.between(0.5, 2.5)
    noise = dice.wander(dice.between(HOUR / 2, 3 * HOUR), dice.random.uniform(0, 0.5))
    heads = np.maximum(np.sqrt(mean) + crowding / 2 * noise, 0) ** 2
    if size < 60 and dice.chance(0.5):
        lure = dice.wander(dice.between(HOUR, 5 * HOUR)) + dice.between(0.7, 3) * np.log(mean / size)
        heads = (heads + dice.between(1, 15)) * np.clip(
            (lure - dice.random.uniform(-2, 1.5)) * dice.between(0.5, 5), 0, 1
        )
    if dice.chance(0.08):  # it closes, or takes a long break
        heads *= dice.spells(dice.pulses(40 * DAY), 10 * DAY, 0) == 0
    if dice.chance(0.15):
        heads = np.minimum(heads, np.quantile(heads, dice.random.uniform(0.7, 1)))
    readings = dice.random.choice([1, 2, 6])  # in an hour
    return np.asarray(np.rint(heads * readings) / readings)
