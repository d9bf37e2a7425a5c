import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from loadsel.replay.driver import replay
from loadsel.replay.scores import score
from loadsel.simulation import SimulatedFleet
from loadsel.telemetry.rows import UTC_TIME, batch_from_rows
from loadsel.times import DAY, HOUR, MINUTE
from tests.support import MONDAY, loadsel, series, settings

SETTINGS = settings(step="10m", horizon=["20m"], queue="queue")


@pytest.fixture(scope="module")
def rows():
    return SimulatedFleet(MONDAY, servers=6).run(MONDAY + 3 * DAY, 5 * MINUTE)


@pytest.fixture(scope="module")
def result(rows):
    return replay(batch_from_rows(rows, SETTINGS), SETTINGS)


def test_forecasts_beat_the_baselines_within_their_bounds(result):
    [scored] = score(result.forecasts, SETTINGS)
    assert scored.error < 0.9 * min(scored.last_value_error, scored.yesterday_error)
    assert 0.92 < scored.coverage < 0.98


def test_the_leading_signal_is_kept(result):
    last = result.features.filter(pc.field("timestamp") == pc.max(result.features["timestamp"]))
    assert "in_launcher" in last["metric"].to_pylist()[:5]


def test_nothing_depends_on_later_samples(rows, result):
    cut = pa.scalar(MONDAY + DAY + 5 * HOUR + 20 * MINUTE, UTC_TIME)
    early = replay(batch_from_rows(rows.filter(pc.field("timestamp") <= cut), SETTINGS), SETTINGS)
    whole = result.forecasts.filter(pc.field("origin") <= cut)
    for bound in ("median", "upper"):
        np.testing.assert_allclose(early.forecasts[bound], whole[bound], rtol=1e-4, atol=1e-3)
    assert early.capacity == result.capacity.filter(pc.field("timestamp") <= cut)


def test_baseline_errors_on_a_ramp():
    hourly = settings(step="1h", horizon=["2h"])
    [scored] = score(replay(series(100 + np.arange(26), HOUR), hourly).forecasts, hourly)
    # Of 24 checked forecasts, the last two have a reading 24 below the target a day earlier.
    assert (scored.forecasts, scored.last_value_error) == (24, 2)
    assert scored.yesterday_error == pytest.approx((22 * 2 + 2 * 24) / 24)


def test_the_command_writes_its_files_and_a_table(rows, tmp_path):
    pq.write_table(rows[:1200], tmp_path / "trace.parquet")
    done = loadsel("replay", tmp_path / "trace.parquet", "--out", tmp_path / "out")
    assert "Yesterday" in done.stdout
    for name, columns in {
        "forecasts": {"server", "origin", "horizon", "median", "upper"},
        "capacity": {"pool", "timestamp", "desired"},
        "features": {"timestamp", "feature", "metric", "rank"},
    }.items():
        table = pq.read_table(tmp_path / "out" / f"{name}.parquet")
        assert table.num_rows
        assert columns <= set(table.column_names)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert [row["horizon_seconds"] for row in summary["scores"]] == [900, 3600]


def test_a_wrong_load_metric_lists_the_right_ones_and_writes_nothing(rows, tmp_path):
    pq.write_table(rows[:10], tmp_path / "trace.parquet")
    done = loadsel("replay", tmp_path / "trace.parquet", "--load", "ccu", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert done.stderr.startswith("loadsel: load: the trace has no readings of 'ccu'; it has capacity, cpu")
    assert not (tmp_path / "out").exists()
