"""What the kept signals foretell of each series, by a regression of its own at each horizon.

A signal's unit and offset may differ from one server to the next, so no fleet-wide model could use its
level. Two regressions are fitted, with the signals and without. The share of the variance that only the
first explains is the Kalman gain by which it corrects the network.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, nan_to_zero, paired, unpaired

MAX_LEAD = 128  # steps
FITTED = 768  # steps of history
EPOCH = 64  # regressions are fitted on the history before an epoch, and hold throughout it
CHECKED = 0.85 ** np.arange(20)  # the weights of the latest outcomes, by which a broken signal is noticed
LATELY = 96  # steps; a signal that has not helped in them has no say until it does again
MAX_EXTRAPOLATION = 20  # mean deviations; a signal that is further out than ever by this much is at fault
SPREAD_PER_ERROR = 2.06  # a normal distribution's 95% quantile over its mean absolute deviation
REWEIGHTINGS = 3
MIN_STEPS_PER_TERM = 3

LOAD_SPANS = ((0, 0), (1, 1), (2, 2), (3, 5), (6, 12))  # of steps before the origin, each averaged
OWN_TERMS = 1 + len(LOAD_SPANS)
TRAIL = 12  # the most steps that a term looks back beyond a signal's lead
_SERIES_AT_ONCE = 32

ReadSpan = Callable[[str | None, Ints, int, int], Floats]  # a metric, or load, by slot from a step to a step


class Signal(NamedTuple):
    metric: str
    lead: int  # steps


class _Fit(NamedTuple):
    """Each is by series."""

    centre: Floats  # by term
    reach: Floats  # by term: how far from its centre it is believed; NaN if the series lacks its signal
    weights: Floats  # by term, with the signals and without
    gain: Floats
    error: Floats  # mean absolute, with the signals


class SignalRegression:
    """It remembers each series' latest fit, since a fit costs more than a forecast."""

    def __init__(self, signals: Sequence[Signal], horizons: Ints, read: ReadSpan, epoch: int = EPOCH) -> None:
        self.signals, self.horizons, self._read, self._epoch = tuple(signals), horizons, read, epoch
        self._reach = max(signal.lead for signal in signals) + TRAIL
        self._fits: dict[int, tuple[int, list[list[Floats]]]] = {}  # by slot: the epoch, and by horizon

    def forget(self, slots: Ints | None = None) -> None:
        """After a backfill, or when slots pass to other servers."""
        for slot in list(self._fits) if slots is None else slots.tolist():
            self._fits.pop(slot, None)

    def corrected(
        self, slots: Ints, origins: Ints, stagger: Ints, median: Floats, spread: Floats
    ) -> tuple[Floats, Floats]:
        """A median and spread from load alone, by horizon and row, with what the signals add."""
        series, series_of = np.unique(slots, return_inverse=True)
        first = int(origins.min() - self.horizons.max()) - len(CHECKED)
        cells = self._cells(series, first, int(origins.max()))
        load, steps = cells[0][:, self._reach :], origins - first
        medians, spreads = median.copy(), spread.copy()
        fits = self._fitted(slots, origins - (origins + stagger) % self._epoch)
        for at, (horizon, fit) in enumerate(zip(self.horizons.tolist(), fits, strict=True)):
            rows = series_of[:, None]
            then = steps[:, None] - np.r_[0, horizon + np.arange(len(CHECKED))]  # now, then the checks
            terms = self._terms(cells, horizon)[rows, then] - fit.centre[:, None]
            terms = np.where(np.isnan(fit.reach[:, None]), 0, terms)
            is_sound = ~(np.abs(terms[:, 0, OWN_TERMS:]) > fit.reach[:, OWN_TERMS:]).any(axis=1)
            expected = terms @ fit.weights + load[rows, then][..., None]
            misses = np.abs(expected[:, 1:] - load[rows, then[:, 1:] + horizon][..., None])
            with np.errstate(invalid="ignore", divide="ignore"):
                error, plain_error = (CHECKED @ nan_to_zero(misses) / (CHECKED @ ~np.isnan(misses))).T
                trust = is_sound * _trust(fit, error, plain_error)
            informed, plain = expected[:, 0].T
            target = informed + (1 - fit.gain) * (median[at] - plain)
            noise = SPREAD_PER_ERROR * (fit.error + error) / 2
            narrowed = np.hypot((1 - fit.gain) * spread[at], np.sqrt(fit.gain) * noise)
            medians[at] += nan_to_zero(trust * (np.maximum(target, 0) - median[at]))
            spreads[at] += nan_to_zero(trust * (narrowed - spread[at]))
        # A signal that breaks looks at first like a fall in load, and no pool should shrink on that alone.
        return medians, np.maximum(spreads, median - medians)

    def _cells(self, slots: Ints, first: int, last: int) -> list[Floats]:
        """Load and each signal, from far enough back to have terms at the first step."""
        metrics = (None, *(signal.metric for signal in self.signals))
        return [self._read(metric, slots, first - self._reach, last) for metric in metrics]

    def _terms(self, cells: list[Floats], horizon: int) -> Floats:
        """By series, step and term. Those of each metric are a level, and then differences from it."""
        spans = [LOAD_SPANS, *(_spans(signal.lead, horizon) for signal in self.signals)]
        terms = [np.ones(cells[0][:, self._reach :].shape)]
        for metric, its_spans in zip(cells, spans, strict=True):
            level, *others = _means(metric, its_spans, self._reach)
            terms += [level, *(nan_to_zero(other - level) + 0 * level for other in others)]
        return np.stack(terms, axis=-1)

    def _fitted(self, slots: Ints, epochs: Ints) -> list[_Fit]:
        """By horizon, with a row for each slot."""
        pairs, pair_of = np.unique(paired(epochs, slots), return_inverse=True)
        epochs, slots = unpaired(pairs)
        found = []
        for epoch in np.unique(epochs).tolist():
            series = slots[epochs == epoch].tolist()
            new = [slot for slot in series if self._fits.get(slot, (None,))[0] != epoch]
            for first in range(0, len(new), _SERIES_AT_ONCE):
                self._fit(np.array(new[first : first + _SERIES_AT_ONCE]), epoch)
            found += [self._fits[slot][1] for slot in series]
        return [
            _Fit(*(np.array(column)[pair_of] for column in zip(*rows, strict=True)))
            for rows in zip(*found, strict=True)
        ]

    def _fit(self, slots: Ints, epoch: int) -> None:
        cells = self._cells(slots, epoch - FITTED - int(self.horizons.max()), epoch)
        load = cells[0][:, self._reach :].astype(float)
        fits = [
            _regress(self._terms(cells, ahead)[:, :-ahead], load[:, ahead:] - load[:, :-ahead], ahead)
            for ahead in self.horizons.tolist()
        ]
        for row, slot in enumerate(slots.tolist()):
            self._fits[slot] = epoch, [[column[row] for column in fit] for fit in fits]


