"""Seeded recordings and tables of any shape, in the formats that users bring."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from loadsel.telemetry.rows import UTC_TIME
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY

STEP = 5 * MINUTE


def trace(servers, days, metrics=5, pools=1, lifetime=None):
    """Daily waves and noise. With a `lifetime` in steps, each server is then replaced by a new one."""
    random = np.random.default_rng(0)
    step, place = np.divmod(np.arange(round(days * DAY / STEP) * servers), servers)
    wave = 1.2 + np.sin(2 * np.pi * (step * STEP / DAY + place % pools / pools))
    players = random.poisson(150 * random.lognormal(0, 0.3, servers)[place] * wave)
    number = place + servers * ((step + place) // lifetime) if lifetime else place
    columns = {
        "timestamp": pa.array(MONDAY + step * STEP, UTC_TIME),
        "server": _named("server", number),
        "pool": _named("pool", place % pools),
        "players": players,
    }
    for metric in range(1, metrics):
        columns[f"signal_{metric}"] = (players * (metric % 2) + random.normal(100, 20, len(step))).round(2)
    return pa.table(columns)


def long(wide):
    """A row for each metric."""
    labels = wide.select(["timestamp", "server", "pool"])
    return pa.concat_tables(
        labels.append_column("metric", pa.repeat(name, len(wide))).append_column(
            "value", wide[name].cast(pa.float64())
        )
        for name in wide.column_names[3:]
    )


def by_server(wide):
    """A column for each server's load."""
    servers = wide["server"].unique().to_pylist()
    load = np.asarray(wide["players"]).reshape(-1, len(servers))
    return pa.table({"time": wide["timestamp"].unique(), **dict(zip(servers, load.T, strict=True))})


def as_typed(wide):
    """Times as a spreadsheet shows them, each server at a second of its own, and a metric with a unit."""
    seconds = wide["timestamp"].cast(pa.int64()).to_numpy() // 1000 - np.arange(len(wide)) % 59
    times = pc.strftime(pa.array(seconds, pa.timestamp("s")), "%d.%m.%Y %H:%M:%S")
    memory = pc.binary_join_element_wise(wide["signal_1"].cast(pa.string()), "MiB", " ")
    return wide.set_column(0, "time", times).append_column("memory", memory)


def samples(rows, columns, classes=None):
    """Columns in correlated groups of four, and a target that ten of them explain."""
    random = np.random.default_rng(0)
    x = (
        random.normal(size=(rows, columns))
        + random.normal(size=(rows, columns // 4 + 1))[:, np.arange(columns) // 4]
    )
    y = x[:, random.choice(columns, 10, replace=False)] @ random.normal(size=10) + random.normal(size=rows)
    return x, y.argsort().argsort() * classes // rows if classes else y


def labelled(rows, columns, classes=None):
    x, y = samples(rows, columns, classes)
    return pa.table({"label": y, **{f"x{at}": column for at, column in enumerate(x.T.round(4))}})


def write(table, path):
    """In the format that the name ends with."""
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        rows = table.set_column(0, "timestamp", table[0].cast(pa.string())).to_pylist()
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)))
    return path


def _named(prefix, numbers):
    return pa.array([f"{prefix}-{number}" for number in range(numbers.max() + 1)]).take(numbers)
