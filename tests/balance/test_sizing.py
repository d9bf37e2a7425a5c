import numpy as np
import pytest

from loadsel.balance.margin import Margin
from loadsel.balance.plan import Floor
from loadsel.times import MINUTE
from tests.balance.driving import Game, notes, weights


def test_it_grows_at_once_and_shrinks_only_after_a_wait():
    game = Game(totals=True, shrink_after="10m")
    game.play(20, all=950)
    grown = game.play(all=1150).desired
    assert grown >= 12
    assert game.play(8, all=950).desired >= grown
    assert game.play(70, all=950).desired == 10


def test_it_orders_servers_before_a_steady_rise_needs_them():
    game, rise = Game(totals=True, capacity=10, boot="5m"), 1000 + 20 * np.arange(60)
    sizes = np.array([game.play(all=load).desired for load in rise])
    assert (10 * sizes[30:-6] >= rise[36:]).all()


def test_oscillating_load_does_not_flap_the_size():
    game = Game(totals=True)
    sizes = [game.play(all=1000 + 150 * (-1) ** (minute // 2)).desired for minute in range(120)]
    turns = np.sign(np.diff(sizes[20:]))
    assert np.count_nonzero(np.diff(turns[turns != 0])) <= 4


def test_a_new_pool_is_sized_from_its_first_sample_but_not_shrunk():
    game = Game()
    plan = game.play(a=5, b=5, c=5)
    assert (plan.desired, notes(plan)) == (3, {("learning", None)})
    assert game.play(30, a=5, b=5, c=5).desired == 1


def test_bounds_hold_and_the_maximum_is_reported():
    plan = Game(totals=True, max_servers=4).play(all=950)
    assert (plan.desired, ("at_max", None) in notes(plan)) == (4, True)
    assert Game(totals=True, min_servers=7).play(all=10).desired == 7


def test_with_all_input_cut_at_peak_it_holds_and_says_why():
    game = Game(drains=True)
    before = game.play(30, a=90, b=90, c=90)
    after = game.play(90)
    assert (before.blind, after.blind, after.desired) == (False, True, before.desired)
    assert "Nothing in the pool is reporting" in after.notes[0].text


def test_blindness_suspends_departures():
    game = Game()
    game.play(30, a=90, b=90, c=10)
    plan = game.play(30, c=10)
    assert (plan.blind, plan.servers, plan.desired) == (True, ["a", "b", "c"], 3)
    assert not game.play(a=90, b=90, c=10).blind


def test_one_lost_server_departs_without_blinding_the_pool():
    game = Game(max_hold="10m")
    game.play(5, a=60, b=60, c=50)
    assert game.play(5, a=60, b=60).servers == ["a", "b", "c"]
    assert game.play(10, a=60, b=60).servers == ["a", "b"]
    assert not any(plan.blind for plan in game.plans)


def test_stopping_the_server_of_the_last_few_players_does_not_blind_the_pool():
    game = Game()
    game.play(20, a=3, b=0)
    assert not game.play(20, b=0).blind


def test_a_crash_is_not_taken_for_falling_demand():
    game = Game(totals=True)
    before = game.play(30, all=950)
    crashed = game.play(25, all=20)
    assert crashed.desired >= before.desired


@pytest.mark.parametrize("bad", [np.nan, np.inf, -5, 1e300])
def test_a_bad_reading_reaches_no_advice(bad):
    game = Game(moves=True)
    before = game.play(20, a=50, b=60)
    game.say("capacity", a=bad)
    after = game.play(a=bad, b=60)
    assert after.desired == before.desired
    assert np.isfinite(after.admission).all()


def test_one_wild_capacity_neither_shrinks_the_pool_nor_draws_its_logins():
    game = Game()
    game.say("capacity", a=2**32 - 1)
    plan = game.play(35, a=80, b=80, c=80)
    assert (plan.desired, weights(plan)["a"]) == (3, pytest.approx(1 / 3))


def test_booting_servers_count_and_draining_ones_do_not():
    game = Game(min_servers=3)
    game.say("state", b="draining", c="booting")
    plan = game.play(a=50, b=50)
    assert (plan.current, plan.desired, weights(plan)) == (2, 3, {"a": 1, "b": 0, "c": 0})
    assert [(action.kind, action.amount) for action in plan.actions] == [("scale", 3)]


def test_drains_name_the_emptiest_removable_servers_and_stay_with_them():
    game = Game(drains=True)
    game.say("state", a="pinned")
    first = game.play(35, a=1, b=10, c=20, d=90)
    assert [drain.server for drain in first.drains] == ["b", "c"]
    assert weights(first)["b"] == 0
    later = game.play(a=1, b=50, c=20, d=49)
    assert {drain.id for drain in later.drains} == {drain.id for drain in first.drains}


def test_a_big_server_is_not_drained_if_the_small_ones_cannot_cope():
    game = Game(drains=True)
    game.say("capacity", big=1000, a=100, b=100)
    plan = game.play(35, big=70, a=90, b=90)
    assert "big" not in [drain.server for drain in plan.drains]


def test_a_floor_starts_one_boot_early_and_ends_by_itself():
    game = Game(totals=True, boot="5m")
    game.control(floors=(Floor("default", 40, game.now + 10 * MINUTE, game.now + 20 * MINUTE),))
    assert [game.play(minutes, all=50).desired for minutes in (4, 1, 14, 1)] == [1, 40, 40, 1]


def test_a_persistent_pool_gets_no_size_and_no_weights_unless_allowed():
    plan = Game(kind="persistent").play(a=50, b=10)
    assert (plan.desired, plan.admission) == (None, None)
    assert Game(kind="persistent", admission=True).play(a=50, b=10).admission.sum() == pytest.approx(1)


def test_a_session_pool_counts_matches_and_keeps_some_ready():
    plan = Game(kind="session", min_ready=3).play(a=10, b=8, c=0)
    assert (plan.desired, plan.servers) == (5, [])


@pytest.mark.parametrize("shortage", [0.001, 0.01])
def test_the_margin_delivers_the_shortage_that_was_asked_for(shortage):
    margin, unserved, demand = Margin(), 0, 1000 + 50 * np.random.default_rng(0).standard_t(5, 6000)
    for actual in demand:
        unserved += max(actual - 1000 - 100 * margin.spreads(shortage), 0)
        margin.score(actual, 1000, 100, None)
    assert unserved / demand.sum() == pytest.approx(shortage, rel=0.25)


def test_a_restart_does_not_cut_the_wait_short():
    before, after = Game(totals=True), Game(totals=True)
    before.play(20, all=950)
    after.advisor._planner.restore(before.advisor._planner.state())
    after.now = before.now
    assert [after.play(minutes, all=450).desired for minutes in (5, 20)] == [10, 5]


@pytest.mark.parametrize(("minutes", "crashed"), [(20, 10), (3, 1)], ids=["blind", "learning"])
def test_replacing_crashed_servers_does_not_raise_the_size_again_and_again(minutes, crashed):
    game, running = Game(), {f"old{number}": 50 for number in range(10)}
    game.play(minutes, **running)
    running = dict(list(running.items())[crashed:])
    size = game.play(3, **running).desired  # the first replacements are booting
    for minute in range(4):  # a scaler keeps as many running as it is told to
        running |= {f"new{minute}-{number}": 0 for number in range(size - len(running))}
        plan = game.play(**running)
        size = plan.desired
    assert (size, plan.blind) == (10, crashed == 10)
    assert not (plan.blind and plan.actions), "to hold is not to scale down"


def test_a_leap_in_load_does_not_order_many_times_what_it_needs():
    game = Game(totals=True)
    game.play(20, all=1000)
    assert 100 <= game.play(3, all=10_000).desired <= 200


def test_totals_of_a_session_pool_are_added_up():
    assert Game(kind="session", totals=True, max_servers=100).play(east=100, west=50).desired == 150


def test_a_floor_that_ends_during_a_pause_does_not_linger():
    game = Game(totals=True)
    before = game.play(all=250).desired
    floor = Floor("default", 40, game.now, game.now + 3 * MINUTE)
    game.control(paused=frozenset({None}), floors=(floor,))
    assert [game.play(2, all=250).desired for _ in range(2)] == [40, before]


def test_a_learning_pool_of_unknown_size_does_not_shrink():
    game = Game(totals=True, shrink_after="1m")
    sizes = [game.play(all=load).desired for load in range(2000, 1250, -50)]
    assert game.plans[-1].is_lower_bound
    assert sizes == sorted(sizes)


@pytest.mark.parametrize("capacity", [100, None])
def test_a_floor_needs_neither_samples_nor_a_capacity(capacity):
    game = Game(capacity=capacity, boot="5m")
    game.control(floors=(Floor("default", 40, game.now + 10 * MINUTE, game.now + 20 * MINUTE),))

    def sizes(minute):
        return [plan.desired for plan in game.advisor.cycle(game.now + minute * MINUTE).plans]

    assert [sizes(4), sizes(5)] == [[], [40]]
    game.say("players", a=50)
    assert sizes(6) == [40]


def test_the_return_from_a_crash_does_not_widen_the_margin():
    def size_after(crashed):
        game = Game(totals=True, capacity=10)
        game.play(40, all=950)
        game.play(4, all=crashed)
        return game.play(90, all=950).desired

    assert size_after(crashed=0) <= size_after(crashed=950) + 1
