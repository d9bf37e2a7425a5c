"""Counters become rates, and the series of a group become one reading.

A report may arrive in pieces, in any order, or twice. So each piece gives a reading from all that is
known of its group, and a later piece replaces it: the store keeps the last value for a time. Where a
reading is in doubt there is none, as missing is better than wrong.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, run_ends, run_starts
from loadsel.telemetry.batch import COUNTER
from loadsel.telemetry.downsample import counters_to_rates
from loadsel.telemetry.open_samples import Samples
from loadsel.telemetry.series_index import NONE
from loadsel.times import MINUTE, SECOND
from loadsel_adapters.relabel.catalog import Catalog
from loadsel_adapters.relabel.routing import Combine
from loadsel_adapters.relabel.series import COUNT, SUM

TAIL = 0.95
LOOKBACK_INTERVALS = 1.5  # intervals for which a part's last value stands in for its next
TIME_BITS = 42  # a row and a time pack into one number that sorts by both
_TIME_MASK = (1 << TIME_BITS) - 1
_UNKNOWN_INTERVAL, _MAX_LAG = MINUTE, 5 * MINUTE


class Points(NamedTuple):
    """Samples on their way out. `row` is any series that has the right server and pool."""

    row: Ints
    metric: Ints
    zone: Ints
    time: Ints
    value: Floats


class _Parts(NamedTuple):
    """Which sample stands for each series at each of its group's times."""

    point: Ints
    row: Ints
    value: Floats


def combined(catalog: Catalog, rows: Ints, time: Ints, value: Floats, patience: float) -> list[Points]:
    """A reading for each group and time among the samples, which the catalog has yet to remember.

    A group waits for a late series for `patience` of its intervals, and then takes it to have ended.
    """
    is_whole, rated = _whole_reports(catalog, rows, time, value)
    found = []
    if is_whole.any():
        points, point = np.unique(_packed(catalog["leader"][rows], time)[is_whole], return_inverse=True)
        found += _readings(catalog, points, _Parts(point, rows[is_whole], rated[is_whole]))
    if not is_whole.all():
        rows, time, value = rows[~is_whole], time[~is_whole], value[~is_whole]
        found += _readings(catalog, *_pieced_together(catalog, rows, time, value, patience))
    return found


def _whole_reports(catalog: Catalog, rows: Ints, time: Ints, value: Floats) -> tuple[Mask, Floats]:
    """The usual case: a group's series all come at once, in order, with no reset. Also gives their rates."""
    is_steady = ~np.isnan(value)
    if (is_counter := catalog["is_counter"][rows]).any():
        last_time, last, before = catalog.latest(rows)
        is_steady &= ~is_counter | ((time > last_time) & (value >= last) & ~(last < before))
        value = np.where(is_counter, (value - last) / ((time - last_time) / SECOND), value)
    leaders = catalog["leader"][rows]
    # To find repeats without sorting, each sample writes its position to its row. Only one reads it back.
    scratch, position = np.empty(len(catalog.rows), np.int64), np.arange(len(rows))
    scratch[rows] = position
    is_steady &= scratch[rows] == position
    scratch[leaders] = position
    group = scratch[leaders]
    is_steady &= time == time[group]
    size, steady = np.bincount(group)[group], np.bincount(group, is_steady)[group]
    return (size == steady) & (size == catalog["members"][leaders]), value


def _pieced_together(
    catalog: Catalog, rows: Ints, time: Ints, value: Floats, patience: float
) -> tuple[Ints, _Parts]:
    points = np.sort(_packed(catalog["leader"][rows], time))
    points = points[run_starts(points)]
    old_rows, old_time, old_value = catalog.recall(rows, int(time.min()))
    keys = _packed(np.concatenate([old_rows, rows]), np.concatenate([old_time, time]))
    order = np.argsort(keys, kind="stable")
    order = order[run_ends(run_starts(keys[order]), len(order))]
    return points, _parts(catalog, points, keys[order], np.concatenate([old_value, value])[order], patience)


