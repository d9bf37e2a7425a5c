import json

import numpy as np
import pytest

from loadsel.advisor import Advisor
from loadsel.balance.admission import Admission
from loadsel.times import DAY, MINUTE
from tests.balance.driving import Game, moves, notes, weights


def test_logins_and_moves_go_where_there_is_room():
    plan = Game(moves=True, move_budget=0.5).play(a=120, b=70, c=10)
    assert weights(plan)["a"] == 0 < weights(plan)["b"] < weights(plan)["c"]
    [(source, destination, players)] = moves(plan)
    assert (source, destination) == ("a", "c")
    assert 20 <= players <= 25
    assert plan.moves[0].reason == "a has 120 players, over its limit of 100."


def test_equally_full_servers_share_logins_by_capacity():
    game = Game()
    game.say("capacity", a=300)
    assert weights(game.play(a=150, b=50)) == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.01)


def weights_after(before, growth):
    """Of two servers that have 50 players now, and had these at earlier minutes."""
    game, admission = Game(), Admission(MINUTE)
    for a, b in [*before, (50, 50)]:
        game.play(a=a, b=b)
        shares = admission.weights(
            game.now, game.advisor._planner.pools[0], np.zeros(2, bool), np.array(growth)
        )
    return shares


@pytest.mark.parametrize(
    ("before", "growth"),
    [
        ([(20 + n, 50) for n in range(30)], [0.0, 0]),
        ([(50, 50), *((90 - 2 * n, 50) for n in range(20))], [0.0, 0]),
        ([], [20.0, 0]),
    ],
    ids=["players pick it", "it has surges", "it is forecast to grow"],
)
def test_room_is_left_on_a_server_that_fills_by_itself(before, growth):
    assert weights_after([(50, 50)] * 30, [0.0, 0]) == pytest.approx([0.5, 0.5])
    assert weights_after(before, growth)[0] < 0.49


def test_a_silent_server_gets_nobody_and_blocks_nothing():
    game = Game(moves=True)
    game.play(5, a=110, b=70, quiet=0)
    plan = game.play(3, a=110, b=70)
    assert weights(plan) == {"a": 0, "b": 1, "quiet": 0}
    assert ("silent", "quiet") in notes(plan)


def test_nobody_is_moved_to_a_server_that_has_missed_a_report():
    game = Game(moves=True)
    game.play(5, a=70, b=80, gone=0)
    game.play(a=70, b=80)
    plan = game.play(a=110, b=80)
    assert {destination for _, destination, _ in moves(plan)} == {"b"} and ("silent", "gone") not in notes(
        plan
    )


def test_a_fresh_server_is_not_stampeded():
    game = Game(ramp="10m")
    old = {f"old{number}": 85 for number in range(9)}
    game.play(5, **old)
    shares = [weights(game.play(minutes, fresh=0, **old))["fresh"] for minutes in (1, 5, 6)]
    assert shares[0] <= 0.1 < shares[1] < shares[2]


def test_when_every_server_is_full_it_says_so_and_moves_nobody():
    plan = Game(moves=True).play(a=130, b=100)
    assert (moves(plan), plan.admission.sum()) == ([], 0)
    assert {("fits_nowhere", "a"), ("no_room", None)} <= notes(plan)


def test_a_move_keeps_its_id_and_comes_back_if_it_was_not_followed():
    game = Game(moves=True, cooldown="5m", move_budget=1)
    [first], [same], [again] = (game.play(minutes, a=120, b=10).moves for minutes in (1, 4, 1))
    assert first.id == same.id != again.id
    assert again.amount >= 20
    assert [a.id for a in game.snapshot.decisions if a.kind == "move"] == [first.id, again.id]


def test_a_move_that_was_followed_is_withdrawn():
    game = Game(moves=True)
    game.play(a=110, b=10)
    assert moves(game.play(a=80, b=40)) == []


def test_players_are_not_moved_straight_back():
    game = Game(moves=True, cooldown="1m")
    game.play(a=110, b=10)
    plan = game.play(5, a=10, b=110)
    assert (moves(plan), ("fits_nowhere", "b") in notes(plan)) == ([], True)


def test_a_tight_budget_goes_to_overload_before_a_draining_server():
    game = Game(moves=True, move_budget=0.1)
    game.say("state", old="draining")
    plan = game.play(old=80, hot=110, calm=10)
    assert [source for source, _, _ in moves(plan)] == ["hot", "old"]
    assert sum(players for _, _, players in moves(plan)) == 20


def test_a_pin_and_a_pause_stop_moves():
    game = Game(moves=True)
    game.control(pins=frozenset({"a"}))
    held = game.play(a=120, b=10)
    assert moves(held) == []
    game.control(pins=frozenset(), paused=frozenset({None}))
    paused = game.play(a=520, b=10)
    assert (paused.actions, paused.desired) == ([], held.desired)
    game.control(paused=frozenset())
    assert moves(game.play(a=520, b=10))


def test_a_restart_keeps_ids_controls_and_the_log():
    game = Game(moves=True, min_servers=5)
    game.control(pins=frozenset({"c"}))
    before, log = game.play(a=120, b=10, c=10), game.snapshot.decisions
    state = game.advisor._planner.state()
    stored = json.loads(json.dumps(state, default=np.ndarray.tolist, allow_nan=False))
    stored["sizers"]["0"]["margin"] = state["sizers"]["0"]["margin"]
    game.advisor = Advisor(game.advisor.settings)
    game.advisor._planner.restore(stored)
    after = game.play(c=10, b=10, a=120)
    assert [action.id for action in after.actions] == [action.id for action in before.actions]
    assert (game.snapshot.decisions, game.snapshot.controls.pins) == (log, {"c"})


def test_advice_from_a_clock_that_ran_ahead_holds_nothing_up():
    ahead, game = Game(moves=True), Game(moves=True)
    ahead.now += 365 * DAY
    ahead.play(a=10, b=120)
    game.advisor._planner.restore(ahead.advisor._planner.state())
    assert [move.issued < ahead.now for move in game.play(a=120, b=10).moves] == [True]


def test_booting_lapses_after_the_boot_time_of_the_servers_own_pool():
    game = Game(boot="1m", pools={"default": {"boot": "5m"}})
    game.say("state", b="booting")
    assert [weights(game.play(minutes, a=50, b=0))["b"] > 0 for minutes in (6, 1)] == [False, True]


@pytest.mark.parametrize(("other", "fits"), [(95, False), (40, False), (0, True)])
def test_fits_nowhere_depends_on_room_and_not_on_the_budget_or_a_standing_move(other, fits):
    game = Game(moves=True)
    said = [("fits_nowhere", "a") in notes(game.play(a=180, b=other)) for _ in range(3)]
    assert said == [not fits] * 3
