"""A replay's tables, as arrays on the grid."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints, run_ends, run_starts
from loadsel.telemetry.batch import as_names, name_codes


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
