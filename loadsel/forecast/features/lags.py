"""Features of a series' own recent past, and of the moment that is being forecast."""

import numpy as np

from loadsel.arrays import Floats, nan_mean, nan_to_zero
from loadsel.forecast.features.window import SPAN, WINDOW, Inputs, Window
from loadsel.times import DAY, HOUR, MINUTE

EARLIER_LAGS = (4, 5, 6, 8, 12, 18, 30, 47)


def recent_moves(window: Window) -> Inputs:
    """Where the series is, which way it is going and how restless it is, and what is being asked."""
    recent, last, moves = window.recent, window.last, window.moves
    seen = window.seen.mean(axis=1, dtype=np.float32)
    return Inputs(
        base_forecasts={
            "previous": recent[1] - last,
            "trend_2": (last - recent[2]) / 2 * np.minimum(window.ahead, 12),
            "trend_8": (last - recent[8]) / 8 * np.minimum(window.ahead, 24),
            "zero": -last,
        },
        changes={f"lag_{lag}": recent[lag] - last for lag in (1, 2, 3)},
        sizes={
            "last": last,
            "moves_3": moves[:3].mean(axis=0),
            "lately": moves[:8].mean(axis=0),
            "usual": moves.mean(axis=0) / np.maximum(seen, 0.1),
            "jump": moves.max(axis=0),
            "far_spread": window.distant[-1] - window.distant[0],
        },
        plain={
            "empty": last == 0,
            "whole": window.whole,
            "size": window.whole * np.log(1 + last) / 5,
            "count": window.whole / np.sqrt(1 + last),
            "seen": seen,
            "stale": window.seen[:, :-5:-1].argmax(axis=1),
            "horizon": np.log(window.ahead) - 1,
            "step": np.full(1, np.log(window.reader.clock.step / (10 * MINUTE)) / 2),
        },
    )


def earlier_readings(window: Window) -> Inputs:
    return Inputs(changes={f"lag_{lag}": window.recent[lag] - window.last for lag in EARLIER_LAGS})


def recent_level(window: Window) -> Inputs:
    ordered = {span: _ordered(window, span) for span in (3, 5, 11)}
    return Inputs(
        base_forecasts={f"median_{span}": values[span // 2] for span, values in ordered.items()}
        | {
            "mean_6": window.recent[:6].mean(axis=0) - window.last,
            "low_11": ordered[11][1],
            "high_5": ordered[5][-1],
        },
        changes={"high_11": ordered[11][-1]},
    )


def usual_range(window: Window) -> Inputs:
    ordered = _ordered(window, WINDOW)
    return Inputs(
        base_forecasts={"median_23": _ordered(window, 23)[11], "median_48": ordered[WINDOW // 2]},
        changes={"low_48": ordered[4], "high_48": ordered[-5], "highest_48": ordered[-1]},
        sizes={"spread": ordered[36] - ordered[12]},
    )


def idle_spells(window: Window) -> Inputs:
    return Inputs(
        plain={
            "often_empty": (window.recent == 0).mean(axis=0, dtype=np.float32),
            "still": (window.moves == 0).mean(axis=0, dtype=np.float32),
            "still_lately": (window.moves[:3] == 0).mean(axis=0, dtype=np.float32),
        }
    )


def long_run_range(window: Window) -> Inputs:
    distant, now_and_then = window.distant, window.read_back(np.arange(1 - SPAN, 1, 16))
    return Inputs(
        base_forecasts={"far_median": distant[WINDOW // 2]},
        changes={"far_low": distant[3], "far_high": distant[-3]},
        plain={"age": (~np.isnan(now_and_then)).mean(axis=1, dtype=np.float32)},
    )


def autoregression(window: Window) -> Inputs:
    fitted = window.autoregression
    return Inputs(
        base_forecasts={"autoregression": fitted.change(window.filled, window.horizons)},
        plain={f"memory_{lag}": 3 * fitted.weights[:, lag - 1] for lag in (1, 2, 3)}
        | {"explained": 3 * fitted.explained},
    )


def past_rises(window: Window) -> Inputs:
    """How far the series has risen over each horizon before: in the long run, and lately."""
    cells, half = window.cells, SPAN // 2
    changes = np.stack(
        [cells[:, -half:] - cells[:, -half - span : -span] for span in np.minimum(window.horizons, half)]
    )
    known = np.maximum((changes == changes).sum(axis=-1, dtype=np.float32), 1)
    risen = np.fmax(changes, 0)
    ordered = np.sort(risen[..., ::2], axis=-1)
    return Inputs(
        sizes={
            "mean_rise": 2 * np.einsum("hrs->hr", risen) / known,
            "mean_rise_lately": 2 * risen[..., -24:].mean(axis=-1),
            "high_rise": ordered[..., -9],
            "highest_rise": ordered[..., -2],
        }
    )


def time_of_day(window: Window) -> Inputs:
    """When the forecast falls due."""
    clock = window.reader.clock
    due = clock.local((window.origins + window.horizons[:, None]) * clock.step)
    day, hour = ((due % span).astype(np.float32) * np.float32(2 * np.pi / span) for span in (DAY, HOUR))
    waves = {"day": day, "half_day": 2 * day, "hour": hour}
    return Inputs(
        plain={
            f"{name}_{wave.__name__}": wave(turn) for name, turn in waves.items() for wave in (np.sin, np.cos)
        }
    )


def sample_timing(window: Window) -> Inputs:
    """A sample early in its step is older than it looks, and a step's last sample is newer than its mean."""
    phase = window.reader.phase(window.slots, window.origins - np.arange(8)[:, None])
    early = 3 * nan_to_zero(nan_mean(phase, axis=0) - phase[:2])
    return Inputs(
        base_forecasts={"last_sample": 2 * nan_to_zero(window.reader.lead(window.slots, window.origins))},
        plain={"early": early[0], "early_before": early[1]},
    )


def _ordered(window: Window, span: int) -> Floats:
    """The last readings from low to high, less the very last."""
    return np.asarray(np.sort(window.filled[:, -span:], axis=1).T - window.last)
