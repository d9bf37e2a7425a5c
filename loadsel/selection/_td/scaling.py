"""Scaling standardised columns for class labels. Stretching a column lightens the penalty on its weight."""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.selection._arrays import standardised
from loadsel.selection._td.splits import MAX_ROWS

SQUASH = 2  # standard deviations
MIN_SPREAD = 0.5  # added to a variance within classes, which few samples estimate poorly


def for_classes(x: Floats, labels: Ints) -> Floats:
    """Outliers squashed, as Guyon does, and columns stretched where the classes are tight within."""
    x, sizes = standardised(np.tanh(x / SQUASH)), np.bincount(labels)
    sums = (labels == np.arange(len(sizes))[:, None]).astype(x.dtype) @ x
    within = 1 - (sums**2 / sizes[:, None]).sum(axis=0) / len(x)
    return np.asarray(x / np.sqrt(within + MIN_SPREAD).astype(x.dtype))


def by_shared_variance(x: Floats) -> Floats:
    """Columns stretched by the root of their summed squared covariances with all the columns.

    Among thousands of columns, many fit a few rows by chance. One that moves with others is less likely
    to be such noise.
    """
    rows = x[:: -(-len(x) // MAX_ROWS)]
    shared = np.einsum("ij,ij->j", rows @ rows.T @ rows, rows)
    return np.asarray(x * np.sqrt(shared / shared.mean()))
