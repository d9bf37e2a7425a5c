"""What followed the stretches of a series' past that look most like its present."""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.cells import zeroed

PARTS, PART = 7, 96  # the best match is taken from each part of the past, so that the matches differ
MATCHED = (0, 1, 2, 3, 5, 8)  # steps before the origin, the nearer ones counting for more
NEAREST = 3  # steps that a match must lie back
SPAN = PARTS * PART + MATCHED[-1] + NEAREST


class Analogues(NamedTuple):
    """Each is by horizon and row, and relative to the last reading."""

    change: Floats  # the matches' median change
    level: Floats  # their median outcome
    best: Floats  # the outcome of the closest match
    highest: Floats
    distance: Floats  # by row: how far off the closest match is


def analogues(cells: Floats, recent: Floats, horizons: Ints) -> Analogues:
    """`cells` holds the last `SPAN` steps of each row, and `recent` its readings by lag, without gaps."""
    rows, first = np.arange(len(cells)), MATCHED[-1]
    known = np.fmin(cells, 1e30)  # a gap is far from everything
    distances, gap = np.zeros((2, len(cells), PARTS * PART), np.float32)
    for lag in reversed(MATCHED):
        np.subtract(known[:, first - lag : first - lag + PARTS * PART], recent[lag, :, None], out=gap)
        distances *= 0.7
        distances += np.abs(gap, out=gap)
    matches = (distances.reshape(-1, PARTS, PART).argmin(axis=2) + PART * np.arange(PARTS)).T
    due = first + matches + horizons[:, None, None]
    distance = np.where(due < SPAN, distances[rows, matches], np.inf)
    outcome = np.where(distance < 1e25, cells[rows, np.minimum(due, SPAN - 1)], np.nan)
    distance[np.isnan(outcome)] = np.inf
    level, closest = zeroed(outcome - recent[0]), distance.argmin(axis=1)[:, None]
    ordered = np.sort(level, axis=1)
    return Analogues(
        change=np.sort(zeroed(outcome - cells[rows, first + matches]), axis=1)[:, PARTS // 2],
        level=ordered[:, PARTS // 2],
        best=np.take_along_axis(level, closest, axis=1)[:, 0],
        highest=ordered[:, -1],
        distance=np.minimum(distance.min(axis=1), 1e3 * recent[0] + 1) / 3,
    )
