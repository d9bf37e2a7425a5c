"""Feature selectors that follow scikit-learn."""

from loadsel.selection.td_svm_rfe import TDSVMRFE

__all__ = ["TDSVMRFE"]
