"""Guyon's recursive feature elimination with a linear SVM."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, RealNotInt

from loadsel.arrays import Array, Floats, Ints
from loadsel.selection._arrays import positions
from loadsel.selection._base import COUNT, SIZE, TASK, Constraints, Selector, or_half
from loadsel.selection._svm import eliminate_for_labels
from loadsel.selection._svm.ridge import eliminate_for_quantity


class SVMRFE(Selector):
    """Drop the features with the smallest SVM weights, refit, and repeat.

    It ranks as `RFE(SVC(kernel="linear"))` does on labels, and as
    `RFE(LinearSVR(loss="squared_epsilon_insensitive"))` does on a continuous target.
    Like them it depends on the columns' units, so scale the columns first.

    Parameters
    ----------
    n_features_to_select : how many to keep; None keeps half.
    step : how many features go in each round, or, below 1, what share of them.
    shrink : whether that share is of the survivors, rather than of all the features.
    C : the SVM's cost of errors.
    tol : how exactly each classifier is solved. Regressors, and tall tables, are solved exactly.
    task : "classification", "regression", or "auto" to judge by the target.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SIZE,
        **TASK,
        "step": [COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "shrink": ["boolean"],
        **{name: [Interval(Real, 0, None, closed="neither")] for name in ("C", "tol")},
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        step: float = 1,
        shrink: bool = False,
        C: float = 1.0,
        tol: float = 1e-3,
        task: str = "auto",
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.step = step
        self.shrink = shrink
        self.C = C
        self.tol = tol
        self.task = task

    def fit(self, X: Any, y: Any) -> Self:
        super().fit(X, y)
        # Features that went in the same round share a rank.
        self.ranking_ = 1 + np.searchsorted(
            self._survivors(self.n_features_)[::-1], positions(self.order_), "right"
        )
        return self

    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        wanted = wanted or min(x.shape[1], or_half(None, self.n_features_in_))
        survivors = self._survivors(wanted)
        # A last round that drops everything puts the selected features in order too.
        survivors = np.append(survivors[survivors < x.shape[1]], 0)
        x = x.astype(float, copy=False)
        if self.task_ == "regression":
            return eliminate_for_quantity(x, y, survivors, 0.5 / self.C), wanted
        return eliminate_for_labels(x, y, survivors, float(self.C), float(self.tol)), wanted

    def _survivors(self, wanted: int) -> Ints:
        """How many features are left after each round."""
        left, counts = self.n_features_in_, []
        while left > wanted:
            step = self.step if self.step >= 1 else self.step * (left if self.shrink else self.n_features_in_)
            left = max(wanted, left - max(1, int(step)))
            counts.append(left)
        return np.array(counts, int)
