import numpy as np
import pytest

from loadsel.balance.learned_capacity import breaching_load
from loadsel.balance.warnings import Limited, time_to_breach
from loadsel.errors import InputError
from loadsel.forecast.stream import Forecast
from loadsel.telemetry.batch import make_batch
from loadsel.times import MINUTE
from tests.balance.driving import Game, notes
from tests.support import settings


def test_the_time_to_a_breach_lies_on_a_line_through_the_forecasts():
    path = np.array([[40.0, 60], [20, 30], [60, 60]])
    forecast = Forecast(
        0, np.array([10, 30]) * MINUTE, np.arange(3), path[:, 0], path, path, path, accuracy=None
    )
    within = time_to_breach(0, Limited("tick_ms", np.full(4, 50), np.array([30, 20, 55, 70]), forecast), [])
    np.testing.assert_array_equal(within, [20 * MINUTE, np.nan, 0, 0])


def test_a_warning_lasts_until_even_the_upper_bound_is_safe():
    median, upper = np.full((2, 1), 40.0), np.full((2, 1), 52.0)
    forecast = Forecast(
        0, np.array([60 * MINUTE]), np.arange(2), median[:, 0], median, median, upper, accuracy=None
    )
    within = time_to_breach(0, Limited("tick_ms", np.full(2, 50), median[:, 0], forecast), warned=[1])
    np.testing.assert_allclose(within, [np.nan, 50 * MINUTE])


def test_a_limit_on_load_is_a_head_count():
    plan = Game(limit=["players=60"]).play(a=70, b=10)
    assert (plan.warnings, plan.limits.tolist()) == ([("a", "players", 60, 0, None)], [60, 60])


def test_a_limit_needs_no_capacity_and_names_the_crowded_zone():
    game = Game(capacity=None, limit=["tick_ms=50"])
    zones = make_batch(
        server="a", zone=["town", "lair"], metric="players", time=game.now + MINUTE, value=[5, 70]
    )
    game.advisor.ingest(zones)
    game.say("tick_ms", a=55, b=10)
    plan = game.play(b=10)
    assert plan.warnings == [("a", "tick_ms", 50, 0, "lair")]
    assert (plan.desired, notes(plan)) == (None, {("no_capacity", None)})


def test_the_head_count_of_a_breach_is_learned_and_then_advises():
    game = Game(capacity=None, limit=["tick_ms=50"])
    for minute in range(62):
        players = 200 + 5 * minute
        game.say("tick_ms", a=players / 8, b=10)
        plan = game.play(a=players, b=80)
    assert plan.limits == pytest.approx([400, np.nan], nan_ok=True)
    assert plan.admission.tolist() == [0, 1]
    assert game.advisor._planner.state()["head_counts"] == {"learned": [["a", 400]]}


@pytest.mark.parametrize("rate", [0.03, 0.6])
def test_breaches_that_ignore_load_teach_no_head_count(rate):
    random = np.random.default_rng(0)
    found = breaching_load(random.uniform(0, 500, (50, 1000)), random.random((50, 1000)) < rate)
    assert np.isnan(found).all()


@pytest.mark.parametrize("limit", ["tick_ms", "tick_ms=fast", "=50", "tick_ms=nan", "tick_ms=-1", "tps<=18"])
def test_a_bad_limit_is_explained(limit):
    with pytest.raises(InputError, match=r"limit: .* as in tick_ms=50"):
        settings(limit=[limit])


def test_a_short_rise_is_not_projected_over_days_but_a_near_breach_is_foreseen():
    game, noise = Game(horizon=["10m", "4d"]), np.random.default_rng(0).normal(0, 1, 40)
    # A straight line through either server's readings passes the capacity of 100 well within four days.
    for minute, jitter in enumerate(noise):
        game.play(far=40 + 0.2 * minute + jitter, near=58 + minute)
    assert not any(warning.server == "far" for plan in game.plans for warning in plan.warnings)
    assert [(w.server, 0 < w.within <= 10 * MINUTE) for w in game.plans[-1].warnings] == [("near", True)]


def test_a_server_with_no_capacity_does_not_borrow_its_neighbours():
    game = Game(capacity=None)
    game.say("capacity", small=50)
    plan = game.play(2, small=10, large=400)
    assert dict(zip(plan.servers, plan.limits, strict=True))["small"] == 50
    assert np.isnan(plan.limits).sum() == 1
    assert ("unknown_capacity", "large") in notes(plan)


def test_a_capacity_can_be_set_for_one_server():
    game = Game(capacities={"large": 500})
    game.say("capacity", large=50)
    assert game.play(2, large=400, small=10).limits.tolist() == [500, 100]


def test_a_lower_limit_warns_and_teaches_a_head_count():
    game, warned_at = Game(capacity=None, limit=["tps<18"]), None
    for minute in range(62):
        players = 200 + 5 * minute
        game.say("tps", a=min(20, 7200 / players))
        plan = game.play(a=players)
        warned_at = warned_at or (minute > 2 and plan.warnings and players)
    assert [breach[1:4] for breach in plan.warnings] == [("tps", 18, 0)]
    assert 300 < warned_at < 400
    assert plan.limits == pytest.approx([400], abs=5)


def test_one_server_that_empties_at_a_stroke_is_noted_until_it_refills():
    game, others = Game(kind="persistent"), dict.fromkeys("bcdefgh", 80)
    assert not game.play(20, a=60, **others).has_drop
    assert ("load_drop", "a") in notes(game.play(3, a=0, **others))
    assert not game.play(a=50, **others).has_drop
