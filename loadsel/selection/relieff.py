"""Kononenko's ReliefF, and with Robnik-Sikonja its form for a continuous target."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from loadsel.arrays import Array, Floats, Ints, Mask
from loadsel.compiled import compiled
from loadsel.selection._arrays import best_first
from loadsel.selection._base import COUNT, SEED, SIZE, TASK, Constraints, Selector, or_half

MAX_DISTANCES = 2**22  # held at once


class ReliefF(Selector):
    """Favour features that differ between near rows of other classes, and agree within a class.

    Parameters
    ----------
    n_features_to_select : how many to keep; None keeps half.
    n_neighbors : the nearest rows taken from each class.
    n_references : how many rows, drawn at random, have their neighbours found. None takes all.
    discrete_limit : in a column with at most this many values, any two of them differ by 1.
    task : "classification", "regression", or "auto" to judge by the target.

    Attributes
    ----------
    scores_ : by column, the weight in [-1, 1].
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SIZE,
        **TASK,
        **SEED,
        "n_neighbors": [COUNT],
        "n_references": [COUNT, None],
        "discrete_limit": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        n_neighbors: int = 10,
        n_references: int | None = None,
        discrete_limit: int = 10,
        task: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_neighbors = n_neighbors
        self.n_references = n_references
        self.discrete_limit = discrete_limit
        self.task = task
        self.random_state = random_state

    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        scaled = np.ascontiguousarray(x - x.min(axis=0))
        scaled /= scaled.max(axis=0)
        scaled = scaled.astype(np.float32, copy=False)
        # Differences are capped at 1, so stretching a discrete column makes each of them 1.
        scaled *= np.where(_discrete(scaled, self.discrete_limit), 2**30, 1).astype(np.float32)
        references = check_random_state(self.random_state).permutation(len(x))[: self.n_references]
        batches = np.array_split(np.sort(references), -(-len(references) * len(x) // MAX_DISTANCES))
        weigh = self._for_quantity if self.task_ == "regression" else self._for_labels
        scores = weigh(scaled, y, batches)
        self.scores_ = self._by_column(scores)
        return best_first(scores), or_half(wanted, len(scores))

    def _for_labels(self, x: Floats, y: Ints, batches: list[Ints]) -> Floats:
        sizes, scores = np.bincount(y), np.zeros(x.shape[1])
        for rows in batches:
            distances = _distances(x, rows)
            for label, size in enumerate(sizes):
                members, hit = np.flatnonzero(y == label), y[rows] == label
                near = members[_nearest(distances[:, members], self.n_neighbors)]
                found = np.maximum(1, (near != rows[:, None]).sum(axis=1))
                weights = np.where(hit, -1, size / (len(y) - sizes[y[rows]])) / found
                scores += _weighted_differences(x, rows, near, np.repeat(weights[:, None], near.shape[1], 1))
        return scores / sum(map(len, batches))

    def _for_quantity(self, x: Floats, y: Floats, batches: list[Ints]) -> Floats:
        rows, count = np.concatenate(batches), min(self.n_neighbors, len(x) - 1)
        near = np.concatenate([_nearest(_distances(x, batch), count) for batch in batches])
        apart = np.abs(y[near] - y[rows, None]) / np.ptp(y)
        weights = apart / (apart.sum() or 1) - (1 - apart) / ((1 - apart).sum() or 1)
        return _weighted_differences(x, rows, near, weights)


def _nearest(distances: Floats, count: int) -> Ints:
    """The columns of each row's smallest distances. The earlier of equals wins."""
    # Floats that are not negative sort as their bits do, which leaves room for the column beneath.
    keys = distances.view(np.int32).astype(np.int64) << 32 | np.arange(distances.shape[1])
    count = min(count, distances.shape[1])
    return np.asarray(np.partition(keys, count - 1, axis=1)[:, :count] & 0xFFFFFFFF)


@compiled
def _discrete(x: Floats, limit: int) -> Mask:
    discrete, seen = np.ones(x.shape[1], np.bool_), np.empty(limit + 1, x.dtype)
    for column in range(x.shape[1]):
        count = 0
        for row in range(len(x)):
            seen[count], place = x[row, column], 0
            while seen[place] != seen[count]:
                place += 1
            count += place == count
            if count > limit:
                discrete[column] = False
                break
    return discrete


@compiled
def _distances(x: Floats, rows: Ints) -> Floats:
    """From each of `rows` to every row. A row is infinitely far from itself."""
    distances, one = np.full((len(rows), len(x)), np.inf, np.float32), np.float32(1)
    square = len(rows) == len(x)
    for other in range(len(x)):
        for index in range(other if square else len(rows)):
            row, total = rows[index], np.float32(0)
            for column in range(x.shape[1]):
                difference = abs(x[row, column] - x[other, column])
                total += difference if difference < one else one
            if row != other:
                distances[index, other] = total
            if square:
                distances[other, index] = total
    return distances


@compiled
def _weighted_differences(x: Floats, rows: Ints, near: Ints, weights: Floats) -> Floats:
    scores, one = np.zeros(x.shape[1]), np.float32(1)
    for index, row in enumerate(rows):
        partial = np.zeros(x.shape[1], np.float32)
        for place, other in enumerate(near[index]):
            weight = np.float32(weights[index, place])
            for column in range(x.shape[1]):
                difference = abs(x[row, column] - x[other, column])
                partial[column] += weight * (difference if difference < one else one)
        scores += partial
    return scores
