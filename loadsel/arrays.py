"""Array types, and the few array operations that several stages share."""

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


def grown(array: Array, length: int, fill: float) -> Array:
    """The array with at least `length` rows, any new ones holding `fill`."""
    if len(array) >= length:
        return array
    larger = np.full((length, *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


def constant(first: Array, length: int) -> Array:
    """An array's first item so many times, in no more memory than once. `np.broadcast_to` is slower."""
    return np.ndarray(length, first.dtype, first.ravel()[:1].tobytes(), strides=(0,))


def is_constant(array: Array) -> bool:
    """Whether `constant` made it."""
    return array.strides == (0,) and len(array) > 0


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
