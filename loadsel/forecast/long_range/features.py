"""What the long-range networks know of a series. The weights depend on the order of the entries here.

Each base forecast pairs an estimate of the level with one of the shape, or is a plain quantile of the same
hour on earlier days. `columns` are the hours of the week that are forecast, counted from the origin.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, known_or, nan_to_zero, signed_log
from loadsel.forecast.long_range.decomposition import WEEKS, Decomposition, by_week, fading
from loadsel.forecast.long_range.statistics import blurred, mean, median, quantiles

WINDOW, FURTHEST = WEEKS * 168, 2 * 168  # hours behind the origin, and ahead of it
UNMEASURED_ERROR = 0.15  # of mean load, while there is too little history to tell

Named = dict[str, Floats]  # each by row and column, or able to broadcast to that


class Features(NamedTuple):
    """Base forecasts are changes from `centre`, in units of `scale`."""

    centre: Floats  # by row and target
    scale: Floats  # likewise
    inputs: Floats  # by example and feature; each row and target is one example
    base_forecasts: Floats  # likewise


def build_features(window: Floats, ahead: Ints) -> Features:
    """`window` is by row and hour, ends at the origin, and has a reading in each row."""
    unit = mean(window)[:, None]
    parts = Decomposition((window / (unit + 1e-20)).astype(np.float32))
    columns, column_of = np.unique((ahead - 1) % 168, return_inverse=True)
    levels = parts.levels()
    now = (levels["days"] + levels["week_median"]) / 2
    base_forecasts = (
        _from_shapes(parts, columns, levels, now) | _from_readings(parts, columns) | {"flat": now}
    )
    centre, errors = base_forecasts["centre"], _errors(parts, columns)
    usual_error = errors["same_hour"] + errors["any_hour"] * np.sqrt(centre) + errors["level_week"] * centre
    scale = usual_error / 3 + 0.02 * centre + 0.001

    def stacked(features: Named) -> Floats:
        return np.stack(np.broadcast_arrays(centre, *features.values())[1:], dtype=np.float32)

    changes = nan_to_zero(stacked(base_forecasts | _extremes(parts, columns, now)) - centre) / scale
    inputs = [
        signed_log(changes),
        np.log(stacked(errors) / scale + 0.05) / 2,
        stacked(_character(parts, columns)),
        signed_log(10 * np.log((stacked(levels) + 0.05) / (now + 0.05))),
    ]
    by_target = np.concatenate([np.concatenate(inputs)[..., column_of], _distances(ahead, len(window))])
    return Features(
        centre=(centre * unit)[:, column_of],
        scale=(scale * unit)[:, column_of],
        inputs=by_target.reshape(len(by_target), -1).T,
        base_forecasts=changes[: len(base_forecasts), :, column_of].reshape(len(base_forecasts), -1).T,
    )


def _from_shapes(parts: Decomposition, columns: Ints, levels: Named, now: Floats) -> Named:
    hours, weekday = columns % 24, parts.weekday[:, 6 - columns // 24]
    daily, weekly, smooth = parts.daily[:, hours], parts.weekly[:, columns], parts.smooth_weekly()[:, columns]
    shape, weeks = (smooth + weekday * daily) / 2, parts.week_shapes[..., columns]
    slope = np.sqrt(parts.growth(168) * (levels["week"] + 0.02) / (levels["two_weeks_before"] + 0.02))
    onwards = np.clip(slope, 0.5, 1.5) ** (0.7 * (columns + 72) / 168).astype(np.float32)
    last_week, long_run = by_week(parts.days)[:, 0, columns], median(parts.days)
    lately, usual = mean(parts.day_shapes, fading(3)[:, None]), median(parts.day_shapes[:, :28])
    return {
        "centre": np.maximum(now * shape, 0),
        **{f"at_{name}": level * shape for name, level in levels.items()},
        "trend": now * shape * onwards,
        "weekly_trend": levels["days"] * weekly * onwards,
        **{f"grown_{span}": last_week * parts.growth(span).clip(0.3, 3) for span in (6, 24, 72, 168)},
        "weekly": now * weekly,
        "like_days": now * parts.smooth_weekly(across_days=True)[:, columns],
        "daily_smooth": now * weekday * blurred(parts.daily)[:, hours],
        "long_run": long_run[:, hours],
        "long_run_smooth": blurred(long_run)[:, hours],
        "weekly_smooth": now * smooth,
        "weekly_median": now * median(weeks),
        "weekly_latest": now * weeks[:, 0],
        "daily": now * daily,
        "daily_weighted": now * weekday * daily,
        "daily_lately": now * weekday * known_or(lately[:, hours], daily),
        "daily_median": now * weekday * known_or(usual[:, hours], daily),
    }


def _from_readings(parts: Decomposition, columns: Ints) -> Named:
    hours, weeks = columns % 24, by_week(parts.days)[..., columns]
    under, middle, over = quantiles(parts.days[:, :28], [0.3, 0.5, 0.7])[..., hours]
    least, this_week = quantiles(parts.days[:, :7], [0, 0.5])[..., hours]
    return {
        "yesterday": parts.days[:, 0, hours],
        "last_week": weeks[:, 0],
        "fortnight_ago": weeks[:, 1],
        "same_weekday": median(weeks),
        "this_week": this_week,
        "this_month": middle,
        "under": under,
        "over": over,
        "least": least,
        "last": parts.hours[:, -1:],
    }


def _extremes(parts: Decomposition, columns: Ints, now: Floats) -> Named:
    """How low and how high load has been."""
    days, hours = parts.days, columns % 24
    low, high = quantiles(days[:, :28], [0.05, 0.95])[..., hours]
    lowest, highest = quantiles(by_week(days)[..., columns], [0, 1])
    long_run = quantiles(days, [0.95])[0]
    any_hour = quantiles(parts.hours[:, -336:], [0.05, 0.5, 0.95, 1])[..., None]
    return {
        "low": low,
        "high": high,
        "most": np.fmax.reduce(days[:, :7], axis=1)[:, hours],
        "lowest": lowest,
        "highest": highest,
        "zero": 0 * now,
        "long_run_high": long_run[:, hours],
        "long_run_smooth_high": blurred(long_run)[:, hours],
        "holiday": now * parts.weekly.reshape(-1, 7, 24).max(axis=1)[:, hours],
        **{f"any_hour_{at}": quantile for at, quantile in enumerate(any_hour)},
    }


def _errors(parts: Decomposition, columns: Ints) -> Named:
    """How far simple forecasts have missed."""
    days, level, steady, misses = parts.days, parts.level, parts.steady, np.abs(parts.residual)
    by_hour = mean(misses, fading(14)[:, None])

    def changes(values: Floats, lag: int) -> Floats:
        return np.asarray(np.log((values[:, :-lag] + 0.1) / (values[:, lag:] + 0.1)))

    def faded(values: Floats, half_life: float) -> Floats:
        return mean(values, fading(half_life)[: values.shape[1]])[:, None]

    def overall(values: Floats) -> Floats:
        return mean(values.reshape(len(values), -1))[:, None]

    daily, weekly = changes(steady, 1), changes(level, 7)
    errors = {
        "same_hour": blurred(by_hour)[:, columns % 24],
        "any_hour": overall(by_hour),
        "lately": overall(misses[:, :3]),
        "same_weekday": mean(by_week(misses)[..., columns]),
        "level_day": faded(np.abs(daily), 14),
        "level_day_lately": faded(np.abs(daily), 3),
        "level_days": faded(np.abs(changes(steady, 3)), 14),
        "level_week": faded(np.abs(weekly), 14),
        "level_week_lately": faded(np.abs(weekly), 3),
        "level_fortnight": faded(np.abs(changes(level, 14)), 28),
        "rise_week": faded(np.maximum(weekly, 0), 14),
        "rise_week_lately": faded(np.maximum(weekly, 0), 3),
        "rise_days": faded(np.maximum(changes(steady, 2), 0), 14),
        "usual_day": median(np.abs(daily[:, :21]))[:, None],
        "usual_week": median(np.abs(weekly[:, :21]))[:, None],
        "plain_level_day": faded(np.abs(changes(level, 1)), 14),
        **{f"{lag}_days_ago": overall(np.abs(days[:, :14] - days[:, lag : lag + 14])) for lag in (1, 3, 7)},
    }
    return {name: known_or(error, UNMEASURED_ERROR) for name, error in errors.items()}


def _character(parts: Decomposition, columns: Ints) -> Named:
    """What kind of series it is, in measures that are about as large as 1."""
    days, weekday, hours, known = parts.days, parts.weekday, columns % 24, ~np.isnan(parts.days)
    noise, readings = nan_to_zero(parts.residual[:, ::-1]).reshape(len(days), -1), known.sum(axis=(1, 2))
    power = np.einsum("ij,ij->i", noise, noise) + 1e-12
    skew = np.einsum("ij,ij,ij->i", noise, noise, noise) / power**1.5 * np.sqrt(readings)
    return {
        **{
            f"autocorrelation_{lag}": (2 * np.einsum("ij,ij->i", noise[:, lag:], noise[:, :-lag]) / power)[
                :, None
            ]
            for lag in (1, 3, 24, 48, 168, 336)
        },
        "skew": signed_log(skew)[:, None],
        "history": np.log(readings / 336)[:, None],
        "known_lately": known[:, 0].mean(axis=1)[:, None],
        "known_weekdays": np.sqrt(by_week(known)[..., columns].sum(axis=1)) - 1,
        "idle": nan_to_zero(mean(1 - np.sign(days[:, :28])))[:, hours],
        "weekday": 4 * np.log(weekday[:, 6 - columns // 24]),
        "weekday_now": 4 * np.log(weekday[:, :1]),
        "weekday_spread": 4 * np.log(weekday[:, :7]).std(axis=1)[:, None],
        "height": np.log(parts.usual_day[:, hours] + 0.05),
    }


def _distances(ahead: Ints, rows: int) -> Floats:
    ahead = np.minimum(ahead, FURTHEST)
    measures = [np.log(ahead) / 2 - 2, *(np.exp(-ahead / hours) for hours in (4, 24, 96)), ahead > 168]
    return np.broadcast_to(np.array(measures, np.float32)[:, None], (len(measures), rows, len(ahead)))
