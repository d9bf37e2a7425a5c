"""Features of a series' own recent past, and of the moment that is being forecast."""

import numpy as np

from loadsel.arrays import nan_mean, nan_to_zero
from loadsel.forecast.features.window import SPAN, WINDOW, FeatureGroups, Window
from loadsel.times import DAY, HOUR, MINUTE

LAGS = (1, 2, 3, 4, 5, 6, 8, 12, 18, 30, 47)


def levels(window: Window) -> FeatureGroups:
    """Where the series has lately been."""
    last, filled = window.last, window.filled
    far = window.cells[:, -7 * WINDOW :: 7]
    distant = np.sort(np.where(np.isnan(far), filled, far), axis=1).T - last
    ordered = {span: np.sort(filled[:, -span:], axis=1).T - last for span in (3, 5, 11, 23, WINDOW)}
    return FeatureGroups(
        base_forecasts={f"median_{span}": values[span // 2] for span, values in ordered.items()}
        | {
            "previous": window.recent[1] - last,
            "mean_6": window.recent[:6].mean(axis=0) - last,
            "low_11": ordered[11][1],
            "high_5": ordered[5][-1],
            "far_median": distant[WINDOW // 2],
            "zero": -last,
        },
        changes={
            "high_11": ordered[11][-1],
            "low_48": ordered[WINDOW][4],
            "high_48": ordered[WINDOW][-5],
            "highest_48": ordered[WINDOW][-1],
            "far_low": distant[3],
            "far_high": distant[-3],
        },
        sizes={
            "last": last,
            "spread": ordered[WINDOW][36] - ordered[WINDOW][12],
            "far_spread": distant[-1] - distant[0],
        },
        plain={
            "empty": last == 0,
            "often_empty": (window.recent == 0).mean(axis=0, dtype=np.float32),
            "whole": window.whole,
            "size": window.whole * np.log(1 + last) / 5,
            "count": window.whole / np.sqrt(1 + last),
        },
    )


def movement(window: Window) -> FeatureGroups:
    """Which way the series is going, and how restless it is."""
    recent, last, autoregression = window.recent, window.last, window.autoregression
    moves, seen = np.abs(recent[:-1] - recent[1:]), window.seen.mean(axis=1, dtype=np.float32)
    return FeatureGroups(
        base_forecasts={
            "trend_2": (last - recent[2]) / 2 * np.minimum(window.ahead, 12),
            "trend_8": (last - recent[8]) / 8 * np.minimum(window.ahead, 24),
            "autoregression": autoregression.change(window.filled, window.horizons),
            "last_sample": 2 * nan_to_zero(window.reader.lead(window.slots, window.origins)),
        },
        changes={f"lag_{lag}": recent[lag] - last for lag in LAGS},
        sizes={
            "moves_3": moves[:3].mean(axis=0),
            "lately": moves[:8].mean(axis=0),
            "usual": moves.mean(axis=0) / np.maximum(seen, 0.1),
            "jump": moves.max(axis=0),
        },
        plain={f"memory_{lag}": 3 * autoregression.weights[:, lag - 1] for lag in (1, 2, 3)}
        | {
            "explained": 3 * autoregression.explained,
            "period": np.log(autoregression.period / 20) / 2,
            "still": (moves == 0).mean(axis=0, dtype=np.float32),
            "still_lately": (moves[:3] == 0).mean(axis=0, dtype=np.float32),
            "seen": seen,
        },
    )


def rises(window: Window) -> FeatureGroups:
    """How far the series has risen over each horizon before: in the long run, and lately."""
    cells, half = window.cells, SPAN // 2
    changes = np.stack(
        [cells[:, -half:] - cells[:, -half - span : -span] for span in np.minimum(window.horizons, half)]
    )
    known = np.maximum((changes == changes).sum(axis=-1, dtype=np.float32), 1)
    risen = np.fmax(changes, 0)
    ordered = np.sort(risen[..., ::2], axis=-1)
    return FeatureGroups(
        sizes={
            "mean_rise": 2 * np.einsum("hrs->hr", risen) / known,
            "mean_rise_lately": 2 * risen[..., -24:].mean(axis=-1),
            "high_rise": ordered[..., -9],
            "highest_rise": ordered[..., -2],
        }
    )


def timing(window: Window) -> FeatureGroups:
    """When the forecast falls due, and when samples came: one early in its step is older than it looks."""
    clock, origins, horizons = window.reader.clock, window.origins, window.horizons[:, None]
    due = clock.local((origins + horizons) * clock.step)
    day, hour = ((due % span).astype(np.float32) * np.float32(2 * np.pi / span) for span in (DAY, HOUR))
    phase = window.reader.phase(window.slots, origins - np.arange(8)[:, None])
    early = 3 * nan_to_zero(nan_mean(phase, axis=0) - phase[:2])
    waves = {"day": day, "half_day": 2 * day, "hour": hour}
    return FeatureGroups(
        plain={
            f"{name}_{wave.__name__}": wave(turn) for name, turn in waves.items() for wave in (np.sin, np.cos)
        }
        | {
            "horizon": np.log(window.ahead) - 1,
            "step": np.full(1, np.log(clock.step / (10 * MINUTE)) / 2),
            "early": early[0],
            "early_before": early[1],
            "stale": window.seen[:, :-5:-1].argmax(axis=1),
            "age": (~np.isnan(window.cells[:, ::16])).mean(axis=1, dtype=np.float32),
        }
    )