def _readings(catalog: Catalog, points: Ints, parts: _Parts) -> list[Points]:
    leaders, times = points >> TIME_BITS, points & _TIME_MASK
    how = catalog["combine"][leaders]
    count = np.bincount(parts.point, minlength=len(points))
    total = np.bincount(parts.point, parts.value, len(points))
    largest = np.full(len(points), -np.inf)
    np.maximum.at(largest, parts.point, parts.value)
    values = np.choose(how, [total, total / np.maximum(count, 1), largest, total])
    due = np.flatnonzero((count > 0) & (how != Combine.HISTOGRAM))
    whole = Points(
        leaders[due], catalog["metric"][leaders[due]], np.full(len(due), NONE), times[due], values[due]
    )
    return [whole, *_zones(catalog, times, parts), *_histograms(catalog, leaders, times, parts)]


def _packed(rows: Ints, time: Ints) -> Ints:
    return np.asarray(rows.astype(np.int64) << TIME_BITS | time)


def _parts(catalog: Catalog, points: Ints, keys: Ints, raw: Floats, patience: float) -> _Parts:
    rows, time = keys >> TIME_BITS, keys & _TIME_MASK
    is_first = np.diff(rows, prepend=NONE) != 0
    born = catalog["born"][rows]
    is_born = (time == born) | (is_first & (time < born))
    value = _with_rates(keys, raw, catalog["is_counter"][rows], is_first)
    has_no_rate = np.isnan(value) & ~np.isnan(raw) & ~is_born

    gap = np.where(is_first, _UNKNOWN_INTERVAL, np.diff(time, prepend=0))
    gap_before = np.where(is_first | np.roll(is_first, 1), gap, np.roll(gap, 1))
    interval = np.maximum(np.minimum(gap, gap_before), np.minimum(np.maximum(gap, gap_before), _MAX_LAG))
    reach = np.maximum(
        min(patience, LOOKBACK_INTERVALS) * interval, np.minimum(patience * interval, _MAX_LAG)
    )
    until_next = np.where(np.roll(is_first, -1), _TIME_MASK, np.roll(gap, -1))
    starts = _packed(catalog["leader"][rows], time)
    first = np.searchsorted(points, starts)
    covered = np.searchsorted(points, starts + np.minimum(until_next, reach.astype(np.int64) + 1)) - first
    covered[np.isnan(value) & ~has_no_rate] = 0
    sample = np.repeat(np.arange(len(keys)), covered)
    point = first[sample] + np.arange(len(sample)) - np.repeat(np.cumsum(covered) - covered, covered)

    age = points[point] - starts[sample]
    doubtful = np.zeros(len(points), bool)
    doubtful[point[has_no_rate[sample] | (age > LOOKBACK_INTERVALS * interval[sample])]] = True
    is_histogram = catalog["combine"][rows[sample]] == Combine.HISTOGRAM
    doubtful[point[is_histogram & (age > 0)]] = True
    doubtful |= np.bincount(point[age == 0], minlength=len(points)) == 0  # only stale markers have come
    if patience:
        has_returned = ~is_first & ((gap > LOOKBACK_INTERVALS * gap_before) | np.isnan(np.roll(raw, 1)))
        arrivals = np.sort(np.append(starts[is_born | has_returned], [NONE, np.iinfo(np.int64).max]))
        after = np.searchsorted(arrivals, points, side="right")
        # A new series may be a silent one under other labels, and the two must not be added.
        jitter = np.minimum(SECOND, interval[sample] // 4)
        doubtful[point[arrivals[after - 1][point] > starts[sample] + jitter]] = True
        # A report is also incomplete while its new series are still coming in.
        doubtful[point[arrivals[after][point] <= points[point] + jitter]] = True
        # A series' values before its oldest remembered sample are unknown.
        lost = is_first & ~is_born
        since = np.searchsorted(points, starts[lost] - time[lost] + born[lost])
        edges = np.bincount(since, minlength=len(points) + 1) - np.bincount(
            first[lost], minlength=len(points) + 1
        )
        doubtful |= np.cumsum(edges)[:-1] > 0
    sure = ~doubtful[point]
    return _Parts(point[sure], rows[sample[sure]], value[sample[sure]])


def _with_rates(keys: Ints, raw: Floats, is_counter: Mask, is_first: Mask) -> Floats:
    """Counters as rates, with NaN where there is none. Each series has its own, so replicas never mix."""
    if not is_counter.any():
        return raw
    own, same = keys[is_counter], np.zeros(np.count_nonzero(is_counter), np.int32)
    counters = Samples(same, own >> TIME_BITS, same, own & _TIME_MASK, raw[is_counter], same + COUNTER)
    rates, _ = counters_to_rates(counters, Samples.joined([]))
    value = np.where(is_counter, np.nan, raw)
    value[np.searchsorted(keys, _packed(rates.slot, rates.time))] = rates.value
    # Back above where it was two samples ago: a replica with the same labels has yet to see the reset.
    fell = is_counter & ~is_first & (raw < np.roll(raw, 1))
    value[np.roll(fell, 1) & ~is_first & (raw >= np.roll(raw, 2))] = np.nan
    return value


def _zones(catalog: Catalog, times: Ints, parts: _Parts) -> list[Points]:
    zones = catalog["zone"][parts.row]
    if not len(zoned := np.flatnonzero(zones != NONE)):
        return []
    zoned = zoned[np.lexsort((zones[zoned], parts.point[zoned]))]
    starts = run_starts(parts.point[zoned], zones[zoned])
    first, totals = zoned[starts], np.add.reduceat(parts.value[zoned], starts)
    rows = parts.row[first]
    return [Points(rows, catalog["metric"][rows], zones[first], times[parts.point[first]], totals)]


def _histograms(catalog: Catalog, leaders: Ints, times: Ints, parts: _Parts) -> list[Points]:
    bound = catalog["part"][parts.row]
    if np.isnan(bound).all():
        return []
    total, count = (np.bincount(parts.point, parts.value * (bound == p), len(times)) for p in (SUM, COUNT))
    has_sum = np.bincount(parts.point, bound == SUM, len(times)) > 0
    means = np.where(has_sum & (count > 0), total / np.where(count > 0, count, 1), np.nan)
    is_bucket = np.isfinite(bound)
    tails = _tails(parts.point[is_bucket], bound[is_bucket], parts.value[is_bucket], len(times))
    tails *= catalog["scale"][leaders]
    is_void = means / catalog["scale"][leaders] < catalog["least"][leaders]
    found = []
    for suffix, values in (("mean", means), (f"p{100 * TAIL:g}", tails)):
        due = np.flatnonzero(~np.isnan(values) & ~is_void)
        families, family = np.unique(catalog["metric"][leaders[due]], return_inverse=True)
        metric = np.array([catalog.code(f"{catalog.names[code]}_{suffix}") for code in families], np.int32)
        found.append(Points(leaders[due], metric[family], np.full(len(due), NONE), times[due], values[due]))
    return found


def _tails(point: Ints, bound: Floats, rate: Floats, points: int) -> Floats:
    """The tail quantile at each point, interpolated within its bucket as Prometheus does."""
    tails = np.full(points, np.nan)
    if not len(point):
        return tails
    order = np.lexsort((bound, point))
    merged = run_starts(point[order], bound[order])
    point, bound, below = point[order[merged]], bound[order[merged]], np.add.reduceat(rate[order], merged)
    starts = run_starts(point)
    ends = run_ends(starts, len(point))
    rank = np.repeat(TAIL * below[ends], ends - starts + 1)
    at = np.minimum.reduceat(np.where(below >= rank, np.arange(len(point)), len(point) - 1), starts)
    is_lowest = at == starts
    lower, fewer = np.where(is_lowest, np.minimum(0, bound[at]), bound[at - 1]), below[at - 1] * ~is_lowest
    upper = np.where(at == ends, lower, bound[at])  # the last bucket has no upper end
    usable = (below[ends] > 0) & (ends > starts) & (bound[ends] == np.finfo(float).max)
    share = (rank[at] - fewer)[usable] / (below[at] - fewer)[usable]
    tails[point[at[usable]]] = lower[usable] + (upper - lower)[usable] * share
    return tails
