"""Entropies of binned features, in bits, alone, in pairs and with the class.

Each level of each feature is a bit mask over the rows, which are grouped by class. A cell of a
contingency table is then the population count of an AND, taken 64 rows and all features at a time.
"""

from typing import TypeAlias

import numpy as np

from loadsel.arrays import Floats, Ints

Features: TypeAlias = Ints | slice
EVERY = slice(None)


def count_logs(rows: int) -> Floats:
    """n log2 n for every count up to `rows`."""
    counts = np.arange(rows + 1)
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def settled(scores: Floats) -> Floats:
    """Without the rounding noise that would otherwise decide between equal scores."""
    return np.round(scores, 11)


class Information:
    def __init__(self, levels: Ints, labels: Ints) -> None:
        self._rows, self._logs = len(labels), count_logs(len(labels))
        self._count_type = np.min_scalar_type(self._rows)
        sizes = np.bincount(labels)
        edges = np.append(0, np.cumsum(-(-sizes // 64)))
        self._classes = [slice(*edges[label : label + 2]) for label in np.flatnonzero(sizes)]
        padded = np.full((levels.shape[1], 64 * edges[-1]), 255, np.uint8)
        for label, size in enumerate(sizes):
            padded[:, 64 * edges[label] :][:, :size] = levels[labels == label].T
        masks = [np.packbits(padded == level).view(np.uint64) for level in range(levels.max() + 1)]
        # By word, level and feature.
        self._masks = np.reshape(masks, (len(masks), len(padded), -1)).transpose(2, 0, 1).copy()

        self.class_entropy = float(np.log2(self._rows) - self._logs[sizes].sum() / self._rows)
        counts = self._class_counts(self._masks)
        self.entropy = self._entropy(sum(counts))
        self._with_class = self._entropy(np.array(counts))
        self.relevance = settled(self.entropy + self.class_entropy - self._with_class)
        self.class_uncertainty = _normalised(2 * self.relevance, self.entropy + self.class_entropy)

    def mutual(self, feature: int, others: Features = EVERY) -> Floats:
        """I(f; g) for each other feature g."""
        joint = self._entropy(sum(self._pair_counts(feature, others)))
        return np.asarray(self.entropy[feature] + self.entropy[others] - joint)

    def uncertainty(self, feature: int, others: Features = EVERY) -> Floats:
        """The symmetrical uncertainty of f and each g."""
        return _normalised(2 * self.mutual(feature, others), self.entropy[feature] + self.entropy[others])

    def relevance_given(self, feature: int, others: Features = EVERY) -> Floats:
        """I(g; C | f) for each g."""
        counts = self._pair_counts(feature, others)
        unexplained = self._entropy(*counts) - self._entropy(sum(counts))
        return np.asarray(self._with_class[feature] - self.entropy[feature] - unexplained)

    def interaction(self, feature: int, others: Features = EVERY) -> Floats:
        """I(f, g; C) - I(f; C) - I(g; C), over H(f) + H(g). Synergy is positive, redundancy negative."""
        gain = self.relevance_given(feature, others) - self.relevance[others]
        return _normalised(gain, self.entropy[feature] + self.entropy[others])

    def _pair_counts(self, feature: int, others: Features) -> list[Ints]:
        """For each class, counts by the feature's level, the other's level, and the other."""
        own = self._masks[:, :, feature]
        own = own[:, own.any(axis=0), None, None]
        theirs = self._masks[:, :, others] if isinstance(others, slice) else self._masks.take(others, axis=2)
        return self._class_counts(own & theirs[:, None])

    def _class_counts(self, masks: Ints) -> list[Ints]:
        ones = np.bitwise_count(masks)
        return [ones[words].sum(axis=0, dtype=self._count_type) for words in self._classes]

    def _entropy(self, *tables: Ints | int) -> Floats:
        """Of the cells of all the tables together. The last axis is the feature."""
        total = 0.0
        for table in tables:
            logs = self._logs.take(table, mode="clip")
            total = total + logs.sum(axis=tuple(range(logs.ndim - 1)))
        return np.asarray(np.log2(self._rows) - total / self._rows)


def _normalised(amount: Floats, entropy: Floats) -> Floats:
    return settled(amount / np.where(entropy > 1e-12, entropy, np.inf))
