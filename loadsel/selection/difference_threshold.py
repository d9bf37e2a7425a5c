"""Pok, Liu and Ryu's selection of genes for clustering."""

from numbers import Real
from typing import ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from loadsel.arrays import Array, Floats, Ints
from loadsel.selection._arrays import best_first, positions, standardised
from loadsel.selection._base import SIZE, Constraints, Selector


class DifferenceThreshold(Selector):
    """Keep, for each class, the genes that differ little within it and much between it and the others.

    A pair of samples marks a gene if their difference there is among their smallest (same class) or
    their largest (other classes). Genes are compared with each other, so their units matter.

    Parameters
    ----------
    n_features_to_select : how many to keep, taken from the classes in turn. None uses `deviations`.
    within, between : the quantiles of a pair's differences that earn a mark.
    deviations : a class's threshold, in standard deviations above its genes' mean share of marks.

    Attributes
    ----------
    marks_ : by class and column, the share of the class's pairs that marked it.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SIZE,
        **{name: [Interval(Real, 0, 1, closed="both")] for name in ("within", "between")},
        "deviations": [Real],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        within: float = 0.25,
        between: float = 0.75,
        deviations: float = 2.0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.within = within
        self.between = between
        self.deviations = deviations

    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        marks = np.zeros((y.max() + 1, x.shape[1]))
        for sample, label in enumerate(y):
            for other in np.unique(y[:sample]):
                differences = np.abs(x[:sample][y[:sample] == other] - x[sample])
                if other == label:
                    marked = differences <= _quantiles(differences, self.within)
                else:
                    marked = differences >= _quantiles(differences, self.between)
                count = marked.sum(axis=0)
                marks[label] += count
                marks[other] += count
        marks /= np.bincount(y)[:, None] * (len(y) - 1)
        self.marks_ = np.array([self._by_column(row) for row in marks])

        excess = standardised(marks.T).max(axis=1)
        turn = np.min([positions(best_first(row)) for row in marks], axis=0)
        order = np.lexsort((-excess, turn)) if wanted else best_first(excess)
        return order, max(1, int((excess > self.deviations).sum()))


def _quantiles(rows: Floats, share: float) -> Floats:
    place = round(share * (rows.shape[1] - 1))
    return np.partition(rows, place, axis=1)[:, place, None]
