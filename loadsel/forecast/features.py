"""What the model knows of a series at an origin: one causal function, for training, serving and replay.

Every feature is an array by horizon and row, or one that broadcasts to that.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, carried_forward
from loadsel.forecast.analogues import SPAN, analogues
from loadsel.forecast.cells import middle, paired, squashed, unpaired, zeroed
from loadsel.forecast.cycles import BACK, RISES, WIDE, Profile, profile
from loadsel.forecast.past import Past
from loadsel.times import DAY, HOUR

WINDOW = 48
LAGS = (1, 2, 3, 4, 5, 6, 8, 12, 18, 30, 47)
CYCLES = np.arange(1, 8)[:, None]
WEEKS = 7 * CYCLES[:3]
MORE_DAYS = np.array([1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 13])[:, None]
ROWS_AT_ONCE = 1024  # few enough for the features to stay in the processor's cache

Named = dict[str, Floats]


class Features(NamedTuple):
    """Changes are from `last`, in units of `scale`."""

    last: Floats  # by row
    whole: Mask  # by row: the series holds whole numbers, such as single head counts
    scale: Floats  # by horizon and row
    names: list[str]  # of the inputs that point up or down, which come first
    inputs: Floats  # by feature, horizon and row
    anchors: Floats  # likewise: simple forecasts of the change, which the model blends


def describe(past: Past, slots: Ints, origins: Ints, horizons: Ints) -> Features:
    cells = past.windows(slots, origins, SPAN)
    seen = ~np.isnan(cells[:, -WINDOW:])
    window = _without_gaps(cells[:, -WINDOW:].copy(), seen)
    recent = np.ascontiguousarray(window.T[::-1])  # by lag and row
    last, ahead = recent[0], horizons[:, None].astype(np.float32)
    moves = np.abs(recent[:-1] - recent[1:])
    share_seen = seen.mean(axis=1, dtype=np.float32)
    lately, usual = moves[:8].mean(axis=0), moves.mean(axis=0) / np.maximum(share_seen, 0.1)

    anchors, changes, sizes = _levels(cells, window)
    rhythm, alike = (
        past.rhythms.at(past.read, slots, origins, past.stagger(slots)),
        analogues(cells, recent, horizons),
    )
    anchors |= {
        "trend_2": (last - recent[2]) / 2 * np.minimum(ahead, 12),
        "trend_8": (last - recent[8]) / 8 * np.minimum(ahead, 24),
        "autoregression": rhythm.change(window, horizons),
        "analogue_change": alike.change,
        "analogue_level": alike.level,
        "closest_analogue": alike.best,
        "last_sample": 2 * zeroed(past.lead(slots, origins)),
    }
    changes |= {f"lag_{lag}": recent[lag] - last for lag in LAGS} | {"highest_analogue": alike.highest}
    sizes["analogue_distance"] = alike.distance
    sizes |= {"lately": lately, "usual": usual, "moves_3": moves[:3].mean(axis=0), "jump": moves.max(axis=0)}
    plain = _timing(past, slots, origins, horizons) | {
        "seen": share_seen,
        "explained": 3 * rhythm.explained,
        "age": (cells[:, ::16] == cells[:, ::16]).mean(axis=1, dtype=np.float32),
        "stale": seen[:, :-5:-1].argmax(axis=1).astype(np.float32),
        "still": (moves == 0).mean(axis=0, dtype=np.float32),
        "still_lately": (moves[:3] == 0).mean(axis=0, dtype=np.float32),
        "empty": last == 0,
        "often_empty": (recent == 0).mean(axis=0, dtype=np.float32),
        "whole": (whole := (recent[:12] == np.rint(recent[:12])).all(axis=0)),
    }
    plain |= {f"memory_{lag}": 3 * rhythm.weights[:, lag - 1] for lag in (1, 2, 3)}
    plain["period"] = np.log(rhythm.period / 20) / 2
    plain["size"] = whole * np.log(1 + last) / 5
    sizes |= _swings(cells, horizons)
    plain["count"] = whole / np.sqrt(1 + last)

    behind = recent[BACK] - last
    profiles = _profiles(past, slots, origins, horizons, rhythm.period, last + behind.mean(axis=0))
    for name, cycle in profiles.items():
        residual = behind - cycle.behind
        near, overall = residual[:3].mean(axis=0), middle(residual)
        anchors |= {
            f"{name}_change": cycle.change,
            f"{name}_shape": cycle.ahead + overall,
            f"{name}_smooth": cycle.smooth + near,
            f"{name}_level": zeroed(cycle.level - last),
            f"{name}_latest": cycle.latest,
        }
        changes |= {
            f"{name}_surprise_{BACK[at]}": -behind[at] - rise
            for at, rise in zip(RISES, cycle.risen, strict=True)
        }
        changes[f"{name}_highest"] = cycle.highest
        sizes |= {
            f"{name}_disagreement": cycle.disagreement,
            f"{name}_misfit": np.abs(residual - overall).mean(axis=0),
        }
        rough, rough_left = (np.abs(np.diff(each, axis=0)).sum(axis=0) + 1e-30 for each in (behind, residual))
        plain |= {
            f"{name}_known": cycle.known,
            f"{name}_fit": 3 * (rough - rough_left) / (rough + rough_left),
        }
    daily = profiles["daily"]
    anchors["daily_before_upset"] = daily.ahead + middle((behind - daily.behind)[-3:])
    anchors["daily_trend"] = anchors["daily_change"] + changes["daily_surprise_3"] / 3 * np.minimum(ahead, 12)
    pool_anchor, pool_changes = _pool_movement(past, slots, origins, horizons)
    anchors["pool_daily_change"] = pool_anchor * last
    changes |= {name: change * last for name, change in pool_changes.items()}

    scale = (lately + usual) / 3 * ahead**0.4 + (daily.disagreement + np.abs(anchors["daily_change"])) / 5
    scale += sizes["far_spread"] / 50 + 1e-4 * last + 1e-20
    sizes["last"] = last

    scaled = _stacked(anchors | changes | sizes, scale.shape) / scale
    inputs = np.concatenate([squashed(scaled), _stacked(plain, scale.shape)])
    blended = np.concatenate([np.zeros_like(scaled[:1]), scaled[: len(anchors)]])
    return Features(last, whole, scale, [*anchors, *changes], inputs, blended)


def _without_gaps(cells: Floats, seen: Mask) -> Floats:
    """Gaps bridged by a straight line, or held level where only one side is known."""
    if len(gappy := np.flatnonzero(~seen.all(axis=1))):
        columns = np.arange(WINDOW, dtype=np.float32)
        known = np.stack([cells[gappy], np.where(seen[gappy], columns, np.nan)])
        (before, left), (after, right) = carried_forward(known), carried_forward(known[..., ::-1])[..., ::-1]
        line = before + (after - before) * (columns - left) / np.maximum(right - left, 1)
        cells[gappy] = zeroed(np.where(np.isnan(line), np.fmax(before, after), line))
    return cells


def _levels(cells: Floats, window: Floats) -> tuple[Named, Named, Named]:
    """Where the series has lately been, as anchors, other changes, and sizes."""
    last = window[:, -1]
    far = cells[:, -7 * WINDOW :: 7]
    far = np.where(np.isnan(far), window, far)
    ordered = {span: np.sort(window[:, -span:], axis=1).T - last for span in (3, 5, 11, 23, WINDOW)}
    distant = np.sort(far, axis=1).T - last
    anchors = {f"median_{span}": values[span // 2] for span, values in ordered.items()}
    anchors |= {
        "previous": window[:, -2] - last,
        "mean_6": window[:, -6:].mean(axis=1) - last,
        "low_11": ordered[11][1],
        "high_5": ordered[5][-1],
        "far_median": distant[WINDOW // 2],
        "zero": -last,
    }
    changes = {
        "high_11": ordered[11][-1],
        "low_48": ordered[WINDOW][4],
        "high_48": ordered[WINDOW][-5],
        "highest_48": ordered[WINDOW][-1],
        "far_low": distant[3],
        "far_high": distant[-3],
    }
    sizes = {"spread": ordered[WINDOW][36] - ordered[WINDOW][12], "far_spread": distant[-1] - distant[0]}
    return anchors, changes, sizes


def _swings(cells: Floats, horizons: Ints) -> Named:
    """How far the series has risen over each horizon before: in the long run, and lately."""
    spans = np.minimum(horizons, SPAN // 2)
    rises = np.stack([cells[:, -(SPAN // 2) :] - cells[:, -(SPAN // 2) - span : -span] for span in spans])
    known = np.maximum((rises == rises).sum(axis=-1, dtype=np.float32), 1)
    rises = np.fmax(rises, 0)
    mean = np.einsum("hrs->hr", rises) / known
    ordered = np.sort(rises[..., ::2], axis=-1)
    return {
        "mean_rise": 2 * mean,
        "high_rise": ordered[..., -9],
        "highest_rise": ordered[..., -2],
        "mean_rise_lately": rises[..., -24:].mean(axis=-1) * 2,
    }


def _timing(past: Past, slots: Ints, origins: Ints, horizons: Ints) -> Named:
    due = past.clock.local((origins + horizons[:, None]) * past.clock.step)
    day, hour = ((due % span).astype(np.float32) * np.float32(2 * np.pi / span) for span in (DAY, HOUR))
    phase = past.phase(slots, origins - np.arange(8)[:, None])
    offset = zeroed(phase - 0.5)
    usual = offset.sum(axis=0) / np.maximum((phase == phase).sum(axis=0, dtype=np.float32), 1)
    early = 3 * zeroed(usual + 0.5 - phase[:2])
    return {
        "horizon": np.log(horizons[:, None], dtype=np.float32) - 1,
        "step": np.full(1, np.log(past.clock.step / 600_000) / 2, np.float32),
        "early": early[0],
        "early_before": early[1],
        "day_sin": np.sin(day),
        "day_cos": np.cos(day),
        "half_day_sin": np.sin(2 * day),
        "half_day_cos": np.cos(2 * day),
        "hour_sin": np.sin(hour),
        "hour_cos": np.cos(hour),
    }


def _profiles(
    past: Past, slots: Ints, origins: Ints, horizons: Ints, own: Ints, level: Floats
) -> dict[str, Profile]:
    clock, ahead = past.clock, horizons[:, None]
    skipped = (int(horizons.max()) * clock.step - 1) // DAY
    hour = max(3, round(HOUR / clock.step))
    return {
        "daily": _daily(past, slots, origins, horizons, level),
        "fortnight": profile(
            past.read, slots, origins, clock.days_before(origins, MORE_DAYS + skipped), ahead, level, WIDE
        ),
        "weekly": profile(past.read, slots, origins, clock.days_before(origins, WEEKS), ahead, level),
        "hourly": profile(past.read, slots, origins, origins - CYCLES * hour, ahead % hour, None),
        "periodic": profile(past.read, slots, origins, origins - CYCLES * own, ahead % own, None),
    }


def _daily(past: Past, slots: Ints, origins: Ints, horizons: Ints, level: Floats) -> Profile:
    days = CYCLES + (int(horizons.max()) * past.clock.step - 1) // DAY
    return profile(past.read, slots, origins, past.clock.days_before(origins, days), horizons[:, None], level)


def _pool_movement(past: Past, slots: Ints, origins: Ints, horizons: Ints) -> tuple[Floats, Named]:
    """How the series' pool usually moves next and has just moved, as shares of its total.

    A pool is less noisy than its servers, and older than a new one.
    """
    pairs, pair_of = np.unique(paired(origins, past.pool_of(slots)), return_inverse=True)
    origins, pools = unpaired(pairs)
    behind = past.read(pools, origins - BACK[:, None])
    total = np.where(behind[0] > 0, behind[0], np.float32(np.nan))
    daily = _daily(past, pools, origins, horizons, zeroed(total + zeroed(behind - total).mean(axis=0)))
    surprise = total - behind[RISES] - daily.risen

    def share(change: Floats) -> Floats:
        return np.asarray(np.clip(zeroed(change / total), -1, 2)[..., pair_of])

    changes = {f"pool_surprise_{BACK[at]}": share(surprise[n]) for n, at in enumerate(RISES)}
    return share(daily.change), changes | {"pool_change_1": share(total - behind[1])}


def _stacked(features: Named, shape: tuple[int, ...]) -> Floats:
    stack = np.empty((len(features), *shape), np.float32)
    for layer, values in zip(stack, features.values(), strict=True):
        layer[:] = values
    return stack
