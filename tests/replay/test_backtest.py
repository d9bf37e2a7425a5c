import json
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.replay.backtest import Simulation, scored, simulated
from loadsel.replay.driver import replay
from loadsel.replay.scores import score_alerts
from loadsel.report.replay import replay_report
from loadsel.simulation import SimulatedFleet
from loadsel.simulation.balancing import Balancing, compare_balancing
from loadsel.simulation.players import Demand, Players, demand_of
from loadsel.simulation.scaling import compare_scaling
from loadsel.telemetry.batch import make_batch
from loadsel.telemetry.rows import batch_from_rows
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
    lost = Simulation(0.8, [], [Balancing("loadsel", 10, 5), Balancing("No action", 10, 0)])
    page = replay_report(scored(pickle.loads(pickle.dumps(two_breaches)), HOURLY, lost))
    assert "A baseline wins: No action." in page
    assert "&lt;i&gt;a" in page
    assert not any(outside in page for outside in ("<i>", "<script", "http:", "https:"))


@pytest.mark.parametrize(
    "values", [{}, {"capacity": 5}, {"kind": "session"}, {"totals": True, "capacity": 5}]
)
@pytest.mark.parametrize("load", [[3], [0, 0, 0], [3, np.nan, np.nan, np.nan, np.nan, np.nan, 9]])
def test_a_scrap_of_a_trace_still_gets_a_report(values, load):
    chosen = settings(step="1h", **values)
    result = replay(series(load, HOUR), chosen)
    page = replay_report(scored(result, chosen, simulated(result, chosen, 0.8)))
    assert "Forecast against actual" in page
    assert "nan" not in page.lower()


def test_a_known_capacity_changes_nothing_before_it_arrives():
    load = series(np.arange(40) + 50, 5 * MINUTE)
    late = make_batch(server="a", metric="capacity", time=MONDAY + 150 * MINUTE, value=[20])
    result = replay(pa.concat_batches([load, late]), settings())
    assert result.capacity["timestamp"].cast(pa.int64())[0].as_py() == MONDAY + 150 * MINUTE


@given(st.integers(0, 2**32))
def test_simulated_players_are_conserved_and_follow_the_trace_if_left_alone(seed):
    random = np.random.default_rng(seed)
    load = np.where(random.random((12, 5)) < 0.15, np.nan, random.uniform(0, 100, (12, 5)))
    demand = Demand(np.arange(12), list("abcde"), list("ppqqq"), np.full(5, 80), load)
    players = Players(demand, np.full(5, 0.8), 0.8, copies=2)
    for index in range(1, 12):
        out = players.load * random.random(5) * [[0], [1]]
        players.move(out, demand.over_pool(out) * demand.shares(random.random(5) * players.up))
        players.advance(index, random.random(5) * [[0], [1]])
        np.testing.assert_allclose(players.load[0], np.nan_to_num(load[index]), atol=1e-6)
        np.testing.assert_allclose(*demand.over_pool(players.load), atol=1e-6)


def test_servers_that_follow_each_other_share_a_seat_but_not_their_players():
    chosen, gone = settings(capacity=100), np.nan
    loads = {"a": [150, 150], "b": [gone, 20, gone, *[40] * 6], "c": [*[gone] * 6, 130, 130, 130]}
    batches = [series(load, chosen.step, server) for server, load in loads.items()]
    demand = demand_of(replay(pa.concat_batches(batches), chosen), chosen)
    seats = [[150, 150, *[gone] * 4, 130, 130, 130], [gone, 20, 30, *[40] * 6]]
    np.testing.assert_array_equal(demand.load.T, seats)
    assert demand.arrivals[demand.times[6]] == {0: "c"}
    no_action = compare_balancing(demand, chosen, 1)[1]
    assert no_action.overload_player_minutes == (50 + 3 * 30) * 5


@pytest.fixture(scope="module")
def rows():
    rows = SimulatedFleet(MONDAY, servers=9).run(MONDAY + DAY, 15 * MINUTE)
    return rows.select(["timestamp", "server", "pool", "players", "queue"])


def test_only_advice_that_is_followed_helps(rows):
    chosen = settings(step="30m", capacity=450, queue="queue", moves=True)
    result = replay(batch_from_rows(rows, chosen), chosen)
    ours, no_action, *_ = simulated(result, chosen, 0.8).balancing
    assert ours.overload_player_minutes < no_action.overload_player_minutes / 2
    ignored = simulated(result, chosen, 0).balancing[0]
    assert ignored.overload_player_minutes == pytest.approx(no_action.overload_player_minutes)


def test_simulating_adds_findings_and_changes_no_file(rows, tmp_path):
    pq.write_table(rows, tmp_path / "trace.parquet")
    for out, flags in {"plain": [], "simulated": ["--simulate"]}.items():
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
    ours, _, static, *_ = summary["simulated"]["scaling"]
    assert static["shortage"] == 0
    assert ours["idle_server_hours"] < static["idle_server_hours"]
    assert "Agones-style buffer" in (tmp_path / "simulated" / "report.html").read_text()


def test_idle_hours_do_not_depend_on_a_step_shorter_than_the_traces_spacing():
    def idle_hours(step):
        config = settings(step=step, horizon=["15m"], capacity=100, totals=True, refit_every="7d")
        result = replay(series([50] * 23 + [250], 15 * MINUTE), config)
        return {row.policy: row.idle_server_hours for row in compare_scaling(result, config, 1)}

    fine, coarse = (idle_hours(step)["Static peak capacity"] for step in ("5m", "15m"))
    assert fine == pytest.approx(coarse, rel=0.05)
