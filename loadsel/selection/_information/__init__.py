"""What the information-theoretic selectors share."""

from abc import abstractmethod
from numbers import Integral
from typing import ClassVar

from sklearn.utils._param_validation import Interval, StrOptions

from loadsel.arrays import Array, Floats, Ints
from loadsel.selection._base import SIZE, TASK, Constraints, Selector
from loadsel.selection._information.binning import MAX_LEVELS, binned, default_bins, quantile_levels
from loadsel.selection._information.entropy import Information


class BinnedSelector(Selector):
    """A selector that bins the columns, and a continuous target, before it measures information.

    Parameters
    ----------
    n_features_to_select : how many to keep.
    binning : "quantile" for equal counts, "uniform" for equal widths, or "mdl" to follow the classes.
    bins : how many, unless by "mdl". None gives 3 to 8, more with more rows.
    task : "classification", "regression", or "auto" to judge by the target.

    Attributes
    ----------
    relevance_ : by column, its mutual information with the target, in bits.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SIZE,
        **TASK,
        "binning": [StrOptions({"quantile", "uniform", "mdl"})],
        "bins": [Interval(Integral, 2, MAX_LEVELS, closed="both"), None],
    }

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        binning: str = "quantile",
        bins: int | None = None,
        task: str = "auto",
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.binning = binning
        self.bins = bins
        self.task = task

    def _rank(self, x: Floats, y: Array, wanted: int | None) -> tuple[Ints, int]:
        bins = self.bins or default_bins(len(x))
        labels = quantile_levels(y, bins).astype(int) if self.task_ == "regression" else y
        information = Information(binned(x, labels, self.binning, bins), labels)
        self.relevance_ = self._by_column(information.relevance)
        return self._rank_binned(information, wanted)

    @abstractmethod
    def _rank_binned(self, information: Information, wanted: int | None) -> tuple[Ints, int]: ...
