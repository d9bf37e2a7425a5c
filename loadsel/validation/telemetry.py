"""Selection problems made from server telemetry: which changes of which metrics foretell a change of load."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from loadsel.arrays import Floats, Ints, carried_forward
from loadsel.errors import InputError
from loadsel.selection.table import numeric_columns
from loadsel.simulation.fleet import SimulatedFleet
from loadsel.times import DAY, MINUTE

AHEAD = 5  # readings
LAGS, WINDOWS = (1, AHEAD), (12, 72)
MOST_ROWS, FEWEST_ROWS = 60_000, 1000


@dataclass(frozen=True)
class Telemetry:
    name: str
    x: Floats  # rows in time order
    y: Floats
    overlap: float  # the share of the rows that one horizon spans

    @classmethod
    def simulated(cls, seed: int) -> Self:
        return cls.from_trace("simulated", SimulatedFleet(0, seed=seed).run(7 * DAY, 3 * MINUTE), "players")

    @classmethod
    def from_trace(cls, name: str, trace: pa.Table, load: str) -> Self:
        if not {"timestamp", "server"} <= set(trace.column_names):
            raise InputError(f"{name}: a trace needs the columns timestamp and server; use `loadsel convert`")
        trace = trace.sort_by("timestamp")
        metrics, values = numeric_columns(trace.drop_columns(["timestamp", "server"]))
        if load not in metrics:
            raise InputError(f"{name}: there is no metric {load!r}; give one of {', '.join(metrics[:8])}")
        servers = np.asarray(
            trace["server"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode().indices
        )
        sampled = np.random.default_rng(0).random(len(servers)) * len(servers) < MOST_ROWS
        places, examples, longest = [], [], 1
        for server in np.unique(servers):
            rows = np.flatnonzero(servers == server)
            usable = max(WINDOWS) + np.flatnonzero(sampled[rows[max(WINDOWS) : -AHEAD]])
            places.append(rows[usable])
            examples.append(_examples(values[rows].T, metrics.index(load), usable))
            longest = max(longest, len(rows))
        if sum(map(len, places)) < FEWEST_ROWS:
            raise InputError(
                f"{name}: give at least {FEWEST_ROWS} rows past each server's first {max(WINDOWS)}"
            )
        table = np.concatenate(examples)[np.argsort(np.concatenate(places))]
        return cls(name, table[:, :-1], table[:, -1], AHEAD / longest)


def _examples(series: Floats, load: int, origins: Ints) -> Floats:
    """A row for each origin: changes and departures from recent means, then the load's coming change."""
    series = np.nan_to_num(carried_forward(series), posinf=0, neginf=0)
    series = series / (np.abs(series).mean(axis=1, keepdims=True) + 1e-12)
    now, sums = series[:, origins], series.cumsum(axis=1)
    columns = [
        *(now - series[:, origins - lag] for lag in LAGS),
        *(now - (sums[:, origins] - sums[:, origins - window]) / window for window in WINDOWS),
        series[load, origins + AHEAD] - now[load],
    ]
    # The arcsinh tames changes of more than a fifth of the mean.
    return np.asarray(np.arcsinh(5 * np.vstack(columns).T), np.float32)
