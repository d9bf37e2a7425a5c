"""Array types, and the array operations that several stages share. NaN means unknown."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Widths vary with the need for memory, so `Floats` and `Ints` inform the reader more than the checker.
Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = Array
Ints: TypeAlias = Array
Mask: TypeAlias = NDArray[np.bool_]

# What a stage needs to resume: JSON values, numeric arrays, and dictionaries of both.
State: TypeAlias = dict[str, Any]
ReadCells = Callable[[Ints, Ints], Floats]  # cells by slot and step, which broadcast against each other

_SLOT_BITS = 24


def grown(array: Array, length: int, fill: float) -> Array:
    """The array with at least `length` rows, any new ones holding `fill`."""
    if len(array) >= length:
        return array
    larger = np.full((length, *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


def run_starts(*keys: Array) -> Ints:
    """Where each run of rows that agree on all the keys begins."""
    begins = np.zeros(len(keys[0]), bool)
    begins[:1] = True
    for key in keys:
        begins[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(begins)


def run_ends(starts: Ints, length: int) -> Ints:
    """The last row of each run."""
    return np.append(starts[1:] - 1, length - 1)[: len(starts)]


def carried_forward(values: Floats, limit: int | None = None) -> Floats:
    """Each NaN replaced by the nearest earlier value in its row, if that is within `limit` columns."""
    columns = np.arange(values.shape[-1])
    source = np.maximum.accumulate(np.where(np.isnan(values), 0, columns), axis=-1)
    filled = np.take_along_axis(values, source, axis=-1)
    return filled if limit is None else np.where(columns - source <= limit, filled, np.nan)


def is_among(values: Ints, ordered: Ints) -> Mask:
    """Like `np.isin`, but quick when the second array is small and already sorted."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def nan_to_zero(values: Floats) -> Floats:
    """NaN as 0, at a fraction of the cost of `nan_to_num`."""
    return np.where(values == values, values, 0)


def known_or(values: Floats, otherwise: Floats | float) -> Floats:
    return np.where(values == values, values, otherwise)


def nan_mean(values: Floats, axis: int) -> Floats:
    known = (
        (values == values).view(np.uint8).sum(axis=axis, dtype=np.uint8 if values.shape[axis] < 256 else int)
    )
    with np.errstate(invalid="ignore"):
        return np.asarray(nan_to_zero(values).sum(axis=axis) / known)


def trimmed_mean(values: Floats) -> Floats:
    """The mean of the middle values along the first axis: nearly as robust as a median, and less noisy."""
    count, shape = len(values), values.shape[1:]
    values = values.reshape(count, -1).copy()
    gappy = np.flatnonzero(np.isnan(values.sum(axis=0)))
    part = values.take(gappy, axis=1)
    values[:, gappy] = np.where(np.isnan(part), nan_mean(part, axis=0), part)
    for turn in range(count):  # odd-even sorting, which beats `np.sort` on many short columns
        low, high = values[turn % 2 : count - 1 : 2], values[turn % 2 + 1 :: 2]
        smaller = np.minimum(low, high)
        np.maximum(low, high, out=high)
        low[:] = smaller
    return np.asarray(values[(count + 1) // 4 : count - (count + 1) // 4].mean(axis=0)).reshape(shape)


def signed_log(values: Floats) -> Floats:
    """Linear near zero and logarithmic far from it."""
    return np.asarray(np.copysign(np.log(1 + np.minimum(np.abs(values), 1e3)), values))


def paired(steps: Ints, slots: Ints) -> Ints:
    """One number for each step and slot, for finding repeats."""
    return np.asarray(steps << _SLOT_BITS | slots)


def unpaired(pairs: Ints) -> tuple[Ints, Ints]:
    return pairs >> _SLOT_BITS, pairs & (1 << _SLOT_BITS) - 1


def lower_median(values: Floats) -> Floats:
    """Along the first axis, of those that are not NaN."""
    middle = (np.count_nonzero(~np.isnan(values), axis=0, keepdims=True) - 1) // 2
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0)[0])
