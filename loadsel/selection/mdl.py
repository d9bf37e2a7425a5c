"""Fayyad and Irani's supervised binning: cut where the classes part, while the cut pays for itself."""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.selection.compiled import compiled
from loadsel.selection.information import count_logs


def mdl_levels(x: Floats, labels: Ints, most: int) -> Ints:
    columns = np.ascontiguousarray(x.T, float)
    return _levels(columns, np.argsort(columns, axis=1), labels, count_logs(len(x)), most).T


@compiled
def _levels(columns: Floats, orders: Ints, labels: Ints, logs: Floats, most: int) -> Ints:
    levels = np.zeros(columns.shape, np.uint8)
    counts = np.zeros((columns.shape[1] + 1, labels.max() + 1), np.int64)  # of each class before each place
    starts, ends = np.zeros(2 * most - 1, np.int64), np.zeros(2 * most - 1, np.int64)  # a queue of spans
    for feature in range(len(columns)):
        order = orders[feature]
        values = columns[feature][order]
        for place in range(len(order)):
            for label in range(counts.shape[1]):
                counts[place + 1, label] = counts[place, label] + (labels[order[place]] == label)
        starts[0], ends[0], tried, queued = 0, len(order), 0, 1
        while tried < queued < len(starts):
            cut = _accepted_cut(values, counts, logs, starts[tried], ends[tried])
            if cut:
                for row in order[cut:]:
                    levels[feature, row] += 1
                starts[queued], ends[queued] = starts[tried], cut
                starts[queued + 1], ends[queued + 1] = cut, ends[tried]
                queued += 2
            tried += 1
    return levels


@compiled
def _accepted_cut(values: Floats, counts: Ints, logs: Floats, start: int, end: int) -> int:
    """The place of the best cut in a span of sorted values, or 0 if it is not worth describing."""
    best, least = 0, np.inf
    for place in range(start + 1, end):
        if values[place] > values[place - 1]:
            bits = _bits(counts, logs, start, place) + _bits(counts, logs, place, end)
            if bits < least - 1e-9:
                best, least = place, bits
    if not best:
        return 0
    price = np.log2(end - start - 1)
    for sign, first, last in ((-1, start, end), (1, start, best), (1, best, end)):
        classes = (counts[last] > counts[first]).sum()
        price += sign * classes * _bits(counts, logs, first, last) / (last - first)
        if sign < 0:
            price += np.log2(3.0**classes - 2)
    return best if _bits(counts, logs, start, end) - least > price else 0


@compiled
def _bits(counts: Ints, logs: Floats, start: int, end: int) -> float:
    """The class entropy of a span, times its length."""
    bits = logs[end - start]
    for label in range(counts.shape[1]):
        bits -= logs[counts[end, label] - counts[start, label]]
    return float(bits)
