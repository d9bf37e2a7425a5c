"""The features of load's own history that the selector chooses among. Each gives the network a few inputs."""

from collections.abc import Callable
from typing import NamedTuple

from loadsel.forecast.features import lags, seasonal
from loadsel.forecast.features.analogues import similar_moments
from loadsel.forecast.features.window import Inputs, Window


class Feature(NamedTuple):
    compute: Callable[[Window], Inputs]
    cost: float  # about what it adds to a forecast's CPU time, in hundredths of that with all features


CATALOG = {
    feature.compute.__name__: feature
    for feature in (
        Feature(lags.recent_moves, 8),
        Feature(seasonal.last_7_days, 10),
        Feature(lags.earlier_readings, 1),
        Feature(lags.recent_level, 2),
        Feature(lags.usual_range, 2),
        Feature(lags.idle_spells, 1),
        Feature(lags.long_run_range, 2),
        Feature(lags.autoregression, 3),
        Feature(lags.past_rises, 8),
        Feature(lags.time_of_day, 1),
        Feature(lags.sample_timing, 1),
        Feature(similar_moments, 18),
        Feature(seasonal.last_13_days, 15),
        Feature(seasonal.last_3_weeks, 6),
        Feature(seasonal.last_7_hours, 9),
        Feature(seasonal.own_cycle, 10),
        Feature(seasonal.pool_trend, 3),
    )
}
EVERY_FEATURE = frozenset(CATALOG)
REQUIRED = frozenset({"recent_moves", "last_7_days"})  # they set the unit in which the network sees a series
OPTIONAL = [name for name in CATALOG if name not in REQUIRED]
