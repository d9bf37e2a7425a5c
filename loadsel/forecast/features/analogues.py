"""What followed the stretches of a series' past that look most like its present."""

import numpy as np

from loadsel.arrays import Floats, nan_to_zero
from loadsel.forecast.features.window import SPAN, Inputs, Window

# The best match is taken from each part of the past, so that the matches differ. The parts stop just
# short of the origin, which would match itself.
PARTS, PART = 7, 96
MATCHED = (0, 1, 2, 3, 5, 8)  # steps before the origin, the nearer ones counting for more
BLOCK = 64  # rows whose distances fit in the fastest cache


def similar_moments(window: Window) -> Inputs:
    cells, recent, horizons = window.cells, window.recent, window.horizons
    rows, first = np.arange(len(cells)), MATCHED[-1]
    blocks = [slice(row, row + BLOCK) for row in range(0, len(cells), BLOCK)]
    distances = np.concatenate([_distances(cells[block], recent[:, block]) for block in blocks])
    matches = (distances.reshape(-1, PARTS, PART).argmin(axis=2) + PART * np.arange(PARTS)).T
    due = first + matches + horizons[:, None, None]
    distance = np.where(due < SPAN, distances[rows, matches], np.inf)
    outcome = np.where(distance < 1e25, cells[rows, np.minimum(due, SPAN - 1)], np.nan)
    distance[np.isnan(outcome)] = np.inf
    level, closest = nan_to_zero(outcome - recent[0]), distance.argmin(axis=1)[:, None]
    ordered = np.sort(level, axis=1)
    return Inputs(
        base_forecasts={
            "analogue_change": np.sort(nan_to_zero(outcome - cells[rows, first + matches]), axis=1)[
                :, PARTS // 2
            ],
            "analogue_level": ordered[:, PARTS // 2],
            "closest_analogue": np.take_along_axis(level, closest, axis=1)[:, 0],
        },
        changes={"highest_analogue": ordered[:, -1]},
        sizes={"analogue_distance": np.minimum(distance.min(axis=1), 1e3 * recent[0] + 1) / 3},
    )


def _distances(cells: Floats, recent: Floats) -> Floats:
    """By row and step of the past, how unlike the present it was."""
    known = np.fmin(cells, 1e30)  # a gap is far from everything
    distances, gap = np.zeros((2, len(cells), PARTS * PART), np.float32)
    for lag in reversed(MATCHED):
        first = MATCHED[-1] - lag
        np.subtract(known[:, first : first + PARTS * PART], recent[lag, :, None], out=gap)
        distances *= 0.7
        distances += np.abs(gap, out=gap)
    return np.asarray(distances)
