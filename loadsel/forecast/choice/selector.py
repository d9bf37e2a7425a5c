"""Asking one of the public selectors."""

import numpy as np

from loadsel.arrays import Floats, Ints, State
from loadsel.selection._arrays import positions, standardised, varying
from loadsel.selection.methods import SELECTION_METHODS, Selection

MAX_KEPT = 16  # by the selectors that cannot tell how many features are worth keeping
RELIEF_ROWS = 500
EPISODES = 12  # few, as there are few columns and the agent resumes from the last selection
MIN_ROWS = 32


def select_features(selector: str, x: Floats, y: Floats, *, gap: int, memory: State, seed: int) -> Selection:
    """Rank the columns of `x`, whose rows are in time order. Rows within `gap` share a future."""
    count = x.shape[1]
    if selector == "all" or len(y) < MIN_ROWS or varying(x).sum() < 2 or not varying(y):
        return Selection(np.arange(count), count, np.ones(count), memory=memory)
    method = SELECTION_METHODS[selector]
    estimator = method.build(
        n_features_to_select=None if method.sizes_itself else min(MAX_KEPT, int(varying(x).sum())),
        task="regression",
        random_state=seed,
        n_references=RELIEF_ROWS,
        episodes=EPISODES,
        time_ordered=True,
        gap=min(gap, len(y) // 4),  # a young history may be little longer than the gap
        warm_start=True,
    )
    estimator.memory_ = memory
    estimator.fit(standardised(x), y)
    scores = 1 / (1 + positions(estimator.order_))
    return Selection(estimator.order_, estimator.n_features_, scores, memory=estimator.memory_)


def rows_within(horizon: int, origins: Ints) -> int:
    """About how many consecutive rows share some of their future."""
    return int(np.ceil(horizon * len(origins) / (np.ptp(origins) + 1)))
