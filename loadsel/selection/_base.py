"""What every selector shares: checking the input, and turning an order into a selection."""

from abc import abstractmethod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from loadsel.arrays import Array, Floats, Ints, Mask
from loadsel.errors import InputError
from loadsel.selection._arrays import positions, varying

Constraints = dict[str, list[Any]]
COUNT = Interval(Integral, 1, None, closed="left")
SIZE: Constraints = {"n_features_to_select": [COUNT, None]}
TASK: Constraints = {"task": [StrOptions({"auto", "classification", "regression"})]}
SEED: Constraints = {"random_state": ["random_state"]}
MAX_NUMBERED_CLASSES = 20


class Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """A selector that orders all the columns, and keeps the first few.

    Attributes
    ----------
    order_ : every column's index, best first. Constant columns come last.
    n_features_ : how many are selected.
    support_ : by column, whether it is selected.
    ranking_ : by column, 1 if selected, then 2, 3 and so on, as in scikit-learn's RFE.
    task_ : "classification" or "regression".
    """

    n_features_to_select: int | None
    _parameter_constraints: ClassVar[Constraints]

    def fit(self, X: Any, y: Any) -> Self:
        """Rank the columns of X, of shape (samples, features), by what they say about y."""
        self._validate_params()
        x, y = validate_data(self, X, y, dtype=(np.float64, np.float32), ensure_min_samples=2)
        wanted, count = self.n_features_to_select, x.shape[1]
        if wanted and wanted > count:
            raise InputError(f"n_features_to_select is {wanted}, but X has {count} feature(s); ask for fewer")
        self.task_ = task_of(y, getattr(self, "task", "classification"))
        target = _target(y, self.task_)
        useful = varying(x)
        if not useful.any():
            raise InputError("every column is constant, so there is nothing to select")

        self._columns = np.flatnonzero(useful)
        order, kept = self._rank(
            x if useful.all() else x[:, useful], target, wanted and min(wanted, len(self._columns))
        )
        self.order_ = np.concatenate([self._columns[order], np.flatnonzero(~useful)])
        self.n_features_ = wanted or kept
        self.ranking_ = np.maximum(1, positions(self.order_) - self.n_features_ + 2)
        self.support_ = self.ranking_ == 1
        return self

    @abstractmethod
    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        """Order columns that all vary, and say how many to keep. Class labels count from 0."""

    def _by_column(self, values: Floats, constant: float = 0.0) -> Floats:
        """Values for the columns that `_rank` saw, spread over all the columns."""
        spread = np.full(self.n_features_in_, constant)
        spread[self._columns] = values
        return spread

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return np.asarray(self.support_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def or_half(wanted: int | None, count: int) -> int:
    """The number wanted, which by scikit-learn's custom is half the columns unless given."""
    return wanted or max(1, count // 2)


def task_of(y: Array, task: str = "auto") -> str:
    """Text is classes. So are a few whole numbers that repeat; other numbers are a quantity."""
    if task != "auto":
        return task
    if y.dtype.kind not in "iuf" and not (y.dtype.kind == "O" and isinstance(y[0], int | float)):
        return "classification"
    values = np.unique(y.astype(float))
    few = len(values) <= min(MAX_NUMBERED_CLASSES, len(y) // 2) and (values == values.round()).all()
    return "classification" if few or len(values) <= 2 else "regression"


def _target(y: Array, task: str) -> Array:
    if task == "regression":
        try:
            target = y.astype(float)
        except ValueError:
            raise InputError("regression needs a numeric target; use classification for labels") from None
    else:
        target = np.unique(y, return_inverse=True)[1]
        classes = target.max() + 1
        if classes > max(MAX_NUMBERED_CLASSES, len(y) // 2) or classes == len(y) > 3:
            kind = "is continuous" if task_of(y) == "regression" else "names most rows differently"
            raise InputError(f"the target {kind}, but class labels are needed; group it into classes")
    if not varying(target):
        raise InputError("the target has only one class or value, so no column can tell its rows apart")
    return target