def _trust(fit: _Fit, error: Floats, plain_error: Floats) -> Floats:
    """From 1 while the latest errors bear out the fit's gain, to 0 once the signals plainly do harm."""
    # While load stands still, the signals' usual noise is no sign that they broke.
    ratio = error / np.maximum(plain_error, 2 * fit.gain * fit.error)
    return np.asarray(np.clip((1.4 - 0.3 * fit.gain - ratio) / 0.4, 0, 1) * np.minimum(10 * fit.gain, 1))


def _spans(lead: int, horizon: int) -> list[tuple[int, int]]:
    """The readings of a signal that bear on load at a horizon, as spans of steps before the origin."""
    due = max(lead - horizon, 0)  # the reading that foretells the target, or comes nearest to it
    around = [(due + 1, due + 1), (due + 2, due + 4), (due - 1, due - 1), (due - 4, due - 2)]
    flow, present = (due, lead - 1), [(lead, lead), (lead + 1, lead + TRAIL)]
    spans = [(due, due), *around, flow, *present]
    return list(dict.fromkeys((max(near, 0), far) for near, far in spans if far >= 0))


def _means(cells: Floats, spans: Sequence[tuple[int, int]], reach: int) -> list[Floats]:
    """At each step after the first `reach`, the mean of the known cells in each span before it."""
    totals = np.zeros((2, len(cells), 1 + cells.shape[1]))
    np.cumsum([nan_to_zero(cells), ~np.isnan(cells)], axis=-1, dtype=float, out=totals[..., 1:])
    end = totals.shape[-1]

    def mean(near: int, far: int) -> Floats:
        if near == far:
            return cells[:, reach - near : end - 1 - near].astype(float)
        total, count = totals[..., reach + 1 - near : end - near] - totals[..., reach - far : end - 1 - far]
        return np.asarray(total / np.where(count, count, np.nan))

    return [mean(*span) for span in spans]


def _regress(terms: Floats, change: Floats, horizon: int) -> _Fit:
    lacking = np.asarray(np.isnan(terms).all(axis=1))
    terms = np.where(lacking[:, None], 0, terms)
    count, known = terms.shape[-1], ~np.isnan(terms @ np.ones(terms.shape[-1]) + change)
    steps = np.maximum(known.sum(axis=1), 1)
    terms[~known], change = 0, np.where(known, change, 0)
    centre = (known[:, None] @ terms)[:, 0] / steps[:, None] * (np.arange(count) > 0)
    terms -= centre[:, None] * known[..., None]
    distance = np.abs(terms)
    reach = distance.max(axis=1) + MAX_EXTRAPOLATION * (known[:, None] @ distance)[:, 0] / steps[:, None]

    weights = np.zeros((len(terms), count, 2))
    weights[..., 0], misses = _least_absolute(terms, change, known)
    weights[:, :OWN_TERMS, 1], plain_misses = _least_absolute(terms[..., :OWN_TERMS], change, known)
    # More terms always fit better, and the more so as the outcomes of nearby steps overlap.
    optimism = 1 + 2 * (count - OWN_TERMS) * np.sqrt(horizon) / steps
    overall, lately = (
        ((misses[:, -span:].sum(axis=1) + 1e-30) / (plain_misses[:, -span:].sum(axis=1) + 1e-30)) ** 2
        for span in (FITTED, LATELY)
    )
    gain = np.clip(np.minimum(1 - optimism * overall, 3 * (1 - lately)), 0, 1)
    gain *= steps >= MIN_STEPS_PER_TERM * count
    return _Fit(centre, np.where(lacking, np.nan, reach), weights, gain, misses.sum(axis=1) / steps)


def _least_absolute(terms: Floats, change: Floats, known: Mask) -> tuple[Floats, Floats]:
    """The weights that about minimise the absolute error, by reweighted least squares; and the errors."""
    size = np.abs(change)
    for _ in range(REWEIGHTINGS):
        typical = size.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1) + 1e-30
        weighted = (terms * (typical / np.maximum(size, typical / 2))[..., None]).mT
        moments = weighted @ terms
        moments += (1e-6 * moments + 1e-300) * np.eye(terms.shape[-1])
        weights = np.linalg.solve(moments, weighted @ change[..., None])
        size = np.abs(change - (terms @ weights)[..., 0])
    return weights[..., 0], size
