"""Turning numbers into the few levels that information measures need."""

import numpy as np

from loadsel.arrays import Floats, Ints

MOST_LEVELS = 16


def default_bins(rows: int) -> int:
    """So few that a table of two features and the class still has rows in its cells."""
    return int(np.clip(np.log2(rows) // 2, 3, 8))


def binned(x: Floats, labels: Ints, binning: str, bins: int) -> Ints:
    """Levels from 0, as bytes. A column of whole numbers within a span of 10 is discrete already."""
    shifted = x - x.min(axis=0)
    with np.errstate(invalid="ignore"):
        levels = shifted.astype(np.uint8)
    continuous = (levels != shifted).any(axis=0) | (levels.max(axis=0) >= 10)
    if continuous.all():
        return cut(x, labels, binning, bins)
    if continuous.any():
        levels[:, continuous] = cut(x[:, continuous], labels, binning, bins)
    return np.asarray(levels)


def cut(x: Floats, labels: Ints, binning: str, bins: int) -> Ints:
    if binning == "mdl":
        from loadsel.selection.mdl import mdl_levels

        levels = mdl_levels(x, labels, MOST_LEVELS)
        if levels.any():  # otherwise nothing could be ranked
            return levels
    if binning == "uniform":
        return np.asarray(np.minimum(bins - 1, bins * (x - x.min(axis=0)) / np.ptp(x, axis=0)), np.uint8)
    return quantile_levels(x, bins)


def quantile_levels(x: Floats, bins: int) -> Ints:
    """Bins of equal counts, as far as ties allow. A column that varies gets at least two."""
    ordered, levels = np.sort(x, axis=0), np.zeros(x.shape, np.uint8)
    for edge in ordered[(np.arange(1, bins) * len(x) - 1) // bins]:
        levels += (x > edge) | (x == ordered[-1])
    return levels
