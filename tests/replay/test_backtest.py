import json
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loadsel.replay.backtest import scored, simulated
from loadsel.replay.driver import replay
from loadsel.replay.scores import score_alerts
from loadsel.report.comparisons import comparisons
from loadsel.report.replay import replay_report
from loadsel.simulation import SimulatedFleet
from loadsel.simulation.scenario import Balancing, Scaling, Scenario, Simulation
from loadsel.telemetry.batch import make_batch
from loadsel.times import DAY, HOUR, MINUTE
from tests.support import MONDAY, loadsel, series, settings

HOURLY = settings(step="1h", horizon=["3h"], capacity=100)


@pytest.fixture(scope="module")
def two_breaches():
    """A day with a breach that builds up, a near miss, and a breach from nowhere."""
    load = [10, 10, 85, 95, 105, 90, 110, 10, 10, 10, 10, 85, 10, 10, 10, 10, 10, 10, 10, 120, 10, 10, 10, 10]
    return replay(series(load, HOUR, server="<i>a"), HOURLY)


def test_alerts_are_scored_by_breach(two_breaches):
    warned = two_breaches.pressure.slice(1, 1).select(["server", "metric", "timestamp"])  # at the 95
    alerts = score_alerts(replace(two_breaches, warnings=warned), HOURLY)
    scores = [(s.caught, s.missed, s.median_lead_seconds, s.false_alarms_a_day) for s in alerts.scores]
    assert scores == [(1, 1, 3600, 0), (1, 1, 7200, 1), (1, 1, 3600, 0)]
    assert alerts.breaches["lead_seconds"].to_pylist() == [3600, None]


def test_the_report_admits_a_loss_and_keeps_names_as_text(two_breaches):
    lost = Simulation(
        0.8, "", [], [Balancing("loadsel", 10, 5), Balancing("No action", 10, 0), Balancing("Rival", 11, 0)]
    )
    page = replay_report(scored(pickle.loads(pickle.dumps(two_breaches)), HOURLY, lost))
    assert "A baseline wins: No action, with 100.0% fewer players moved" in page
    assert "&lt;i&gt;a" in page
    assert not any(outside in page for outside in ("<i>", "<script", "http:", "https:"))


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"capacity": 5},
        {"kind": "session"},
        {"kind": "persistent", "moves": True, "capacity": 5},
        {"totals": True, "capacity": 5},
    ],
)
@pytest.mark.parametrize("load", [[3], [0, 0, 0], [3, np.nan, np.nan, np.nan, np.nan, np.nan, 9]])
def test_a_scrap_of_a_trace_still_gets_a_report(values, load):
    chosen = settings(step="1h", **values)
    result = replay(series(load, HOUR), chosen)
    page = replay_report(scored(result, chosen, simulated(result, chosen, Scenario())))
    assert "Forecast against actual" in page
    assert "nan" not in page.lower()


def test_a_known_capacity_changes_nothing_before_it_arrives():
    load = series(np.arange(40) + 50, 5 * MINUTE)
    late = make_batch(server="a", metric="capacity", time=MONDAY + 150 * MINUTE, value=[20])
    result = replay(pa.concat_batches([load, late]), settings())
    assert result.capacity["timestamp"].cast(pa.int64())[0].as_py() == MONDAY + 150 * MINUTE


def test_an_alert_that_is_always_on_does_not_win():
    chosen = settings(limit=["tick_ms=55"], kind="persistent")
    ticks = series([50] * 100 + [62] * 2 + [50] * 42, chosen.step, metric="tick_ms")
    findings = scored(replay(pa.concat_batches([series([2] * 144, chosen.step), ticks]), chosen), chosen)
    always_on = findings.alerts.scores[1]
    assert (always_on.caught, always_on.alert_hours_a_day, always_on.false_alarms_a_day) == (1, 24, 20)
    assert not comparisons(findings)["alerts"].lost


def test_one_reading_at_capacity_is_a_breach_whatever_the_steps_mean():
    load = [10] * 30 + [100] + [10] * 11
    assert score_alerts(replay(series(load, 10 * MINUTE), HOURLY), HOURLY).breaches["share"].to_pylist() == [
        1
    ]


