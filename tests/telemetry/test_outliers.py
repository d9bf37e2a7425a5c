import numpy as np
import pytest

from loadsel.telemetry.store import TelemetryStore
from loadsel.times import MINUTE
from tests.balance.driving import Game, notes, weights
from tests.support import MONDAY, readings, series, settings
from tests.telemetry.test_store import filled, history_of

CALM = {"a": 50, "b": 60, "c": 70}


def skipped(game):
    return game.advisor._store.skipped["implausible_load"]


@pytest.mark.parametrize(
    ("values", "wild"),
    [({}, 65_535), ({}, 2**32 - 1), ({"totals": True}, 1e9), ({"capacity": None, "limit": ["x=1"]}, 1e9)],
)
def test_a_wild_reading_does_no_more_than_a_missing_one(values, wild):
    wrong, missing = Game(**values), Game(**values)
    for game, said in ((wrong, {"a": wild}), (missing, {})):
        game.play(20, **CALM)
        game.play(4, **said, b=60, c=70)
        game.play(5, **CALM)
    assert skipped(wrong) == 4
    assert [plan.desired for plan in wrong.plans] == [plan.desired for plan in missing.plans]
    assert np.array_equal(wrong.snapshot.pool_forecast.upper, missing.snapshot.pool_forecast.upper)


def test_a_surge_and_an_overload_are_believed_at_once():
    game = Game()
    game.play(20, a=0, b=1, c=2)
    plan = game.play(a=1500, b=1, c=2)
    assert (plan.load, weights(plan)["a"], plan.warnings[0].server) == (1503, 0, "a")
    assert game.play(a=7500, b=7500, c=7500).desired >= 225


def test_a_sum_or_a_queue_may_leap_from_nothing_at_a_launch():
    sums, queues = Game(totals=True), Game(queue="waiting")
    for players in (3, 3, 400_000):
        queues.say("waiting", a=players)
        plans = sums.play(all=players), queues.play(a=0)
    assert [plan.load for plan in plans] == [400_000] * 2


@pytest.mark.parametrize(("reading", "accepted"), [(30_000, True), (2**32 - 1, False)])
def test_a_server_that_insists_is_believed_within_reason(reading, accepted):
    game = Game()
    game.play(5, **CALM)
    assert ("silent", "a") in notes(game.play(3, **CALM | {"a": reading}))
    assert (game.play(13, **CALM | {"a": reading}).load > reading) == accepted


@pytest.mark.parametrize(
    ("values", "loads", "wild"),
    [
        ({"capacity": 100}, [50, 60, 65_535, 55], 1),
        ({"capacity": 100}, [2**32 - 1], 1),
        ({"capacity": 100}, [4e6, 4e6, 0], 0),
        ({"capacity": 100}, [0, 0, 0, 0, 1000, 15_000, 200_000], 0),
        ({"capacity": 100, "load": "online"}, [2**32 - 1], 1),
        ({"load": "online"}, [0, 0, 0, 1e12], 1),
        ({"load": "online"}, [2**32 - 1], 1),
        ({"load": "bytes"}, [1e12, 2e12, 0], 0),
    ],
)
def test_a_pools_first_readings_are_judged_by_each_other(values, loads, wild):
    store = TelemetryStore(settings(**values))
    store.append(series(loads, MINUTE, metric=store.settings.load))
    assert store.skipped["implausible_load"] == wild


def test_history_keeps_a_doubted_reading_apart():
    store = filled(series([50, 65_535, 55], MINUTE), steps=3, capacity=100)
    rows = history_of(store).to_pydict()
    assert (rows["players"], rows["doubted_load"]) == ([50, None, 55], [None, 65_535, None])
    assert store.history.signals == []


@pytest.mark.parametrize("restarts", [False, True])
def test_a_pool_that_is_empty_still_doubts(restarts):
    store = filled(series([0, 0], MINUTE), steps=2, capacity=100)
    if restarts:
        state, store = store.state(), TelemetryStore(store.settings)
        store.restore(state)
    store.append(readings(MONDAY + 3 * MINUTE, a=65_535))
    assert store.skipped["implausible_load"] == 1


def test_neither_a_wild_capacity_nor_a_long_silence_earns_belief():
    game = Game()
    game.say("capacity", a=100, b=100, c=2**31 - 1)
    game.play(5, **CALM)
    game.play(20, b=60, c=70)
    game.play(2, **CALM | {"a": 65_535})
    game.play(20, **CALM)
    game.play(2, **CALM | {"a": 65_535})
    assert skipped(game) == 4
