"""Pools that may drain fill few servers, and move players only where that stops a server."""

import numpy as np
import pytest

from loadsel.balance.drains import worth_emptying
from tests.balance.driving import Game, moves, weights


def test_logins_go_to_the_fullest_server_with_room():
    plan = Game(drains=True).play(3, full=100, busy=80, thin=20)
    assert weights(plan) == {"full": 0, "busy": 1, "thin": 0}
    assert not plan.warnings, "it was meant to fill"


def test_a_drained_server_is_still_listed_as_leaving_once_it_says_that_it_drains():
    game = Game(drains=True)
    assert game.play(40, a=60, b=3).leaving == [("b", False, 3, game.now)]
    game.say("state", b="draining")
    assert game.play(a=60, b=0).leaving == [("b", True, 0, read_at := game.now)]
    assert game.play(a=60).leaving == [("b", True, 0, read_at)]
    assert not game.play(5, a=60).leaving


def test_a_pool_that_may_not_drain_keeps_even_weights():
    shares = weights(Game().play(3, busy=80, thin=20))
    assert 0 < shares["busy"] < shares["thin"]


def test_logins_that_will_not_fit_before_the_next_reports_go_to_the_next_server():
    shares = weights(Game(drains=True, session="5m").play(3, a=99, b=60, c=30))
    assert shares["a"] > 0 and shares["b"] > 0 and shares["c"] == 0


def test_a_fresh_server_fills_over_the_ramp():
    game, full = Game(drains=True, session="10m"), dict.fromkeys("abc", 100)
    game.play(5, **full)
    shares = weights(game.play(x=1, y=0, **full))
    assert shares["y"] > 0.2


def test_a_server_that_was_seen_past_its_limit_keeps_headroom():
    game = Game(drains=True, min_servers=2)
    assert weights(game.play(3, popular=85, other=50))["popular"] == 1
    assert game.play(2, popular=112, other=50).warnings
    assert weights(game.play(popular=85, other=50))["popular"] == 0


def test_a_limit_that_no_server_enforces_is_not_filled_to_the_brim():
    shares = weights(Game(drains=True, capacity=200, limit=["players=100"]).play(3, a=93, b=50))
    assert shares == {"a": 0, "b": 1}


@pytest.mark.parametrize(("other", "share"), [(20, 0), (100, 1)])
def test_a_lagging_server_gets_logins_only_if_no_other_has_room(other, share):
    game = Game(drains=True, limit=["tick_ms=50"])
    game.say("tick_ms", lagging=70)
    assert weights(game.play(lagging=80, other=other))["lagging"] == share


@pytest.mark.parametrize(("load", "moved"), [(70, 0), (20, 20)])
def test_only_a_thin_server_is_emptied_by_moves(load, moved):
    game = Game(drains=True, moves=True, move_budget=1)
    game.say("state", old="draining")
    assert sum(players for *_, players in moves(game.play(old=load, a=10, b=10))) == moved


def test_a_server_that_will_be_needed_again_is_not_emptied():
    game = Game(drains=True)
    game.play(a=50, b=20, c=10)
    [pool], leaving = game.advisor._planner.pools, np.array([False, True, True])
    emptied = [worth_emptying(pool, leaving, coming).sum() for coming in (90, 150, 250)]
    assert emptied == [2, 1, 0]
