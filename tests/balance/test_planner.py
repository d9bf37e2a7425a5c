import pytest

from loadsel.engine import Engine
from loadsel.times import MINUTE
from tests.support import MONDAY, readings, settings


def steady(minutes, **loads):
    engine = Engine(settings(step="1m", capacity=100, moves=True))
    for minute in range(minutes):
        engine.ingest(readings(MONDAY + minute * MINUTE, **loads))
    return engine


def test_logins_and_moves_go_where_there_is_room():
    [plan] = steady(5, a=120, b=70, c=10).cycle(MONDAY + 5 * MINUTE).plans
    assert plan.admission == pytest.approx([0, 0, 1])
    assert [(m.server, m.destination, m.amount) for m in plan.moves] == [("a", "c", 20)]
    assert plan.desired >= 2


def test_a_blind_pool_holds_its_size():
    engine = steady(5, a=90, b=90, c=90)
    [before], [after] = (engine.cycle(MONDAY + minutes * MINUTE).plans for minutes in (5, 50))
    assert (before.blind, after.blind) == (False, True)
    assert after.desired == before.desired == 3
