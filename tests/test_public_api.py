"""What `import loadsel` offers."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loadsel import Advisor, InputError, backtest
from tests.support import loadsel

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
    "numpy's numbers": lambda rows: [row | {"players": np.int64(row["players"])} for row in rows],
    "mixed times": lambda rows: [
        row | {"timestamp": (datetime.timestamp, datetime.isoformat, pd.Timestamp)[n % 3](row["timestamp"])}
        for n, row in enumerate(rows)
    ],
}


def advice_on(rows, **settings):
    advisor = Advisor(capacity=50, **settings)
    advisor.observe(rows)
    return advisor.advise()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows_gives_the_same_advice(form):
    advisor, expected = Advisor(capacity=50), advice_on(ROWS)
    advisor.observe(FORMS[form](ROWS))
    assert advisor.advise().forecasts.sort_by("server") == expected.forecasts
    assert advisor.advise().to_dict() == expected.to_dict()
    assert advisor.usage.accepted == len(ROWS)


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
        (lambda: backtest(ROWS, simulate=True, followed=80), "followed: give a share"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=f"^{message}"):
        call()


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
