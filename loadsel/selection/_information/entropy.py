"""Entropies of binned features, in bits, alone, in pairs and with the class.

Each level of each feature is a bit mask over the rows, which are grouped by class. A cell of a
contingency table is then the population count of an AND, taken 64 rows at a time.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from loadsel.arrays import Floats, Ints
from loadsel.compiled import compiled

BLOCK = 256  # features at a time, so that their counts stay in the cache


def count_logs(rows: int) -> Floats:
    """n log2 n for every count up to `rows`."""
    counts = np.arange(rows + 1)
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def settled(scores: Floats) -> Floats:
    """Without the rounding noise that would otherwise decide between equal scores."""
    return np.asarray(np.rint(scores * 2.0**36) / 2.0**36)


class Information:
    """`entropy` is H(f), `relevance` is I(f; C), and `class_uncertainty` is SU(f, C), for each feature f."""

    def __init__(self, levels: Ints, labels: Ints) -> None:
        self._logs, sizes = count_logs(len(labels)), np.bincount(labels)
        self._edges = edges = np.append(0, np.cumsum(-(-sizes // 64)))  # of each class's words
        padded = np.full((levels.shape[1], 64 * edges[-1]), 255, np.uint8)
        for label, size in enumerate(sizes):
            padded[:, 64 * edges[label] :][:, :size] = levels[labels == label].T
        masks = [np.packbits(padded == level).view(np.uint64) for level in range(levels.max() + 1)]
        # By word, level and feature.
        self._masks = np.reshape(masks, (len(masks), len(padded), -1)).transpose(2, 0, 1).copy()
        self.features = np.arange(len(padded))

        class_entropy = np.log2(len(labels)) - self._logs[sizes].sum() / len(labels)
        every_row = np.bitwise_or.reduce(self._masks[:, :, 0], axis=1, keepdims=True)
        self.entropy, with_class = _entropies(every_row, self._masks, self.features, edges, self._logs, True)
        self._unexplained = with_class - self.entropy
        self.relevance = settled(class_entropy - self._unexplained)
        self.class_uncertainty = _normalised(2 * self.relevance, self.entropy + class_entropy)

    def mutual(self, feature: int, others: Ints) -> Floats:
        """I(f; g) for each other feature g."""
        joint, _ = self._joint(feature, others, with_class=False)
        return np.asarray(self.entropy[feature] + self.entropy[others] - joint)

    def uncertainty(self, feature: int, others: Ints) -> Floats:
        """The symmetrical uncertainty of f and each g."""
        return _normalised(2 * self.mutual(feature, others), self.entropy[feature] + self.entropy[others])

    def relevance_given(self, feature: int, others: Ints) -> Floats:
        """I(g; C | f) for each g."""
        joint, with_class = self._joint(feature, others, with_class=True)
        return np.asarray(self._unexplained[feature] - with_class + joint)

    def interaction(self, feature: int, others: Ints) -> Floats:
        """I(f, g; C) - I(f; C) - I(g; C), over H(f) + H(g). Synergy is positive, redundancy negative."""
        gain = self.relevance_given(feature, others) - self.relevance[others]
        return _normalised(gain, self.entropy[feature] + self.entropy[others])

    def _joint(self, feature: int, others: Ints, with_class: bool) -> tuple[Floats, Floats]:
        own = self._masks[:, :, feature].copy()
        return _entropies(own, self._masks, others, self._edges, self._logs, with_class)


def _normalised(amount: Floats, entropy: Floats) -> Floats:
    return settled(amount / np.where(entropy > 1e-12, entropy, np.inf))


@intrinsic
def _ones(_context: Any, word: Any) -> Any:
    """The number of bits set, as one instruction."""
    return word(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@compiled
def _entropies(
    own: Ints, masks: Ints, others: Ints, edges: Ints, logs: Floats, with_class: bool
) -> tuple[Floats, Floats]:
    """H(f, g) for each other feature g, and H(f, g, C) if asked for."""
    sums, class_sums = np.zeros(len(others)), np.zeros(len(others))
    width = min(BLOCK, len(others))
    theirs = np.empty((len(masks), width), np.uint64)
    cell, class_cell = np.zeros(width, np.uint64), np.zeros(width, np.uint64)
    for start in range(0, len(others), BLOCK):
        block, joint, joint_class = others[start:][:BLOCK], sums[start:], class_sums[start:]
        for level in range(masks.shape[1]):
            for word in range(len(masks)):
                for g in range(len(block)):
                    theirs[word, g] = masks[word, level, np.uint64(block[g])]
            for own_level in range(own.shape[1]):
                for label in range(len(edges) - 1):
                    for word in range(edges[label], edges[label + 1]):
                        mask = own[word, own_level]
                        for g in range(len(block)):
                            class_cell[g] += _ones(mask & theirs[word, g])  # type: ignore[call-arg]
                    if with_class:
                        for g in range(len(block)):
                            joint_class[g] += logs[class_cell[g]]
                    for g in range(len(block)):
                        cell[g] += class_cell[g]
                        class_cell[g] = 0
                for g in range(len(block)):
                    joint[g] += logs[cell[g]]
                    cell[g] = 0
    rows = len(logs) - 1
    return (logs[rows] - sums) / rows, (logs[rows] - class_sums) / rows
