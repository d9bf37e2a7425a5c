"""The selectors by the names that settings and commands use."""

from dataclasses import dataclass
from typing import Any

from loadsel import selection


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
