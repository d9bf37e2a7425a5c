"""The one estimate of a pool's demand, which both forecasts and plans use.

It weighs the load that is reported against what was expected before anything changed, and against the seats.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, lower_median
from loadsel.settings import PoolSettings
from loadsel.telemetry.batch import STATES
from loadsel.times import DAY, MINUTE

FULL = (0.998, 1.02)  # load as a share of the seats; above this range, capacity is clearly not enforced
NOTABLE_SILENCE = 0.02  # as a share of the pool's load
NOTABLE_DROP = 0.2
DROP_ERRORS = 2.5  # a drop is also this many times the expectation's usual error
MIN_SILENCE, MAX_SILENCE = 15 * MINUTE, DAY
ERROR_AGE, MAX_DOUBT = 30 * MINUTE, 0.25  # the usual error is that of an expectation this old


class Cause(Enum):
    MEASURED = auto()
    SILENCE = auto()  # telemetry is lost, or servers crashed and their players will be back
    OUTAGE = auto()
    FULL = auto()


class Report(NamedTuple):
    """What a pool's servers are reporting."""

    load: float
    servers: int  # that were heard
    occupancy: float  # see `occupancy`
    silent: float  # the share of the last trusted total that was on servers now unheard
    arrived: float  # the load of the servers that are new since then


@dataclass(frozen=True)
class Expectation:
    """What the last trusted steps, and the pool's usual day, say that the load should be. NaN if nothing."""

    recent: float  # judged by the last trusted step
    settled: float  # judged by the last trusted hour, so that a slow fall cannot drag it down
    age: int  # the time since the last trusted step
    is_held: bool  # whether demand has been inferred since
    usual_error: float  # as a share
    least_drop: float  # smaller ones are chance


class Estimate(NamedTuple):
    cause: Cause
    load: float  # how many are probably playing
    demand: float  # how many want to play; when the pool is full, at least this many
    doubt: float = 0  # the share by which that may be too low


def estimate(report: Report, expected: Expectation, max_hold: int) -> Estimate:
    load, recent = report.load, expected.recent
    is_full = FULL[0] <= report.occupancy <= FULL[1]
    gap, silent = recent - load, report.silent * recent
    doubt = min(MAX_DOUBT, expected.usual_error * math.sqrt(expected.age / ERROR_AGE))

    # New servers may have replaced the silent ones. Once a hold has begun, their load counts as growth.
    missing = silent if expected.is_held else silent - report.arrived
    if missing > NOTABLE_SILENCE * recent and gap > 0:
        if is_full:  # the missing players could not have moved to full servers, so count them all
            return Estimate(Cause.SILENCE, load + silent, load + silent, doubt)
        if missing / 2 < gap < 2 * silent and expected.age <= _patience(report, expected, max_hold):
            whole = load + min(gap, silent)
            return Estimate(Cause.SILENCE, whole, whole, doubt * min(1, 4 * report.silent))
    if is_full:
        return Estimate(Cause.FULL, load, float(np.fmax(load, recent + recent**0.5 / 2)))  # with its jitter

    drop = max(expected.settled * max(NOTABLE_DROP, DROP_ERRORS * expected.usual_error), expected.least_drop)
    if expected.settled - load > drop / (2 if expected.is_held else 1) and expected.age <= max_hold:
        return Estimate(Cause.OUTAGE, load, max(recent, expected.settled), doubt)
    return Estimate(Cause.MEASURED, load, load)


def _patience(report: Report, expected: Expectation, max_hold: int) -> float:
    """How long to keep room for the players of silent servers."""
    if not report.servers:
        return math.inf
    if expected.recent < expected.least_drop:  # so few players may all have left
        return MIN_SILENCE
    # While the servers that are heard have no seats for the gap, the silent ones may well be running.
    is_needed = 2 * report.silent > 1 or report.occupancy * expected.recent > report.load
    return max(max_hold, MAX_SILENCE) if is_needed else max_hold


def occupancy(settings: PoolSettings, load: Floats, capacities: Floats, state: Floats | Ints) -> Floats:
    """The share that is taken of the seats that a player could get. Servers lie along the first axis.

    It is NaN if that is unknown, or if a full pool would hide nothing.
    """
    if not settings.hides_demand_when_full or not len(load):
        return np.full(load.shape[1:], np.nan)
    is_open = (load >= 0) & (state != STATES.index("booting"))
    # If a few servers stay empty beside full ones, logins cannot reach them. If most do, load is just low.
    if not settings.packs:
        in_use = is_open & (load > 0) & (state != STATES.index("draining"))
        is_open = np.where(2 * in_use.sum(axis=0) > is_open.sum(axis=0), in_use, is_open)
    if (unknown := np.isnan(capacities)).any():
        capacities = np.where(unknown, np.maximum(lower_median(capacities), load), capacities)
    seats = capacities.sum(axis=0, where=is_open)
    return np.asarray(load.sum(axis=0, where=is_open) / np.where(seats > 0, seats, np.nan))


def without_handovers(load: Floats, ended: Mask, new: Mask, gained: Floats | float = 0) -> Floats:
    """The sum over servers, counting once the players who moved off a server that has `ended`.

    Those are in its last reading, and again in the load of the `new` servers or what the others `gained`.
    """
    twice = np.minimum(load.sum(axis=0, where=ended), load.sum(axis=0, where=new) + gained)
    return np.asarray(load.sum(axis=0) - twice)
