"""Hazra, Khurshid and Akriti's PC-LR: random groups of genes, judged by PCA and logistic regression."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from loadsel.arrays import Array, Floats, Ints
from loadsel.selection._arrays import one_against_rest, resampled
from loadsel.selection._base import COUNT, SEED, SIZE, Constraints, Selector

NEWTON_STEPS = 6
MIN_GROUPS = 3  # genes that are always in one group cannot be told apart


class PCALogistic(Selector):
    """Deal the genes into groups, and score each gene by the held-out accuracy of its groups.

    `groupings=1, balanced=False` is the published method. There one good gene carries its whole
    group, and always naming the larger class can score well; the defaults avoid both.

    Parameters
    ----------
    n_features_to_select : how many to keep. None keeps those that reach `cutoff`, and at least a group.
    group_size : genes in a group, but at most a third of them all.
    variance : the share of a group's variance that its principal components must keep.
    groupings : how often the genes are dealt, each time with a new 80/20 split of the samples.
    balanced : whether each class counts equally in the fit and in the accuracy.

    Attributes
    ----------
    scores_ : by column, the mean accuracy of its groups.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SIZE,
        **SEED,
        **{name: [COUNT] for name in ("group_size", "groupings")},
        **{name: [Interval(Real, 0, 1, closed="right")] for name in ("variance", "cutoff")},
        "balanced": ["boolean"],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        group_size: int = 5,
        variance: float = 0.95,
        groupings: int = 10,
        balanced: bool = True,
        cutoff: float = 0.9,
        random_state: Any = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.group_size = group_size
        self.variance = variance
        self.groupings = groupings
        self.balanced = balanced
        self.cutoff = cutoff
        self.random_state = random_state

    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        count, targets = x.shape[1], one_against_rest(y)
        weights = len(y) / (y.max() + 1) / np.bincount(y)[y] if self.balanced else np.ones(len(y))
        size = max(1, min(self.group_size, count // MIN_GROUPS))
        # Blank columns fill the last group.
        columns = np.vstack([x.T, np.zeros((-count % size, len(x)))])
        accuracy, confidence = np.zeros((2, len(columns)))
        for _ in range(self.groupings):
            groups = random.permutation(len(columns)).reshape(-1, size)
            train, test = resampled(y, random)
            design = _components(columns[groups], train, self.variance)
            fitted, held_out = design.take(train, axis=2), design.take(test, axis=2)
            odds = np.array(
                [(_logistic(fitted, target[train], weights[train]) @ held_out)[:, 0] for target in targets]
            )
            odds = np.concatenate([-odds, odds]) if len(odds) == 1 else odds
            share = weights[test] / weights[test].sum() / self.groupings
            accuracy[groups] += ((odds.argmax(axis=0) == y[test]) @ share)[:, None]
            confidence[groups] += (share @ expit(odds[y[test], :, np.arange(len(test))]))[:, None]
        accuracy = accuracy[:count].round(12)
        self.scores_ = self._by_column(accuracy)
        kept = max(size, int((accuracy >= self.cutoff).sum()))
        return np.lexsort((-confidence[:count], -accuracy)), kept


def _components(groups: Floats, train: Ints, variance: float) -> Floats:
    """By group, component and sample, fitted on `train`. Unneeded components are 0, and a last one is 1."""
    seen = groups.take(train, axis=2)
    mean, deviation = seen.mean(axis=2, keepdims=True), seen.std(axis=2, keepdims=True)
    scaled = (groups - mean) / np.where(np.ptp(seen, axis=2, keepdims=True) > 0, deviation, np.inf)
    seen = scaled.take(train, axis=2)
    spreads, axes = np.linalg.eigh(seen @ seen.mT)  # smallest first
    needed = np.cumsum(spreads, axis=1) > (1 - variance) * spreads.sum(axis=1, keepdims=True)
    components = (axes * needed[:, None]).mT @ scaled
    return np.concatenate([components, np.ones_like(components[:, :1])], axis=1)


def _logistic(design: Floats, signs: Floats, weights: Floats) -> Floats:
    """Every group's coefficients at once, as a row each, with scikit-learn's default penalty."""
    penalty = np.diag([*np.ones(design.shape[1] - 1), 1e-9])
    coefficients = np.zeros((len(design), 1, design.shape[1]))
    for _ in range(NEWTON_STEPS):
        chance = expit(coefficients @ design)
        gradient = (weights * (chance - (signs > 0))) @ design.mT + coefficients @ penalty
        hessian = (design * (weights * chance * (1 - chance))) @ design.mT + penalty
        coefficients -= np.linalg.solve(hessian, gradient.mT).mT
    return coefficients
