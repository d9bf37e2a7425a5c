"""The charts of one pool or server: what is coming, and how earlier forecasts fared."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from loadsel.arrays import Floats, Ints, Mask
from loadsel.report.charts import Line, time_chart
from loadsel.report.status.fleet import PoolRow, ServerRow
from loadsel.snapshot import Snapshot

MAX_LIMIT_SHOWN = 4  # times the peak; a farther one would flatten the rest


class TrackRecord(NamedTuple):
    """The forecasts of one horizon whose time has come."""

    horizon: int
    times: Ints
    lines: list[Line]
    checked: int
    error: float  # the mean absolute one
    covered: int


def outlook_chart(snapshot: Snapshot, row: PoolRow | ServerRow, width: int, height: int) -> Markup:
    recent = snapshot.recent
    if row.slot is None or not (shown := _since_first_reading(snapshot, row.slot)).any():
        return Markup('<p class="note">No step has ended with a reading lately, so there is no chart.</p>')
    now, past = int(recent.times[-1]), recent.reported[row.slot, shown]
    times = np.arange(recent.times[shown][0], now + recent.horizons[-1] + 1, snapshot.settings.step)

    def padded(values: Floats) -> Floats:
        return np.pad(values, (0, len(times) - len(values)), constant_values=np.nan)

    lines = [Line("Actual", padded(past), "actual")]
    if (estimated := recent.estimated.get(row.slot)) is not None and (estimated[shown] >= 0).any():
        lines.append(Line("Estimated", padded(estimated[shown]), "estimate"))
        past = np.fmax(past, estimated[shown])
    forecast = snapshot.pool_forecast if isinstance(row, PoolRow) else snapshot.server_forecast
    for at in np.flatnonzero(forecast.slots == row.slot) if row.load >= 0 else ():
        due = forecast.origin + np.append(0, forecast.horizons)
        median, upper = (
            np.interp(times, due, np.append(past[-1], bound[at]), left=np.nan)
            for bound in (forecast.median, forecast.upper)
        )
        lines.append(Line("Forecast", median, "forecast", upper))
    farthest = MAX_LIMIT_SHOWN * np.nanmax(past)
    lines += [line for line in _ceilings(row, times, now) if line.values[-1] < farthest]
    return time_chart(times, lines, width, height)


def track_records(snapshot: Snapshot, row: PoolRow | ServerRow) -> Iterator[TrackRecord]:
    if row.slot is None:
        return
    recent, shown = snapshot.recent, _since_first_reading(snapshot, row.slot)
    actual = recent.reported[row.slot, shown]
    for horizon in recent.horizons.tolist():
        median, upper = (bound[shown] for bound in recent.forecasts_for(row.slot, horizon))
        misses = np.abs(actual - median)
        lines = [Line("Forecast", median, "forecast", upper), Line("Actual", actual, "actual")]
        if checked := int((misses >= 0).sum()):
            error, covered = float(np.nanmean(misses)), int((actual <= upper).sum())
            yield TrackRecord(horizon, recent.times[shown], lines, checked, error, covered)


def _since_first_reading(snapshot: Snapshot, slot: int) -> Mask:
    recent = snapshot.recent
    known = np.fmax(recent.reported[slot], recent.estimated.get(slot, np.nan))
    return np.logical_or.accumulate(~np.isnan(known))


def _ceilings(row: PoolRow | ServerRow, times: Ints, now: int) -> Iterator[Line]:
    """A pool's size may have been different earlier, so its lines begin now."""
    if isinstance(row, ServerRow):
        yield Line("Limit", np.full(len(times), row.limit), "limit")
    elif not row.is_unseen:
        yield Line("Capacity", np.where(times >= now, row.seats, np.nan), "limit")
        if (plan := row.plan).capacity and plan.desired is not None and plan.desired != plan.current:
            yield Line("Advised", np.where(times >= now, plan.desired * plan.capacity, np.nan), "supply")