def test_a_server_that_is_over_its_limit_throughout_had_a_breach():
    conclusion = comparisons(scored(replay(series([150] * 9, HOUR), HOURLY), HOURLY))["alerts"].conclusion
    assert "0 of 1 breach," in conclusion
    assert "the 1 under way when the trace began" in conclusion


def test_the_verdict_gives_every_winner_and_its_margin(two_breaches):
    hours = {"loadsel": 100, "No action": 200, "Buffer of 20%, packed": 92, "Near": 99.9, "Far": 65}
    scaling = [Scaling(policy, 0, 0, 0, 0, each, each / 2, 0) for policy, each in hours.items()]
    scaling.append(Scaling("Reckless", 0.1, 9, 0, 0, 10, 5, 0))
    table = comparisons(scored(two_breaches, HOURLY, Simulation(1, Scenario().policy, scaling, [])))[
        "scaling"
    ]
    assert table.verdict == (
        "2 baselines win: Far, with 35.0% fewer server-hours (65 against 100); "
        "Buffer of 20%, packed, with 8.0% fewer server-hours (92 against 100)."
    )
    assert table.conclusion.startswith(
        "In simulation, following loadsel saved 100 server-hours (50.0%, 50.00 less to pay) against the "
        "fleet as recorded; lost 8 server-hours (8.7%, 4.00 more to pay) against a buffer of 20%, packed; "
        "and lost 35 server-hours (53.8%, 17.50 more to pay) against the best rival, Far."
    )


def test_the_bill_owns_up_to_the_players_that_were_moved(two_breaches):
    moved = {"loadsel": (100, 150), "Buffer of 20%, packed": (100, 0), "Far": (90, 120)}
    scaling = [
        Scaling(policy, 0, 0, 0, 0, hours, None, players) for policy, (hours, players) in moved.items()
    ]
    findings = scored(two_breaches, HOURLY, Simulation(1, Scenario().policy, scaling, []))
    conclusion = comparisons(findings)["scaling"].conclusion
    assert "following loadsel broke even against a buffer" in conclusion
    assert conclusion.endswith("It moved 150 players, where they moved 0 and 120.")


def test_simulating_adds_findings_and_changes_no_file(tmp_path):
    rows = SimulatedFleet(MONDAY, servers=9).run(MONDAY + DAY, 15 * MINUTE)
    pq.write_table(rows.select(["timestamp", "server", "pool", "players"]), tmp_path / "trace.parquet")
    simulating = ["--simulate", "--price=0.5", "--buffer=2", "--buffer-routing=spread", "--buffer-delay=1h"]
    for out, flags in {"plain": [], "simulated": simulating}.items():
        done = loadsel(
            "replay", "trace.parquet", "--step=15m", "--capacity=380", "--out", out, *flags, cwd=tmp_path
        )
        assert done.returncode == 0, done.stderr
    for name in ("forecasts", "capacity", "actions"):
        plain, simulated = (
            pq.read_table(tmp_path / out / f"{name}.parquet") for out in ("plain", "simulated")
        )
        assert plain.num_rows
        assert plain == simulated
    summary = json.loads((tmp_path / "simulated" / "summary.json").read_text())
    ours, recorded, described, static, *_ = summary["simulated"]["scaling"]
    assert (recorded["policy"], recorded["server_hours"]) == ("No action", pytest.approx(9 * 24, rel=0.03))
    assert described["policy"] == "Buffer of 2 servers, spread, 1h delay"
    assert ours["idle_server_hours"] < static["idle_server_hours"]
    assert ours["cost"] == ours["server_hours"] / 2
    assert "Agones-style buffer" in (tmp_path / "simulated" / "report.html").read_text()


@pytest.mark.parametrize("flag", ["--buffer=lots", "--followed=2", "--buffer-delay=5"])
def test_a_bad_scenario_is_named(flag, tmp_path):
    done = loadsel("replay", "trace.csv", "--simulate", flag, "--out", tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith(f"loadsel: {flag[2:].partition('=')[0].replace('-', '_')}: ")
