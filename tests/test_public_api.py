"""What `import loadsel` offers."""

import json
import math
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loadsel import Advisor, InputError, backtest
from loadsel.telemetry.rows import as_batch
from tests.support import loadsel, settings

START = datetime(2026, 1, 5, tzinfo=UTC)
ROWS = [
    {"timestamp": START + timedelta(minutes=5 * n), "server": server, "pool": "eu", "players": 40 + n}
    for n in range(12)
    for server in "ab"
]
FORMS = {
    "Arrow": pa.Table.from_pylist,
    "pandas": pd.DataFrame,
    "pandas, indexed by time": lambda rows: pd.DataFrame(rows).set_index("timestamp"),
    "pandas, reordered": lambda rows: pd.DataFrame(rows).sample(frac=1, random_state=0).sort_values("server"),
    "pandas, with categories": lambda rows: pd.DataFrame(rows).astype({"server": "category"}),
    "Polars": pl.DataFrame,
    "Polars, with categories": lambda rows: pl.DataFrame(rows).cast({"server": pl.Categorical}),
    "Polars, with times as text": lambda rows: pl.DataFrame(with_times(rows, datetime.isoformat)),
    "Polars, with times as categories": lambda rows: pl.DataFrame(with_times(rows, datetime.isoformat)).cast(
        {"timestamp": pl.Categorical}
    ),
    "numpy's times, in any unit": lambda rows: with_times(
        rows, lambda time: np.datetime64(time.replace(tzinfo=None), ("m", "s", "ns")[time.minute % 3])
    ),
    "numpy's numbers": lambda rows: [row | {"players": np.int64(row["players"])} for row in rows],
    "mixed times": lambda rows: [
        row | {"timestamp": (datetime.timestamp, datetime.isoformat, pd.Timestamp)[n % 3](row["timestamp"])}
        for n, row in enumerate(rows)
    ],
}


def with_times(rows, convert):
    return [row | {"timestamp": convert(row["timestamp"])} for row in rows]


def advice_on(rows, **values):
    advisor = Advisor(capacity=50, **values)
    advisor.observe(rows)
    return advisor.advise()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_gives_the_same_advice(form):
    advisor, expected = Advisor(capacity=50), advice_on(ROWS)
    advisor.observe(FORMS[form](ROWS))
    assert advisor.advise().forecasts.sort_by("server") == expected.forecasts
    assert advisor.advise().to_dict() == expected.to_dict()
    assert advisor.usage.accepted == len(ROWS)


@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_local_times_are_read_through_the_hour_that_comes_twice(form):
    times = [datetime(2026, 10, 25, tzinfo=UTC) + timedelta(minutes=30 * n) for n in range(5)]
    rows = with_times([ROWS[0] | {"timestamp": t} for t in times], lambda t: t.astimezone(ZoneInfo("CET")))
    assert as_batch(form(rows), settings())["time"].to_pylist() == [1000 * t.timestamp() for t in times]


