"""Operations on a table's columns that several selectors share."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask


def varying(x: Floats) -> Mask:
    return np.asarray((x != x[0]).any(axis=0))


def standardised(x: Floats) -> Floats:
    """Each column with mean 0 and deviation 1, in the same precision. A constant column becomes 0."""
    centred = x - x[0]  # exact for a constant column, and spares float32 a large offset
    centred -= centred.mean(axis=0, dtype=np.float64).astype(x.dtype)
    deviation = np.sqrt(np.einsum("i...,i...->...", centred, centred, dtype=np.float64) / len(x))
    centred /= np.where(deviation > 0, deviation, 1).astype(x.dtype)
    return np.asarray(centred)


def best_first(scores: Floats) -> Ints:
    """Indices by falling score. A tie goes to the earlier one."""
    return np.argsort(-scores, kind="stable")


def positions(order: Ints) -> Ints:
    """Where each column stands in an order of all of them, from 0."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def followed_by_the_rest(chosen: Ints, scores: Floats) -> Ints:
    """An order of all columns: the chosen ones, then the others by score."""
    rest = best_first(scores)
    return np.concatenate([chosen, rest[~np.isin(rest, chosen)]])
