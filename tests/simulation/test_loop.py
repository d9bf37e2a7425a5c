"""Pools whose size can change: the servers' rules, the rivals, and the advisor in the loop."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.replay.backtest import simulated
from loadsel.replay.driver import replay
from loadsel.simulation.advised import AdvisedPool
from loadsel.simulation.buffers import RIVALS, Buffer, bill_of
from loadsel.simulation.pools import SizedPool, sized_pools
from loadsel.simulation.scenario import Scenario
from loadsel.simulation.servers import Conditions, played, resized
from loadsel.times import HOUR, MINUTE
from tests.support import series, settings

STEP = 10 * MINUTE
WAVE = 1000 + 700 * np.sin(np.arange(60) / 6)


def pool_of(demand, **changes):
    """Servers of 100 seats, whose players stay for an hour."""
    steps = len(demand)
    conditions = Conditions(
        times=np.arange(steps) * STEP,
        demand=np.array(demand, float),
        applied=np.ones(steps, bool),
        crashes=np.empty((steps, 0)),
        capacity=100.0,
        boot=STEP,
        staying=math.exp(-STEP / HOUR),
        empty=0.5,
        steered=1.0,
        followed=1.0,
        reports_queue=False,
    )
    counted = np.ones(steps - 1, bool)
    return SizedPool("p", settings(), STEP, conditions._replace(**changes), counted, True, 1, None)


def run_at(pool, sizes):
    servers, record = pool.first_servers(), pool.blank_record()
    for index, size in enumerate(sizes):
        servers = played(resized(servers, size, pool.conditions, index), pool.conditions, index, record)
    return record


def outcomes(load, spacing=STEP, scenario=None, **values):
    chosen = settings(**{"step": "10m", "horizon": ["30m"], "capacity": 100, "refit_every": "7d"} | values)
    result = replay(series(load, spacing), chosen)
    return {each.policy: each for each in simulated(result, chosen, scenario or Scenario()).scaling}


@given(st.integers(0, 2**32))
def test_every_player_is_seated_or_waits_and_none_waits_beside_a_free_seat(seed):
    random = np.random.default_rng(seed)
    crashes = np.where(random.random((20, 2)) < 0.1, random.random((20, 2)), np.nan)
    pool = pool_of(random.uniform(0, 900, 20) * (random.random(20) < 0.9), crashes=crashes, steered=0.8)
    servers, record, conditions = pool.first_servers(), pool.blank_record(), pool.conditions
    for index in range(19):
        servers["weight"], servers["named"] = random.random(len(servers)), random.random(len(servers)) < 0.3
        size = int(random.integers(12))
        servers = played(resized(servers, size, conditions, index), conditions, index, record)
        load, is_ready = servers["load"], servers["ready_at"] < conditions.times[index + 1]
        assert record.size[index] == size <= record.paid[index]
        assert load.sum() + record.waiting[index] == pytest.approx(conditions.demand[index + 1], abs=1e-6)
        assert (np.diff(load, prepend=100, append=0) <= 1e-9).all()
        assert not load[~is_ready].any()
        assert not record.waiting[index] or load[is_ready] == pytest.approx(100)
        assert len(set(servers["number"])) == len(servers)


def test_a_drained_server_is_paid_for_until_its_last_player_leaves():
    # Of its 45 players, under half of one is left after ln(90) hours.
    assert run_at(pool_of([90] * 41), [1] * 40).paid.tolist() == [2] * 27 + [1] * 13


def test_a_server_is_paid_for_while_it_boots():
    record = run_at(pool_of([50] + [150] * 4, boot=2 * STEP), [2] * 4)
    assert (record.paid.tolist(), record.waiting.tolist()) == ([2] * 4, pytest.approx([50, 50, 0, 0]))


def test_a_crash_unseats_players_until_the_replacement_is_ready():
    pool = pool_of([150] * 5, crashes=np.array([[0.0], *[[np.nan]] * 4]))
    assert run_at(pool, [2] * 4).waiting.tolist() == pytest.approx([50, 50, 0, 0])


def test_full_servers_hide_demand_unless_they_report_a_queue():
    hidden, shown = (pool_of([100] + [2000] * 20, reports_queue=known) for known in (False, True))
    assert bill_of(hidden, Buffer(share=0.2)).unserved > 3 * bill_of(shown, Buffer(share=0.2)).unserved
    for pool, total in ((hidden, 200), (shown, 2000)):
        advised = AdvisedPool(pool, spreads=False)
        advised.follow(0, {})
        samples = advised.report(STEP).to_pylist()
        assert sum(each["value"] for each in samples if each["metric"] != "state") == pytest.approx(total)


def test_packing_and_then_moving_each_lower_the_bill():
    rules = Buffer(share=0.3, spreads=True), Buffer(share=0.3), Buffer(share=0.3, merge=0.5)
    spread, packed, merged = (bill_of(pool_of(WAVE), rule) for rule in rules)
    assert spread.server_hours > packed.server_hours > merged.server_hours
    assert packed.moved == 0 < merged.moved


def test_the_advice_is_carried_out_and_the_rivals_are_held_to_its_costs():
    even, moving = outcomes(WAVE), outcomes(WAVE, drains=True, moves=True)
    assert moving["loadsel"].server_hours < even["loadsel"].server_hours
    assert moving["loadsel"].players_moved > 0
    for found in (even, moving):
        for rival in map(found.get, RIVALS):
            assert rival.shortage <= found["loadsel"].shortage
            assert rival.players_moved <= found["loadsel"].players_moved


@pytest.mark.parametrize("values", [{}, {"totals": True}])
def test_a_trace_with_no_sizes_has_no_recorded_fleet(values):
    assert "No action" not in outcomes(WAVE[:6], **values)


def test_a_match_server_stops_as_soon_as_it_is_free():
    found = outcomes([50] * 3 + [10] * 4, scenario=Scenario(followed=1), kind="session", totals=True)
    assert found["Buffer of 20%, packed"].server_hours == pytest.approx((3 * 60 + 3 * 12) / 6)


def test_hours_depend_neither_on_a_finer_step_nor_on_a_gap():
    def hours(load, **values):
        return outcomes(load, 30 * MINUTE, totals=True, **values)["Static peak capacity"].server_hours

    assert hours([250] * 9) == pytest.approx(hours([250] * 9, step="30m"), rel=0.1)
    assert hours([250] * 9 + [np.nan] * 20 + [250] * 9, step="30m") < 3 * 20 / 2


def test_a_vast_pool_runs_in_groups_at_the_same_price():
    chosen = settings(step="10m", horizon=["30m"], capacity=100, totals=True)
    [pool] = sized_pools(replay(series(WAVE * 300, STEP), chosen), chosen, 1)
    single = replace(pool, group=1, conditions=pool.conditions._replace(capacity=100.0, empty=0.5))
    grouped, exact = (bill_of(each, Buffer(share=0.3)).server_hours for each in (pool, single))
    assert pool.group > 1
    assert grouped == pytest.approx(exact, rel=0.005)