@pytest.mark.parametrize("empty", [math.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")])
@pytest.mark.parametrize("filled", [0, 1])
@pytest.mark.parametrize(
    ("field", "value"), [("pool", "eu"), ("zone", "x"), ("state", "ready"), ("region", "eu"), ("cpu", 1)]
)
def test_an_empty_cell_of_any_kind_is_as_none(empty, filled, field, value):
    def samples(cell):
        rows = [ROWS[0] | {field: cell}, ROWS[1] | {field: value if filled else cell}]
        return as_batch(rows, settings(pool_by=["region"] * (field == "region"))).to_pylist()

    assert samples(empty) == samples("" if field == "region" else None)


@pytest.mark.parametrize("rows_at_once", [1, 8])
@pytest.mark.parametrize(("step", "warnings"), [("5m", 1), ("1h", 0)])
def test_sparse_readings_get_one_hint_about_the_step(caplog, rows_at_once, step, warnings):
    advisor, rows = Advisor(step=step), with_times(ROWS, lambda time: START + 12 * (time - START))
    for first in range(0, len(rows), rows_at_once):
        advisor.observe(rows[first : first + rows_at_once])
    assert ['Give step="1h"' in message for message in caplog.messages] == [True] * warnings


def test_advice_is_from_the_newest_sample_by_default():
    advice = advice_on(ROWS, horizon=timedelta(minutes=10))
    assert advice.to_dict()["time"] == "2026-01-05T00:55:00Z"
    assert advice.forecasts.select(["origin", "horizon", "load"]).to_pylist() == 2 * [
        {"origin": ROWS[-1]["timestamp"], "horizon": 600, "load": 51}
    ]
    assert advice.pool_forecasts["load"].to_pylist() == [102]


def test_a_field_that_the_first_row_lacks_is_kept():
    advice = advice_on([*ROWS, ROWS[-1] | {"state": "draining"}])
    assert advice.to_dict()["pools"]["eu"]["current"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Advisor(selector="nope"), "selector: give one of td-svm-rfe"),
        (lambda: Advisor(boot=300), "boot: 300 is not a duration"),
        (lambda: Advisor(boot=timedelta(minutes=-1)), "boot: .* is not a duration"),
        (lambda: Advisor(capcity=1), "capcity: there is no such setting"),
        (lambda: Advisor({"capacity": 1}), "settings: give them as keywords"),
        (lambda: advice_on([ROWS[0] | {"server": math.nan}]), "server: every row needs the name"),
        (lambda: advice_on([ROWS[0] | {"timestamp": pd.NaT}]), "timestamp: every row needs one"),
        (lambda: Advisor().advise(), "now: nothing has been observed"),
        (lambda: Advisor().advise(datetime(2026, 1, 5)), "now: give a datetime that has a time zone"),
        (lambda: advice_on([ROWS[0] | {"timestamp": 1767571200000}]), "timestamp: .* is not in seconds"),
        (lambda: advice_on([{"time": START, "server": "a", "players": 1}]), "timestamp: every row needs one"),
        (
            lambda: advice_on(ROWS, load="online"),
            "load: the trace has no readings of 'online'; it has players",
        ),
        (lambda: advice_on([ROWS[0] | {":load": 1}]), ":load: names that begin"),
        (lambda: advice_on("trace.csv"), "rows: give an Arrow table"),
        (lambda: backtest([]), "load: the trace has no readings"),
        (lambda: backtest(ROWS, simulate=True, followed=80), "followed: should be less than or equal to 1"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=f"^{message}"):
        call()


@pytest.mark.parametrize("form", [list, pd.DataFrame])
@pytest.mark.parametrize(
    "time", [20260302, 46094.75, -1, pd.Timestamp(1767571200000), np.datetime64(1767571200000, "s")]
)
def test_a_time_in_the_wrong_unit_is_refused(form, time):
    with pytest.raises(InputError, match=r"^timestamp: a time is in the year \d+, so its unit is wrong"):
        advice_on(form([ROWS[0] | {"timestamp": time}]))


@pytest.mark.parametrize("form", [list, pd.DataFrame])
@pytest.mark.parametrize("tick", ["48", timedelta(milliseconds=48), np.timedelta64(48, "ms")])
def test_a_metric_with_a_limit_must_be_a_number(form, tick):
    rows = form([ROWS[0] | {"tick_ms": tick}])
    assert as_batch(rows, settings())["metric"].to_pylist() == ["players"]
    with pytest.raises(InputError, match=r"^tick_ms: give a number"):
        advice_on(rows, limit="tick_ms=50")


def test_time_cannot_go_back():
    advisor = Advisor()
    advisor.advise(START)
    with pytest.raises(InputError, match="cannot go back"):
        advisor.advise(START - timedelta(minutes=1))


def test_a_backtest_is_the_commands_replay_and_ends_as_the_advisor_does(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "trace.parquet")
    loadsel("replay", "trace.parquet", "--capacity", "50", "--out", "out", cwd=tmp_path, check=True)
    result, advice = backtest(ROWS, capacity=50), advice_on(ROWS)
    for name in ("forecasts", "capacity", "actions", "features"):
        assert getattr(result, name) == pq.read_table(tmp_path / "out" / f"{name}.parquet")
    assert result.summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert (advice.forecasts.schema, advice.features.schema) == (
        result.forecasts.schema,
        result.features.schema,
    )
    np.testing.assert_allclose(advice.forecasts["upper"], result.forecasts["upper"][-4:], rtol=1e-4)
