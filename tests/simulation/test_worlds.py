import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.replay.backtest import simulated
from loadsel.replay.driver import replay
from loadsel.simulation import SimulatedFleet
from loadsel.simulation.loop import run_fleet
from loadsel.simulation.scenario import Scenario
from loadsel.simulation.worlds import Demand, Players, demand_of
from loadsel.telemetry.rows import batch_from_rows
from loadsel.times import DAY, MINUTE
from tests.support import MONDAY, series, settings


@given(st.integers(0, 2**32))
def test_simulated_players_are_conserved_and_follow_the_trace_if_left_alone(seed):
    random = np.random.default_rng(seed)
    load = np.where(random.random((12, 5)) < 0.15, np.nan, random.uniform(0, 100, (12, 5)))
    demand = Demand(np.arange(12), list("abcde"), list("ppqqq"), np.full(5, 80), np.full(5, 0.8), load)
    players = Players(demand, 0.8, copies=2)
    for index in range(1, 12):
        out = players.load * random.random(5) * [[0], [1]]
        players.move(out, demand.over_pool(out) * demand.shares(random.random(5) * players.up))
        players.advance(index, random.random(5) * [[0], [1]])
        np.testing.assert_allclose(players.load[0], np.nan_to_num(load[index]), atol=1e-6)
        np.testing.assert_allclose(*demand.over_pool(players.load), atol=1e-6)


def test_servers_that_follow_each_other_share_a_seat_but_not_their_players():
    chosen, gone = settings(capacity=100, kind="persistent", admission=True), np.nan
    loads = {"a": [150, 150], "b": [gone, 20, gone, *[40] * 6], "c": [*[gone] * 6, 130, 130, 130]}
    batches = [series(load, chosen.step, server) for server, load in loads.items()]
    demand = demand_of(replay(pa.concat_batches(batches), chosen), chosen)
    seats = [[150, 150, *[gone] * 4, 130, 130, 130], [gone, 20, 30, *[40] * 6]]
    np.testing.assert_array_equal(demand.load.T, seats)
    assert demand.arrivals[demand.times[6]] == {0: "c"}
    no_action = run_fleet([], demand, chosen, Scenario()).balancing[1]
    assert no_action.overload_player_minutes == (50 + 3 * 30) * 5


def test_only_advice_that_is_followed_helps_and_other_pools_share_the_loop():
    rows = SimulatedFleet(MONDAY, servers=9).run(MONDAY + DAY, 15 * MINUTE)
    rows = rows.select(["timestamp", "server", "pool", "players", "queue"])
    worlds = {"kind": "persistent", "admission": True, "moves": True}
    chosen = settings(step="30m", capacity=450, queue="queue", **worlds, pools={"us": {"kind": "elastic"}})
    result = replay(batch_from_rows(rows, chosen), chosen)
    followed, ignored = (simulated(result, chosen, Scenario(followed=share)) for share in (0.8, 0))
    ours, no_action, *_ = followed.balancing
    assert ours.overload_player_minutes < no_action.overload_player_minutes / 2
    assert ignored.balancing[0].overload_player_minutes == pytest.approx(no_action.overload_player_minutes)
    assert followed.scaling[0].shortage < ignored.scaling[0].shortage
