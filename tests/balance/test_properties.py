from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadsel.balance.admission import water_fill
from loadsel.balance.checker import faults
from loadsel.balance.moves import max_flow
from loadsel.telemetry.batch import STATES
from tests.balance.driving import Game
from tests.balance.optimum import most_relief, problem

SEEDS = st.integers(0, 2**32)


@settings(max_examples=25)
@given(SEEDS)
def test_every_plan_for_a_random_fleet_passes_the_checker(seed):
    random = np.random.default_rng(seed)
    game = Game(
        moves=True,
        drains=True,
        boot="1m",
        shrink_after="1m",
        cooldown=f"{random.integers(1, 4)}m",
        move_budget=random.uniform(0.02, 1),
        max_servers=int(random.integers(2, 20)),
        kind=random.choice(["elastic"] * 4 + ["persistent", "session"]).item(),
    )
    names = np.array([f"s{number}" for number in range(random.integers(1, 9))])
    game.say("capacity", **{name: random.choice([0, 40, 100, 100, 250]) for name in names})
    load = random.uniform(0, random.choice([30, 150]), len(names))
    game.play(15, **dict(zip(names, load, strict=True)))
    for _ in range(10):
        load = np.abs(load + random.normal(0, random.choice([1, 30]), len(names)))
        heard = random.random(len(names)) < 0.75
        if len(names) > 2:
            game.say("state", **{random.choice(names[1:]): random.choice(STATES)})
        game.control(paused=frozenset({None} if random.random() < 0.1 else ()))
        game.play(**dict(zip(names[heard], load[heard], strict=True)))


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ({"amount": 110}, "destinations stay within their limits"),
        ({"amount": 500}, "only players who are there move"),
        ({"amount": 60}, "moves are within the budget"),
        ({"destination": "elsewhere"}, "players are conserved"),
        ({"server": "b", "destination": "a"}, "balance is no worse"),
    ],
)
def test_the_checker_catches_a_damaged_move(damage, fault):
    game = Game(moves=True)
    plan = game.play(a=110, b=10)
    damaged = replace(plan, actions=[plan.moves[0]._replace(**damage)])
    assert fault in faults(game.advisor._planner.pools[0], damaged)


@given(SEEDS)
def test_moves_relieve_as_much_as_the_optimum(seed):
    excess, room, budget, barred = problem(np.random.default_rng(seed))
    sent = max_flow(dict(excess), dict(room), budget, barred)
    assert sent.total() == most_relief(excess, room, budget, barred)
    assert not barred & sent.keys()
    for server, most in (excess | room).items():
        assert sum(players for route, players in sent.items() if server in route) <= most


@given(SEEDS)
def test_levelling_pours_everything_into_the_least_full(seed):
    load, limit, most = np.random.default_rng(seed).uniform(1, 100, (3, 6))
    poured = water_fill(load, limit, most.sum() / 3, most)
    fullness = (load + poured) / limit
    assert poured.sum() == pytest.approx(most.sum() / 3)
    assert fullness[poured > 1e-9].max() <= fullness[poured < most - 1e-9].min() + 1e-9
