"""How many features are worth keeping."""

import numpy as np

from loadsel.arrays import Floats, Mask
from loadsel.selection.td.splits import PENALTY

FORGONE_GAIN = 0.01  # the share of the best size's gain that a smaller size may give up
STRETCHES = 50  # of time, taken as independent of each other


def candidate_sizes(count: int) -> list[int]:
    """Every small number of features, then steps of about a third."""
    sizes = [1]
    while sizes[-1] < count:
        sizes.append(min(count, max(sizes[-1] + 1, int(sizes[-1] * 4 / 3))))
    return sizes


def smallest_adequate(losses: Floats) -> int:
    """The first column of losses whose mean is within a standard error, or a trifle, of the best."""
    mean = losses.mean(axis=0)
    excess = losses - losses[:, [mean.argmin()]]
    allowed = np.maximum(excess.std(axis=0) / np.sqrt(len(losses)), FORGONE_GAIN * (1 - mean.min()))
    return int(np.argmax(excess.mean(axis=0) <= allowed))


def beyond_luck(x: Floats, targets: Floats, tried: int, time_ordered: bool) -> Mask:
    """Which columns, alone or beside the others, do better than the luckiest of `tried` noise columns would.

    Episodes share their rows, so a column that fits them all by chance passes every held-out test.
    Here its evidence is summed by stretches of time, which also exposes one that merely drifts.
    """
    rows, count = x.shape
    starts = np.arange(0, rows, max(1, rows // STRETCHES) if time_ordered else 1)
    inverse = np.linalg.inv(x.T @ x + PENALTY * count * np.eye(count))
    passed = np.zeros(count, bool)
    for target in targets - targets.mean(axis=1, keepdims=True):
        weights = inverse @ (target @ x)
        alone = np.add.reduceat(x * target[:, None], starts)
        pulls = np.add.reduceat(x * (target - x @ weights)[:, None], starts) @ inverse
        together = pulls - pulls.mean(axis=0) + weights / len(starts)
        for evidence in (alone, together):
            passed |= evidence.sum(axis=0) ** 2 > 2 * np.log(2 * tried) * (evidence**2).sum(axis=0)
    return passed
