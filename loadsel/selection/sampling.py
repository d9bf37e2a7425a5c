"""Dividing labelled rows."""

import numpy as np

from loadsel.arrays import Floats, Ints

TRAINING_SHARE = 0.8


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
