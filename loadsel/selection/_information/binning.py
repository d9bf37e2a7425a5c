"""Turning numbers into the few levels that information measures need."""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.compiled import compiled
from loadsel.selection._information.entropy import count_logs

MAX_LEVELS = 16


def default_bins(rows: int) -> int:
    """So few that a table of two features and the class still has rows in its cells."""
    return int(np.clip(np.log2(rows) // 2, 3, 8))


def binned(x: Floats, labels: Ints, binning: str, bins: int) -> Ints:
    """Levels from 0, as bytes. A column of whole numbers within a span of 10 is discrete already."""
    shifted = x - x.min(axis=0)
    with np.errstate(invalid="ignore"):
        levels = shifted.astype(np.uint8)
    continuous = (levels != shifted).any(axis=0) | (levels.max(axis=0) >= 10)
    if continuous.all():
        return cut(x, labels, binning, bins)
    if continuous.any():
        levels[:, continuous] = cut(x[:, continuous], labels, binning, bins)
    return np.asarray(levels)


def cut(x: Floats, labels: Ints, binning: str, bins: int) -> Ints:
    if binning == "mdl":
        levels = mdl_levels(x, labels, MAX_LEVELS)
        if levels.any():  # otherwise nothing could be ranked
            return levels
    if binning == "uniform":
        return np.asarray(np.minimum(bins - 1, bins * (x - x.min(axis=0)) / np.ptp(x, axis=0)), np.uint8)
    return quantile_levels(x, bins)


def quantile_levels(x: Floats, bins: int) -> Ints:
    """Bins of equal counts, as far as ties allow. A column that varies gets at least two."""
    ordered, levels = np.sort(x, axis=0), np.zeros(x.shape, np.uint8)
    for edge in ordered[(np.arange(1, bins) * len(x) - 1) // bins]:
        levels += (x > edge) | (x == ordered[-1])
    return levels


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
