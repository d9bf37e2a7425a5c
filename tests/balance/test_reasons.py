import math
from pathlib import Path

import numpy as np
import pytest

from loadsel.balance.reasons import SENTENCES
from loadsel.wording import counted
from tests.balance.driving import Game


@pytest.mark.parametrize(
    ("count", "text"), [(0, "0 players"), (0.4, "0.4 players"), (1.0, "1 player"), (1234.4, "1,234 players")]
)
def test_counts_read_as_english(count, text):
    assert counted(count, "player") == text


def test_a_pool_of_one_needs_one_server():
    [drain] = Game(drains=True).play(30, a=5, b=1).drains
    assert drain.reason == "The pool needs 1 server, and b is among its emptiest, with 1 player."


@pytest.mark.parametrize(("load", "capacity", "shown"), [(0.4, 0.8, "0.8"), (412, 497.8333, "498")])
def test_figures_have_three_digits(load, capacity, shown):
    [scale] = Game(totals=True, capacity=capacity).play(all=load).actions
    assert scale.reason.startswith(f"Load is {load}")
    assert scale.reason.endswith(f"of {shown} each.")


def test_a_standing_action_keeps_its_id_and_gives_the_latest_figures():
    game = Game(moves=True, move_budget=0.5)
    [first], [later] = (game.play(a=load, b=10).moves for load in (130, 115))
    assert (later.id, later.reason) == (first.id, "a has 115 players, over its limit of 100.")

    game = Game(totals=True, max_servers=4)
    [first], [later] = (game.play(all=load).actions for load in (900, 1950))
    assert later.id == first.id
    assert later.reason == f"The pool needs {later.figures['needed']:.0f} servers, but its maximum allows 4."
    assert game.snapshot.decisions == (first,), "the log keeps what was issued"


def test_a_reason_cites_a_forecast_only_once_one_has_been_checked():
    game = Game(totals=True)
    [scale] = game.play(all=250).actions
    assert scale.reason == "Load is 250, or 375 with a margin, which takes 4 servers of 100 each."
    *_, plan = (game.play(all=250 + 20 * minute) for minute in range(10))
    assert plan.actions[0].rule == "forecast"


def test_a_wait_before_shrinking_says_what_is_needed_now():
    game = Game(totals=True, max_hold="0s")
    before = game.play(30, all=950).desired
    why = game.play(3, all=450).to_dict()["why"]
    assert (why["rule"], why["figures"]["servers"]) == ("shrink_after", before)
    assert why["figures"]["needed"] < before
    assert why["reason"].endswith(f"needed {before} within the last 10m, so it waits before it shrinks.")


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_of_every_size_add_up(seed):
    game, random = Game(spare="10%", max_shrink=1), np.random.default_rng(seed)
    for level in np.repeat(random.uniform(0, 110, 6), 10):
        why = game.play(**{name: min(100, level) for name in "abcdef" if random.random() < 0.8}).size.reason
        figures = why.figures
        assert why.text().count(". ") == 0
        assert figures["servers"] == game.plans[-1].desired
        if "demand" in figures:
            assert figures["needed"] == math.ceil(figures["demand"] / figures["capacity"] - 1e-9)
            assert figures["servers"] == figures["needed"] + figures.get("extra", 0)


def test_a_name_is_never_taken_for_a_field():
    [drain] = Game(drains=True).play(30, **{"a": 5, "{load}": 1}).drains
    assert "and {load} is among" in drain.reason


def test_the_manual_lists_every_rule():
    table = (Path(__file__).parents[2] / "docs" / "advice.md").read_text().partition("## Why")[2]
    assert [rule for rule in SENTENCES if f"`{rule}`" not in table] == []
