import subprocess

import pandas as pd
import pyarrow as pa

from tests.support import arrow_stream, eventually

ADVICE = (
    "loadsel_forecast_load",
    "loadsel_feature_importance",
    "loadsel_recommended_admission_weight",
    "loadsel_pool_desired_servers",
)


def check_with_promtool(program, page):
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=page, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stderr


def test_the_demo_advises_and_stops_cleanly(start_daemon, program):
    daemon = start_daemon("demo")
    page = daemon.metrics_with(*ADVICE)
    eventually(lambda: "Simulated pool eu: run" in daemon.log)
    assert set(daemon.json("/v1/actions")["pools"]) == {"eu", "us", "asia"}
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
    check_with_promtool(program, page)


def test_two_weeks_of_real_load_give_advice(start_daemon, program, real_data):
    rows = pd.read_parquet(real_data / "traces" / "ss14.parquet")
    rows = rows[rows.timestamp > rows.timestamp.max() - pd.Timedelta(weeks=2)]
    rows["timestamp"] += pd.Timestamp.now("UTC") - rows.timestamp.max()
    daemon = start_daemon("run", "--load", "players", "--step", "10m", "--horizon", "20m", "--capacity", 300)
    assert (
        daemon.post(
            "/v1/samples",
            arrow_stream(pa.table(rows.reset_index(drop=True))),
            "application/vnd.apache.arrow.stream",
        )
        == 204
    )
    check_with_promtool(program, daemon.metrics_with(*ADVICE))
