"""Each series' own short pattern: the period of its events or jobs, and how one change follows others."""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, ReadCells, paired, unpaired

SEARCHED = 1536  # steps of history
MIN_PERIOD, MAX_PERIOD = 3, 168  # steps
ORDER = 40  # of the autoregression
MAX_HORIZON = 24  # steps; beyond them an autoregression has nothing more to say
EPOCH = 128  # periods and coefficients are fitted on the history before an epoch, and hold throughout it

_REMEMBERED = 1 << 16
_STRIDE = 25_033  # between epochs: by the golden ratio, so that nearby ones do not share places
_SERIES_AT_ONCE = 128
_UNFITTED = (MIN_PERIOD, *[0] * (ORDER + 1))  # what a search finds for a new server


class Autoregression(NamedTuple):
    period: Ints  # by row
    weights: Floats  # by row and lag: of past changes, in the next one
    explained: Floats  # by row: the share of the changes' variance that the weights account for

    def change(self, window: Floats, horizons: Ints) -> Floats:
        """The change that follows each row's window, by horizon and row."""
        steps = np.minimum(horizons, MAX_HORIZON)
        changes = np.empty((steps.max() + ORDER, len(window)), np.float32)  # newest first
        changes[-ORDER:] = np.diff(window[:, -ORDER - 1 :]).T[::-1]
        weights = np.ascontiguousarray(self.weights.T)
        for at in reversed(range(steps.max())):
            changes[at] = np.einsum("ij,ij->j", weights, changes[at + 1 : at + 1 + ORDER])
        return np.asarray(np.cumsum(changes[steps.max() - 1 :: -1], axis=0)[steps - 1])


class AutoregressionCache:
    """Remembers what it has fitted, since a fit costs more than a forecast."""

    def __init__(self) -> None:
        self._keys = np.full(_REMEMBERED, -1)
        self._found = np.zeros((_REMEMBERED, ORDER + 2), np.float32)

    def at(self, read: ReadCells, slots: Ints, origins: Ints, stagger: Ints) -> Autoregression:
        """`stagger` shifts each series' epochs, to spread a large fleet's searches over many cycles."""
        keys, key_of = np.unique(paired(origins - (origins + stagger) % EPOCH, slots), return_inverse=True)
        starts, slots = unpaired(keys)
        places = (starts // EPOCH * _STRIDE + slots) % _REMEMBERED
        found = self._found[places]
        new = np.flatnonzero(self._keys[places] != keys)
        for first in range(0, len(new), _SERIES_AT_ONCE):
            part = new[first : first + _SERIES_AT_ONCE]
            series = read(slots[part, None], starts[part, None] + np.arange(-SEARCHED, 1))
            has_past = ~np.isnan(series).all(axis=1)
            found[part] = _UNFITTED
            found[part[has_past]] = _fit(series[has_past])
        self._keys[places[new]], self._found[places[new]] = keys[new], found[new]
        return Autoregression(found[key_of, 0].astype(np.int64), found[key_of, 2:], found[key_of, 1])

    def forget(self, slots: Ints | None = None) -> None:
        """After a backfill, or when slots pass to other servers."""
        self._keys[slice(None) if slots is None else np.isin(unpaired(self._keys)[1], slots)] = -1


def _fit(series: Floats) -> Floats:
    changes = np.diff(series, axis=1)
    known = ~np.isnan(changes)
    changes = np.where(known, changes, 0)
    count = known.sum(axis=1, keepdims=True, dtype=np.float32) + 1
    # Large changes are damped, so that one crash cannot decide.
    typical = np.abs(changes).sum(axis=1, keepdims=True) / count + 1e-30
    spectrum = np.fft.rfft(np.tanh(changes / (6 * typical)), 2048)
    autocorrelation = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)
    autocorrelation /= autocorrelation[:, :1] + 1e-9

    lags = np.arange(MIN_PERIOD, MAX_PERIOD + 1)
    period = lags[
        (autocorrelation[:, lags] + autocorrelation[:, 2 * lags] + autocorrelation[:, 3 * lags]).argmax(
            axis=1
        )
    ]
    order = np.arange(ORDER)
    moments = autocorrelation[:, np.abs(order - order[:, None])]
    moments[:, order, order] = 1 + (10 + 3 * order) / count  # far lags need more evidence
    weights = np.linalg.solve(moments, autocorrelation[:, 1 : ORDER + 1, None])[..., 0]
    return np.column_stack([period, (weights * autocorrelation[:, 1 : ORDER + 1]).sum(axis=1), weights])
