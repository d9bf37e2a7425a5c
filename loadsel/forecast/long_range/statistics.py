"""Statistics of arrays that have gaps. NaN is unknown, and so is the result where nothing is known."""

import numpy as np

from loadsel.arrays import Floats, nan_to_zero


def mean(values: Floats, weights: Floats | float = 1, axis: int = 1) -> Floats:
    known = (values == values).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray((nan_to_zero(values) * weights).sum(axis=axis) / (known * weights).sum(axis=axis))


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Along the second axis, by share. `np.nanquantile` would loop over the rows in Python."""
    ordered = np.sort(np.moveaxis(values, 1, -1), axis=-1)
    last = np.maximum((ordered == ordered).sum(axis=-1, keepdims=True) - 1, 0)
    places = last * np.array(shares, np.float32)
    below, above = (np.take_along_axis(ordered, end(places).astype(int), -1) for end in (np.floor, np.ceil))
    found: Floats = below + (above - below) * (places % 1).astype(np.float32)
    return np.moveaxis(found, -1, 0)


def median(values: Floats) -> Floats:
    return np.asarray(quantiles(values, [0.5])[0])


def ratio(load: Floats, usual: Floats) -> Floats:
    """Of their sums along the last axis, over the cells in which both are known."""
    known = (load == load) & (usual == usual)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, load, 0).sum(axis=-1) / np.where(known, usual, 0).sum(axis=-1))


def blurred(cycle: Floats, reach: int = 1) -> Floats:
    """Each hour of a cycle, averaged with the two that lie so far from it."""
    return np.asarray((2 * cycle + np.roll(cycle, reach, axis=1) + np.roll(cycle, -reach, axis=1)) / 4)
