"""Two pretrained networks, which give the median of an hour's load and both of its bounds."""

from functools import cache
from pathlib import Path

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.long_range.features import build_features
from loadsel.forecast.network import Network

WEIGHTS = Path(__file__).with_name("weights.npz")
# The second network sees load upside down, so that its upper bound is the lower one.
SIDES = {"upper": 1, "lower": -1}
# Real load holds surprises that made-up load does not, and without this the upper bound covers only 93%.
WIDENING = 1.15
EXAMPLES_AT_ONCE = 8192


def quantiles(window: Floats, ahead: Ints) -> Floats:
    """The lower bound, median and upper bound, each by row and target. NaN for a row with no reading."""
    found = np.full((3, len(window), len(ahead)), np.nan)
    rows = np.flatnonzero(~np.isnan(window).all(axis=1))
    at_once = EXAMPLES_AT_ONCE // max(len(ahead), 32)
    for first in range(0, len(rows), at_once):
        some = rows[first : first + at_once]
        features = build_features(window[some], ahead)
        (median, above), (mirrored, below) = (
            _networks()[side].predict(features.inputs, sign * features.base_forecasts)
            for side, sign in SIDES.items()
        )
        changes = np.sort([-mirrored - below, (median - mirrored) / 2, median + WIDENING * above], axis=0)
        found[:, some] = features.centre + features.scale * changes.reshape(3, *features.scale.shape)
    return np.asarray(np.maximum(found, 0))


@cache
def _networks() -> dict[str, Network]:
    with np.load(WEIGHTS) as stored:
        return {
            side: Network([layer.astype(np.float32) for name, layer in stored.items() if side in name])
            for side in SIDES
        }
