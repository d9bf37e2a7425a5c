"""Feature selectors that follow scikit-learn. Each is imported on first use, as some need numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loadsel.selection.consensus_nmf import ConsensusNMF
    from loadsel.selection.difference_threshold import DifferenceThreshold
    from loadsel.selection.fcbf import FCBF
    from loadsel.selection.greedy import CMIM, MIFS, MRMR
    from loadsel.selection.ig_rfe import IGRFE
    from loadsel.selection.pca_logistic import PCALogistic
    from loadsel.selection.pgvns import PGVNS
    from loadsel.selection.relieff import ReliefF
    from loadsel.selection.svm_rfe import SVMRFE
    from loadsel.selection.td_svm_rfe import TDSVMRFE

_MODULES = {
    "CMIM": "greedy",
    "ConsensusNMF": "consensus_nmf",
    "DifferenceThreshold": "difference_threshold",
    "FCBF": "fcbf",
    "IGRFE": "ig_rfe",
    "MIFS": "greedy",
    "MRMR": "greedy",
    "PCALogistic": "pca_logistic",
    "PGVNS": "pgvns",
    "ReliefF": "relieff",
    "SVMRFE": "svm_rfe",
    "TDSVMRFE": "td_svm_rfe",
}
__all__ = [
    "CMIM", "FCBF", "IGRFE", "MIFS", "MRMR", "PGVNS", "SVMRFE", "TDSVMRFE",
    "ConsensusNMF", "DifferenceThreshold", "PCALogistic", "ReliefF",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
