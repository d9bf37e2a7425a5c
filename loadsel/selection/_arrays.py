"""Operations on a table's columns and rows that several selectors share."""

import numpy as np

from loadsel.arrays import Floats, Ints, Mask

TRAINING_SHARE = 0.8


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


def resampled(groups: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """A share of each group to train on, and the rest. A group of one is on both sides."""
    train, test = [], []
    for group in range(groups.max() + 1):
        members = random.permutation(np.flatnonzero(groups == group))
        cut = max(1, int(TRAINING_SHARE * len(members)))
        train.append(members[:cut])
        test.append(members[min(cut, len(members) - 1) :])
    return np.concatenate(train), np.concatenate(test)


def one_against_rest(labels: Ints) -> Floats:
    """A row of signs for each class. Two classes need only the second's."""
    classes = np.arange(labels.max() + 1)
    return np.where(labels == (classes[1:] if len(classes) == 2 else classes)[:, None], 1.0, -1.0)
