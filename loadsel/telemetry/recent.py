"""A copy of the last few hours of demand, so that pages can draw it without the engine."""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.telemetry.buffer import Buffer

HORIZONS_BACK = 6
FEWEST_STEPS, MOST_STEPS = 48, 144


class Recent(NamedTuple):
    times: Ints
    demand: Floats  # by slot and time


def recent_demand(buffer: Buffer) -> Recent:
    count = min(max(HORIZONS_BACK * buffer.settings.horizon_steps[-1], FEWEST_STEPS), MOST_STEPS)
    steps = (buffer.grid.newest or 0) + np.arange(-count, 1)
    return Recent(steps * buffer.settings.step, buffer.demand(np.arange(len(buffer.roster))[:, None], steps))
