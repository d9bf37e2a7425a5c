"""A quick search of many metrics for the few that may lead load, and by how much.

This is Box and Jenkins' prewhitened cross-correlation. Only the part of each reading that its own past did
not foretell is compared, so a metric that follows load, drifts or shares its daily shape scores nothing.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loadsel.arrays import Floats, nan_mean, nan_to_zero
from loadsel.forecast.signals.regression import MAX_LEAD, Signal

ORDER = 6  # of the autoregressions
MIN_EVIDENCE = 4  # standard errors: about the most that a few hundred metrics of noise reach by luck
SHORTLIST = 4


def shortlist(load: Floats, metrics: dict[str, Floats]) -> list[Signal]:
    """The likeliest leaders, best first. Each array is by series and step."""
    leads = np.arange(1, min(MAX_LEAD, load.shape[1] // 4) + 1)
    lagged_load = _lagged(load)
    load_filter = _whitening_filter(lagged_load)
    surprises = _surprises(lagged_load, load_filter)
    found = []
    for metric, cells in metrics.items():
        lagged = _lagged(cells)
        evidence = _cross_correlation(surprises, _surprises(lagged, _whitening_filter(lagged)))[leads]
        if (strongest := np.abs(evidence).max()) >= MIN_EVIDENCE:
            # Noise smears that peak towards shorter leads. Under load's own filter it stays in place.
            sharp = _cross_correlation(surprises, _surprises(lagged, load_filter))[leads]
            found.append((-strongest, Signal(metric, int(leads[np.abs(evidence + sharp).argmax()]))))
    return [signal for _, signal in sorted(found)[:SHORTLIST]]


def _lagged(cells: Floats) -> Floats:
    """By series, step and lag: each reading, after those before it. Where one is missing all are 0."""
    centred = cells - nan_mean(cells.astype(float), axis=1)[:, None]
    lagged = sliding_window_view(centred, ORDER + 1, axis=1)
    return np.where(np.isnan(lagged @ np.ones((ORDER + 1, 1))), 0, lagged)


def _whitening_filter(lagged: Floats) -> Floats:
    moments = lagged.mT @ lagged
    ridge = (1e-8 * moments[:, :1, :1] + 1e-300) * np.eye(ORDER)
    weights = np.linalg.solve(moments[:, :-1, :-1] + ridge, moments[:, :-1, -1:])
    return np.concatenate([-weights, np.ones_like(weights[:, :1])], axis=1)


def _surprises(lagged: Floats, whitening_filter: Floats) -> Floats:
    """Large ones are damped, so that one crash cannot decide."""
    surprises = (lagged @ whitening_filter)[..., 0]
    damped = np.tanh(surprises / (3 * np.abs(surprises).mean(axis=1, keepdims=True) + 1e-300))
    return np.asarray(damped - damped.mean(axis=1, keepdims=True))


def _cross_correlation(later: Floats, earlier: Floats) -> Floats:
    """By lead, over all the series, in standard errors."""
    steps = later.shape[1]
    size = 1 << (steps + MAX_LEAD).bit_length()
    spectrum = (np.fft.rfft(later, size) * np.fft.rfft(earlier, size).conj()).sum(axis=0)
    variance = (later**2).sum(axis=1) @ (earlier**2).sum(axis=1) / steps
    return nan_to_zero(np.fft.irfft(spectrum) / np.sqrt(variance + 1e-300))
