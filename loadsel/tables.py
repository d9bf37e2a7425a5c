"""The engine's results as Arrow tables, which have the same columns in a snapshot and in a replay."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints, run_ends, run_starts
from loadsel.forecast.model import Model
from loadsel.forecast.stream import Forecast
from loadsel.settings import Settings
from loadsel.telemetry.batch import as_names, name_codes
from loadsel.telemetry.rows import UTC_TIME
from loadsel.times import SECOND

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()
_FORECAST = {"origin": UTC_TIME, "horizon": WHOLE, "median": REAL, "upper": REAL, "load": REAL, "pool": TEXT}
_FORECAST |= {"lower": REAL}
_OF_SERVER = {"pool": TEXT, "server": TEXT, "metric": TEXT, "timestamp": UTC_TIME}
COLUMNS = {
    "forecasts": {"server": TEXT} | _FORECAST,
    "pool_forecasts": _FORECAST,
    "capacity": {"pool": TEXT, "timestamp": UTC_TIME, "desired": WHOLE, "current": WHOLE, "capacity": REAL},
    "pools": {"pool": TEXT, "timestamp": UTC_TIME, "demand": REAL, "capacity": REAL}
    | dict.fromkeys(("servers", "draining"), WHOLE),
    "features": {"timestamp": UTC_TIME, "feature": TEXT, "metric": TEXT, "rank": WHOLE}
    | {"importance": REAL, "lead": WHOLE, "gain": REAL},
    "actions": dict.fromkeys(("id", "pool", "kind", "server", "destination"), TEXT)
    | {"amount": WHOLE, "timestamp": UTC_TIME, "deadline": UTC_TIME, "expires": UTC_TIME, "reason": TEXT}
    | {"rule": TEXT, "figures": pa.map_(TEXT, REAL)},
    "warnings": _OF_SERVER | {"seconds": WHOLE, "zone": TEXT},
    "pressure": _OF_SERVER | {"share": REAL},
}


def table_of(kind: str, rows: list[tuple[object, ...]]) -> pa.Table:
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(COLUMNS[kind])))


def feature_table(model: Model) -> pa.Table:
    rows: list[tuple[object, ...]] = [
        (model.fitted_at, kept.name, kept.metric, rank, kept.importance, kept.lead // SECOND, kept.gain)
        for rank, kept in enumerate(model.features, start=1)
    ]
    return table_of("features", rows)


def forecast_table(
    kind: str, forecasts: list[Forecast], names: list[str], pool_of: Ints, settings: Settings
) -> pa.Table:
    """The forecasts, at the horizons of the settings, of the series that had a reading at the origin."""

    def joined(field: str) -> Floats:
        return np.concatenate([getattr(forecast, field) for forecast in forecasts])

    horizons = np.array(settings.horizon_steps) * settings.step
    wanted = np.searchsorted(forecasts[0].horizons, horizons)
    median, upper, observed = joined("median")[:, wanted], joined("upper")[:, wanted], joined("observed")
    origins = np.repeat([forecast.origin for forecast in forecasts], [len(f.slots) for f in forecasts])
    row, horizon = np.nonzero(~np.isnan(median + observed[:, None]))
    text, slots = pa.array(names, TEXT), joined("slots")[row]
    columns = {
        "server": text.take(slots),
        "origin": origins[row],
        "horizon": horizons[horizon] // SECOND,
        "lower": joined("lower")[:, wanted][row, horizon],
        "median": median[row, horizon],
        "upper": upper[row, horizon],
        "load": observed[row],
        "pool": text.take(pool_of[slots]),
    }
    return pa.table(columns, schema=pa.schema(COLUMNS[kind]))


def times_of(table: pa.Table, column: str = "timestamp") -> Ints:
    return np.asarray(table[column].cast(pa.int64()))


def at_shortest_horizon(forecasts: pa.Table) -> pa.Table:
    return forecasts.filter(pc.equal(forecasts["horizon"], pc.min(forecasts["horizon"])))


def split_by(table: pa.Table, column: str) -> Iterator[tuple[str, pa.Table]]:
    """The rows for each name in a column, in their first order."""
    codes = name_codes(as_names(table[column], len(table)))
    order = np.argsort(codes, kind="stable")
    starts, table = run_starts(codes[order]), table.take(order)
    for first, last in zip(starts, run_ends(starts, len(table)), strict=True):
        yield table[column][first].as_py(), table[first : last + 1]


def on_grid(grid: Ints, times: Ints, values: pa.ChunkedArray) -> Floats:
    """The values at each time of the grid; NaN where there is none."""
    placed, held = np.full(len(grid), np.nan), np.isin(times, grid)
    placed[np.searchsorted(grid, times[held])] = np.asarray(values.cast(pa.float64()))[held]
    return placed
