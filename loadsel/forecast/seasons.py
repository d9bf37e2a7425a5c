"""Features from what the series, and its pool, did at the same point of earlier cycles."""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.forecast.cells import middle, paired, unpaired, zeroed
from loadsel.forecast.cycles import BACK, NARROW, RISES, WIDE, Profile, profile
from loadsel.forecast.window import Views, Window
from loadsel.times import DAY, HOUR

CYCLES = np.arange(1, 8)[:, None]
WEEKS = 7 * CYCLES[:3]
FORTNIGHT = np.array([1, 2, 3, 5, 6, 8, 9, 10, 11, 12, 13])[:, None]


def seasons(window: Window) -> Views:
    """Days and weeks by the local clock, hours, and the series' own period."""
    read, slots, origins, horizons = window.past.read, window.slots, window.origins, window.horizons[:, None]
    behind = window.recent[BACK] - window.last
    level = window.last + behind.mean(axis=0)
    hour, own = max(3, round(HOUR / window.past.clock.step)), window.rhythm.period
    daily = _days(window, slots, origins, CYCLES, level)
    profiles = {
        "daily": daily,
        "fortnight": _days(window, slots, origins, FORTNIGHT, level, WIDE),
        "weekly": profile(
            read, slots, origins, window.past.clock.days_before(origins, WEEKS), horizons, level
        ),
        "hourly": profile(read, slots, origins, origins - CYCLES * hour, horizons % hour, None),
        "periodic": profile(read, slots, origins, origins - CYCLES * own, horizons % own, None),
    }
    views = Views()
    for name, cycle in profiles.items():
        views |= _compared(name, cycle, behind, window.last)
    return views | Views(
        anchors={
            "daily_before_upset": daily.ahead + middle((behind - daily.behind)[-3:]),
            "daily_trend": daily.change
            + views.changes["daily_surprise_3"] / 3 * np.minimum(window.ahead, 12),
        }
    )


def pool_movement(window: Window) -> Views:
    """How the pool usually moves next and has just moved. It is less noisy than a server, and older."""
    pairs, pair_of = np.unique(paired(window.origins, window.past.pool_of(window.slots)), return_inverse=True)
    origins, pools = unpaired(pairs)
    behind = window.past.read(pools, origins - BACK[:, None])
    total = np.where(behind[0] > 0, behind[0], np.float32(np.nan))
    daily = _days(window, pools, origins, CYCLES, zeroed(total + zeroed(behind - total).mean(axis=0)))
    surprises = zip(BACK[RISES], total - behind[RISES] - daily.risen, strict=True)

    def own_share(change: Floats) -> Floats:
        return np.asarray(np.clip(zeroed(change / total), -1, 2)[..., pair_of] * window.last)

    return Views(
        anchors={"pool_daily_change": own_share(daily.change)},
        changes={f"pool_surprise_{lag}": own_share(surprise) for lag, surprise in surprises}
        | {"pool_change_1": own_share(total - behind[1])},
    )


def _days(
    window: Window, slots: Ints, origins: Ints, days: Ints, level: Floats, blur: Ints = NARROW
) -> Profile:
    clock, horizons = window.past.clock, window.horizons[:, None]
    too_recent = (int(horizons.max()) * clock.step - 1) // DAY  # days whose targets still lie ahead
    return profile(
        window.past.read, slots, origins, clock.days_before(origins, days + too_recent), horizons, level, blur
    )


def _compared(name: str, cycle: Profile, behind: Floats, last: Floats) -> Views:
    """Forecasts from a typical cycle, and how well it has described the steps just gone."""
    residual = behind - cycle.behind
    offset = middle(residual)
    rough, rough_left = (np.abs(np.diff(each, axis=0)).sum(axis=0) + 1e-30 for each in (behind, residual))
    surprises = zip(BACK[RISES], -behind[RISES] - cycle.risen, strict=True)
    return Views(
        anchors={
            f"{name}_change": cycle.change,
            f"{name}_shape": cycle.ahead + offset,
            f"{name}_smooth": cycle.smooth + residual[:3].mean(axis=0),
            f"{name}_level": zeroed(cycle.level - last),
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
