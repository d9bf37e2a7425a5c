"""Arithmetic on cells of history, where NaN means unknown."""

from collections.abc import Callable

import numpy as np

from loadsel.arrays import Floats, Ints

Reader = Callable[[Ints, Ints], Floats]  # cells by slot and step, which broadcast against each other

_SLOT_BITS = 24


def paired(steps: Ints, slots: Ints) -> Ints:
    """One number for each step and slot, for finding repeats."""
    return np.asarray(steps << _SLOT_BITS | slots)


def unpaired(pairs: Ints) -> tuple[Ints, Ints]:
    return pairs >> _SLOT_BITS, pairs & (1 << _SLOT_BITS) - 1


def zeroed(values: Floats) -> Floats:
    """NaN as 0, at a fraction of the cost of `nan_to_num`."""
    return np.where(values == values, values, 0)


def known_mean(values: Floats, axis: int) -> Floats:
    known = (
        (values == values).view(np.uint8).sum(axis=axis, dtype=np.uint8 if values.shape[axis] < 256 else int)
    )
    with np.errstate(invalid="ignore"):
        return np.asarray(zeroed(values).sum(axis=axis) / known)


def middle(values: Floats) -> Floats:
    """The mean of the middle values along the first axis: nearly as robust as a median, and less noisy."""
    count, shape = len(values), values.shape[1:]
    values = values.reshape(count, -1).copy()
    gappy = np.flatnonzero(np.isnan(values.sum(axis=0)))
    part = values.take(gappy, axis=1)
    values[:, gappy] = np.where(np.isnan(part), known_mean(part, axis=0), part)
    for turn in range(count):  # odd-even sorting, which beats `np.sort` on many short columns
        low, high = values[turn % 2 : count - 1 : 2], values[turn % 2 + 1 :: 2]
        smaller = np.minimum(low, high)
        np.maximum(low, high, out=high)
        low[:] = smaller
    return np.asarray(values[(count + 1) // 4 : count - (count + 1) // 4].mean(axis=0)).reshape(shape)


def squashed(values: Floats) -> Floats:
    """Linear near zero and logarithmic far from it."""
    return np.asarray(np.copysign(np.log(1 + np.minimum(np.abs(values), 1e3)), values))
