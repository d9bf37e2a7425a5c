"""Choosing the other metrics that correct the forecast."""

from functools import cache

import numpy as np

from loadsel.arrays import Floats, nan_mean, nan_to_zero, signed_log
from loadsel.forecast.choice.selector import rows_within, select_features
from loadsel.forecast.signals.regression import Signal
from loadsel.forecast.signals.screening import shortlist
from loadsel.forecast.signals.trial import SignalTrial
from loadsel.settings import Settings

MAX_SIGNALS = 3
MIN_GAIN = 0.01  # the share of the error that a signal must remove to be worth its cost
STRETCHES, MIN_EVIDENCE = 24, 2.5  # of time, taken as independent; and standard errors over them


def choose_signals(trial: SignalTrial, settings: Settings) -> dict[Signal, float]:
    """The signals worth keeping, each with the share of the error that it removes beside the others."""
    if not (candidates := shortlist(trial.load, trial.metrics)):
        return {}

    @cache
    def misses(*signals: Signal) -> Floats:
        return np.asarray((trial.actual - trial.median_with(list(signals))) / trial.scale)

    def errors(*signals: Signal) -> Floats:
        by_row = nan_to_zero(trial.weight * np.abs(misses(*sorted(signals)))).sum(axis=0)
        return np.array([stretch.sum() + 1e-30 for stretch in np.array_split(by_row, STRETCHES)])

    def by_row(changes: Floats) -> Floats:
        return nan_to_zero(nan_mean(signed_log(changes), axis=0))

    selection = select_features(
        settings.selector,
        np.column_stack([by_row(misses() - misses(signal)) for signal in candidates]),
        by_row(misses()),
        gap=rows_within(trial.horizons.max(), trial.origins),
        memory={},
        seed=settings.seed,
    )
    kept: list[Signal] = []
    for signal in (candidates[column] for column in selection.order[: min(selection.kept, MAX_SIGNALS)]):
        before = errors(*kept)
        saved = before - errors(*kept, signal)
        luck = MIN_EVIDENCE * saved.std() * np.sqrt(STRETCHES)
        if saved.sum() > max(MIN_GAIN * before.sum(), luck):
            kept.append(signal)
    gains = {signal: 1 - errors(*kept).sum() / errors(*set(kept) - {signal}).sum() for signal in kept}
    return {signal: max(0.0, float(gain)) for signal, gain in gains.items()}
