"""The selectors by the names that settings and commands use."""

from dataclasses import dataclass, field
from typing import Any

from loadsel import selection
from loadsel.arrays import Floats, Ints, State


@dataclass(frozen=True)
class Method:
    estimator: str
    title: str
    continuous: bool = True  # whether it also takes a continuous target
    sizes_itself: bool = False  # whether it can tell how many features to keep
    standardised: bool = False  # whether the caller must put the columns on one scale

    def build(self, **wishes: Any) -> Any:
        """The estimator, with those of the parameters that it has."""
        selector = getattr(selection, self.estimator)()
        return selector.set_params(**{name: wishes[name] for name in selector.get_params() if name in wishes})


SELECTION_METHODS = {
    "td-svm-rfe": Method("TDSVMRFE", "TD-SVM-RFE", sizes_itself=True),
    "svm-rfe": Method("SVMRFE", "SVM-RFE", standardised=True),
    "ig-rfe": Method("IGRFE", "IG-RFE"),
    "mifs": Method("MIFS", "MIFS"),
    "mrmr": Method("MRMR", "mRMR"),
    "cmim": Method("CMIM", "CMIM"),
    "fcbf": Method("FCBF", "FCBF", sizes_itself=True),
    "relieff": Method("ReliefF", "ReliefF"),
    "pgvns": Method("PGVNS", "PGVNS", sizes_itself=True),
    "difference-threshold": Method(
        "DifferenceThreshold", "Difference threshold", continuous=False, sizes_itself=True, standardised=True
    ),
    "pca-logistic": Method("PCALogistic", "PC-LR", continuous=False, sizes_itself=True),
}


SELECTORS = (*(name for name, method in SELECTION_METHODS.items() if method.continuous), "all")


@dataclass(frozen=True)
class Selection:
    """What a selector concluded about some columns."""

    order: Ints  # every column, best first
    kept: int  # how many of the best are worth their cost
    scores: Floats  # by column, from 0 to 1; larger is better
    losses: dict[int, float] = field(
        default_factory=dict
    )  # held out, by number of features, if it chose that
    work: float = 0  # features fitted during elimination, as a multiple of all of them
    may_be_luck: bool = False  # the number was to be chosen, and no feature did better than noise would
    memory: State = field(default_factory=dict)  # what the next run should start from
    penalty: float | None = None  # of the SVM's last pass
