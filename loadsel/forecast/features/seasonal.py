"""What a series did at the same point of its earlier cycles: days, weeks, hours or its own period.

Arrays here have rows on their last axis, so that every operation runs over long, contiguous vectors.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, ReadCells, nan_mean, nan_to_zero, paired, trimmed_mean, unpaired
from loadsel.forecast.features.window import Inputs, Window
from loadsel.times import DAY, HOUR

BACK = np.array([0, 1, 2, 3, 4, 6, 9, 13, 19])  # steps before the origin at which cycles are compared
RISES = [1, 3, 6]  # positions in BACK
NARROW, WIDE = np.array([0, -1, 1]), np.array([0, -1, 1, -2, 2, -4, 4])  # steps around a target

CYCLES = np.arange(1, 8)[:, None]
WEEKS = 7 * CYCLES[:3]
FORTNIGHT = np.array([1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 13])[:, None]


class Profile(NamedTuple):
    """The typical cycle, relative to its mean over `BACK`."""

    behind: Floats  # by `BACK` and row
    ahead: Floats  # by horizon and row, like the rest
    smooth: Floats  # `ahead`, averaged with its neighbours
    level: Floats  # the typical reading at the target, not relative to anything
    change: Floats  # the typical change from the origin's twin to the target
    risen: Floats  # by `RISES` and row: the typical change up to the origin's twin
    latest: Floats  # the change to the target in the most recent cycle
    highest: Floats  # the largest change to the target
    disagreement: Floats  # between the cycles, on that change
    known: Floats  # the share of cycles that were seen


def profile(
    read: ReadCells,
    slots: Ints,
    origins: Ints,
    then: Ints,
    ahead: Ints,
    level: Floats | None,
    blur: Ints = NARROW,
) -> Profile:
    """`then` holds the origin's twin in each cycle, and `ahead` the offset of each target from it.

    With a `level`, each cycle is first rescaled to it.
    """
    around = (ahead[:, None] + blur[:, None]).reshape(-1, ahead.shape[-1])
    offsets = np.concatenate([np.broadcast_to(-BACK[:, None], (len(BACK), ahead.shape[-1])), around])
    cells = _bridged(read, slots, then[:, None] + offsets, origins)
    if np.isnan(np.fmax.reduce(cells, axis=None)):  # no cycle was seen, so one row can stand for all
        cells, level = cells[..., :1], None
    targets = slice(len(BACK), None, len(blur))
    raw = trimmed_mean(cells[:, targets])
    base = nan_mean(cells[:, : len(BACK)], axis=1)[:, None]
    cells -= base
    if level is not None:
        slack = 0.3 * np.fmax.reduce(np.abs(cells), axis=(0, 1)) + 1e-30
        cells *= np.clip((level + slack) / (base + slack), 0.3, 3)
    typical = trimmed_mean(cells)
    changes = cells[:, targets] - cells[:, :1]
    from_origin = nan_to_zero(trimmed_mean(np.concatenate([changes, cells[:, RISES] - cells[:, :1]], axis=1)))
    behind = nan_to_zero(typical[: len(BACK)])
    near = np.where(np.isnan(typical), behind[0], typical)[len(BACK) :].reshape(len(ahead), len(blur), -1)
    return Profile(
        behind=behind,
        ahead=near[:, 0],
        smooth=near.mean(axis=1),
        level=raw,
        change=from_origin[: len(ahead)],
        risen=-from_origin[len(ahead) :],
        latest=nan_to_zero(changes[0]),
        highest=nan_to_zero(np.fmax.reduce(changes)),
        disagreement=nan_to_zero(nan_mean(np.abs(changes - from_origin[: len(ahead)]), axis=0)),
        known=(changes == changes).mean(axis=0, dtype=np.float32),
    )


def _bridged(read: ReadCells, slots: Ints, steps: Ints, origins: Ints) -> Floats:
    """The cells, with a gap of one step filled from either side. Nothing after the origin is used."""
    cells = read(slots, np.minimum(steps, origins))
    missing = np.isnan(cells)
    gaps = np.flatnonzero(missing & ~missing.all(axis=1, keepdims=True))
    if len(gaps):
        cycle, offset, row = np.unravel_index(gaps, cells.shape)
        at = np.broadcast_to(steps, cells.shape)[cycle, offset, row]
        origins = np.broadcast_to(origins, len(slots))
        cells.reshape(-1)[gaps] = read(slots[row], np.minimum(at + np.array([[-1], [1]]), origins[row])).mean(
            axis=0
        )
    return cells


def last_7_days(window: Window) -> Inputs:
    behind = _behind(window)
    daily = _days(window, window.slots, window.origins, CYCLES, _level(window))
    inputs = _compared("daily", daily, window)
    return inputs | Inputs(
        base_forecasts={
            "daily_before_upset": daily.ahead + trimmed_mean((behind - daily.behind)[-3:]),
            "daily_trend": daily.change
            + inputs.changes["daily_surprise_3"] / 3 * np.minimum(window.ahead, 12),
        }
    )


def last_13_days(window: Window) -> Inputs:
    days = _days(window, window.slots, window.origins, FORTNIGHT, _level(window), WIDE)
    return _compared("fortnight", days, window)


def last_3_weeks(window: Window) -> Inputs:
    reader, origins = window.reader, window.origins
    then = reader.clock.days_before(origins, WEEKS)
    weeks = profile(reader.read, window.slots, origins, then, window.horizons[:, None], _level(window))
    return _compared("weekly", weeks, window)


def last_7_hours(window: Window) -> Inputs:
    return _compared("hourly", _turns(window, max(3, round(HOUR / window.reader.clock.step))), window)


def own_cycle(window: Window) -> Inputs:
    period = window.autoregression.period
    inputs = _compared("periodic", _turns(window, period), window)
    return inputs | Inputs(plain={"period": np.log(period / 20) / 2})


def pool_trend(window: Window) -> Inputs:
    """How the pool usually moves next and has just moved. It is less noisy than a server, and older."""
    pairs, pair_of = np.unique(
        paired(window.origins, window.reader.pool_of(window.slots)), return_inverse=True
    )
    origins, pools = unpaired(pairs)
    behind = window.reader.read(pools, origins - BACK[:, None])
    total = np.where(behind[0] > 0, behind[0], np.float32(np.nan))
    daily = _days(
        window, pools, origins, CYCLES, nan_to_zero(total + nan_to_zero(behind - total).mean(axis=0))
    )
    surprises = zip(BACK[RISES], total - behind[RISES] - daily.risen, strict=True)

    def own_share(change: Floats) -> Floats:
        return np.asarray(np.clip(nan_to_zero(change / total), -1, 2)[..., pair_of] * window.last)

    return Inputs(
        base_forecasts={"pool_daily_change": own_share(daily.change)},
        changes={f"pool_surprise_{lag}": own_share(surprise) for lag, surprise in surprises}
        | {"pool_change_1": own_share(total - behind[1])},
    )


def _behind(window: Window) -> Floats:
    return np.asarray(window.recent[BACK] - window.last)


def _level(window: Window) -> Floats:
    return np.asarray(window.last + _behind(window).mean(axis=0))


def _turns(window: Window, period: Ints | int) -> Profile:
    origins, ahead = window.origins, window.horizons[:, None] % period
    return profile(window.reader.read, window.slots, origins, origins - CYCLES * period, ahead, None)


def _days(
    window: Window, slots: Ints, origins: Ints, days: Ints, level: Floats, blur: Ints = NARROW
) -> Profile:
    clock, horizons = window.reader.clock, window.horizons[:, None]
    too_recent = (int(horizons.max()) * clock.step - 1) // DAY  # days whose targets still lie ahead
    return profile(
        window.reader.read,
        slots,
        origins,
        clock.days_before(origins, days + too_recent),
        horizons,
        level,
        blur,
    )


def _compared(name: str, cycle: Profile, window: Window) -> Inputs:
    """Forecasts from a typical cycle, and how well it has described the steps just gone."""
    behind = _behind(window)
    residual = behind - cycle.behind
    offset = trimmed_mean(residual)
    rough, rough_left = (np.abs(np.diff(each, axis=0)).sum(axis=0) + 1e-30 for each in (behind, residual))
    surprises = zip(BACK[RISES], -behind[RISES] - cycle.risen, strict=True)
    return Inputs(
        base_forecasts={
            f"{name}_change": cycle.change,
            f"{name}_shape": cycle.ahead + offset,
            f"{name}_smooth": cycle.smooth + residual[:3].mean(axis=0),
            f"{name}_level": nan_to_zero(cycle.level - window.last),
            f"{name}_latest": cycle.latest,
        },
        changes={f"{name}_surprise_{lag}": surprise for lag, surprise in surprises}
        | {f"{name}_highest": cycle.highest},
        sizes={
            f"{name}_disagreement": cycle.disagreement,
            f"{name}_misfit": np.abs(residual - offset).mean(axis=0),
        },
        plain={f"{name}_known": cycle.known, f"{name}_fit": 3 * (rough - rough_left) / (rough + rough_left)},
    )
