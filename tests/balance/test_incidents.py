"""Bad days, in a fleet that does as it is told."""

from datetime import timedelta

import pytest

from loadsel import Advisor, backtest
from loadsel.times import DAY, MINUTE
from tests.balance.driving import Game
from tests.balance.fleet import BOOT, DEMAND, START, Fleet

ALARMS = {"blind", "load_drop", "no_room"}
NEEDED = 19


def is_steady(fleet):
    return not fleet.locked_out and not fleet.notes & ALARMS and set(fleet.sizes) <= {NEEDED, NEEDED + 1}


@pytest.mark.parametrize("seed", range(2))
def test_a_calm_day_is_steady(seed):
    assert is_steady(Fleet(seed).run(60))


@pytest.mark.parametrize(("factor", "boots"), [(1.33, 2), (2, 3), (4, 4)])
def test_demand_that_full_servers_hide_is_found_and_then_fitted(factor, boots):
    fleet = Fleet().run(120, factor * DEMAND)
    assert 0 < fleet.locked_out <= boots * BOOT
    assert max(fleet.sizes) <= 2.1 * factor * NEEDED
    assert fleet.sizes[-1] <= 1.3 * factor * NEEDED


@pytest.mark.parametrize("state", ["ready", "draining"])
def test_seats_that_nobody_can_take_do_not_hide_that_a_pool_is_full(state):
    def with_a_closed_server(sent):
        return [*sent[-1], sent[-1][0] | {"server": "closed", "players": 0, "state": state}]

    fleet = Fleet().run(30, 2 * DEMAND, with_a_closed_server)
    assert fleet.locked_out <= 2 * BOOT


def test_one_full_server_does_not_hide_an_outage_of_the_rest():
    game = Game()
    before = game.play(20, a=100, b=80, c=80, d=80).desired
    plan = game.play(20, a=100, b=0, c=0, d=0)
    assert (plan.desired, plan.size.reason.rule) == (before, "outage")


def test_a_server_of_unknown_capacity_does_not_hide_that_a_pool_is_full():
    game = Game(capacity=None)
    game.say("capacity", a=100, b=100)
    size = game.play(12, a=100, b=100, c=100).size
    assert (size.servers, size.reason.rule) == (6, "full")


def test_a_pool_that_is_full_for_want_of_a_server_does_not_double():
    fleet = Fleet().run(30, 1800)
    fleet.crash(1)
    assert max(fleet.run(20, 1805).sizes) <= NEEDED + 2


def test_a_full_pool_that_nobody_scales_does_not_ask_for_ever_more():
    fleet, sizes = Fleet(), []
    running = dict(fleet.ready_at)
    for _ in range(60):
        sizes += fleet.run(1, 10 * DEMAND).sizes
        fleet.ready_at = dict(running)
    assert len(running) < max(sizes) <= 2 * len(running) + 1


@pytest.mark.parametrize("declared", [False, True])
def test_an_outage_is_noted_and_everyone_finds_a_seat_afterwards(declared):
    patch = {"kind": "patch", "start": START + timedelta(minutes=195), "lasts": "90m"}
    fleet = Fleet(events=[patch] * declared).run(90, 0)
    assert "load_drop" in fleet.notes
    assert min(fleet.sizes) >= NEEDED
    assert not fleet.run(30).locked_out
    assert not fleet.plan.has_drop


def test_a_fall_that_outlasts_the_hold_is_believed():
    fleet = Fleet(max_hold="30m").run(60, DEMAND / 2)
    assert fleet.sizes[20] >= NEEDED
    assert fleet.sizes[-1] <= 0.7 * NEEDED


def test_the_size_falls_no_faster_than_it_may():
    sizes = Fleet(max_hold="0s", max_shrink=2).run(45, DEMAND / 4).sizes
    assert 0 < max(before - after for before, after in zip(sizes, sizes[10:], strict=False)) <= 2


@pytest.mark.parametrize(("spare", "more"), [(1, 1), ("25%", 5)])
def test_spare_servers_cover_a_crash(spare, more):
    fleet = Fleet(spare=spare)
    assert fleet.sizes[-1] == NEEDED + more
    fleet.crash(more)
    assert not fleet.run(20).locked_out


def test_crashed_servers_are_replaced_once():
    fleet = Fleet()
    fleet.crash(6)
    fleet.run(60)
    assert fleet.locked_out <= 2 * BOOT
    assert fleet.sizes[-1] <= NEEDED + 1


@pytest.mark.parametrize(("each_minute", "minutes"), [(19, 1), (2, 10), (1, 60)])
def test_new_names_change_nothing(each_minute, minutes):
    fleet = Fleet()
    for minute in range(minutes + 15):
        fleet.rename(each_minute * (minute < minutes))
        assert is_steady(fleet.run(1))


def test_a_replay_of_a_redeploy_asks_for_no_more_than_run():
    rows = [
        {"timestamp": START + timedelta(minutes=minute), "server": f"{minute >= 180}-{n}", "players": 70}
        for minute in range(0, 360, 5)
        for n in range(4)
    ]
    assert set(backtest(rows, capacity=100).capacity["desired"].to_pylist()) == {3, 4}


@pytest.mark.parametrize(
    "delivered",
    [
        lambda sent: sent[-3],
        lambda sent: [] if len(sent) % 4 else [row for rows in sent[-4:] for row in rows],
    ],
    ids=["late", "in batches"],
)
def test_slow_deliveries_are_not_silence(delivered):
    fleet = Fleet().run(15, delivered=delivered)
    assert is_steady(fleet.run(40, delivered=delivered))
    assert fleet.plan.admission.sum() == pytest.approx(1)


def test_servers_that_run_on_unheard_keep_their_place():
    fleet = Fleet(max_hold="30m").run(100, delivered=lambda sent: sent[-1][8:])
    assert (fleet.locked_out, "silent" in fleet.notes) == (0, True)
    assert NEEDED <= min(fleet.sizes) <= max(fleet.sizes) <= NEEDED + 2


def test_the_first_servers_to_return_after_days_of_silence_do_not_shrink_the_pool():
    game = Game(step="5m", horizon=["15m"])
    before = game.play(90, **dict.fromkeys("abcdefgh", 80)).desired
    for _ in range(3):
        game.now += DAY
        assert game.play().blind
    assert game.play(2, a=80).desired >= before


def test_an_empty_server_does_not_wait_for_the_silent_ones_for_ever():
    game = Game(step="1h", horizon=["1h"])
    for hour in range(60):
        game.now += 59 * MINUTE
        plan = game.play(idle=0, **dict.fromkeys("abcd" * (hour < 30), 80))
        assert plan.blind or not 33 <= hour < 53
    assert (plan.blind, plan.demand) == (False, 0)


@pytest.mark.parametrize(("closed", "is_held"), [(480, False), (30, True)], ids=["closure", "restart"])
def test_a_daily_dip_is_held_only_if_players_usually_come_straight_back(closed, is_held):
    advisor = Advisor(capacity=100, totals=True)
    advisor.refit_job = lambda: None
    players = {
        minute: 1850 * (not 600 < minute % 1440 <= 600 + closed) for minute in range(0, 4 * 1440 + 620, 5)
    }
    advisor.observe(
        [
            {"timestamp": START + timedelta(minutes=at), "server": "all", "players": n}
            for at, n in players.items()
        ]
    )
    assert advisor.advise().plans[0].has_drop == is_held
