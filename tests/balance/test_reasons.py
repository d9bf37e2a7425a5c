import pytest

from loadsel.wording import counted
from tests.balance.driving import Game


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 players"), (0.4, "0.4 players"), (1.0, "1 player"), (1234.4, "1,234 players")]
)
def test_counts_read_as_english(count, text):
    assert counted(count, "player") == text


def test_a_pool_of_one_needs_one_server():
    [drain] = Game(drains=True).play(30, a=5, b=1).drains
    assert drain.reason == "The pool needs 1 server, and b is among its emptiest."


@pytest.mark.parametrize(("load", "capacity", "shown"), [(0.4, 0.8, "0.8"), (412, 497.8333, "498")])
def test_figures_have_three_digits(load, capacity, shown):
    [scale] = Game(totals=True, capacity=capacity).play(all=load).actions
    assert scale.reason.startswith(f"Load is {load}")
    assert scale.reason.endswith(f"A server carries {shown}.")


def test_a_standing_action_keeps_its_id_and_gives_the_latest_figures():
    game = Game(moves=True, move_budget=0.5)
    [first], [later] = (game.play(a=load, b=10).moves for load in (130, 115))
    assert (later.id, later.reason) == (first.id, "a has 115 players, over its limit of 100.")

    game = Game(totals=True, max_servers=4)
    [first], [later] = (game.play(all=load).actions for load in (900, 950))
    assert (later.id, later.reason[:11]) == (first.id, "Load is 950")
    assert game.snapshot.decisions == (first,), "the log keeps what was issued"


def test_a_reason_cites_a_forecast_only_once_one_has_been_checked():
    game = Game(totals=True)
    [scale] = game.play(all=250).actions
    assert scale.reason.startswith("Load is 250, or 375 with a margin for the lack of history.")
    *_, plan = (game.play(all=250 + 20 * minute) for minute in range(10))
    assert "is forecast to be up to" in plan.actions[0].reason
