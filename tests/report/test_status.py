"""The status page's content, from the engine."""

import re

import numpy as np
import pytest

from loadsel.advisor import Advisor
from loadsel.balance.plan import Controls, Floor
from loadsel.report.status import Condition, Records, View, status_page, wording
from loadsel.report.status.agenda import agenda
from loadsel.report.status.charts import track_records
from loadsel.report.status.fleet import Fleet
from loadsel.telemetry.batch import make_batch
from loadsel.times import DAY, MINUTE
from tests.balance.driving import Game
from tests.daemon.rig import Rig
from tests.support import MONDAY, readings, settings


def shown(snapshot, **view):
    return status_page(snapshot, View(**view), Condition(), Records(lambda *_: [], {}))


def page_of(batches, now=MONDAY + 10_000, **values):
    advisor = Advisor(settings(**values))
    for batch in batches:
        advisor.ingest(batch)
    snapshot = advisor.cycle(now)
    return snapshot, shown(snapshot)


def headline(page):
    return re.search(r'id="headline".*?<p>(.*?)</p>', page, re.DOTALL)[1].strip()


@pytest.mark.parametrize(
    ("loads", "values", "expected"),
    [
        ({}, {}, "Waiting for readings of <q>players</q>"),
        ({"a": 10}, {}, "No capacity is known for 1 pool"),
        ({"a": 10}, {"capacity": 100}, "All clear"),
        ({"a": 0}, {"capacity": 100, "totals": True}, "1 action advised, and no warnings"),
        ({"a": 1, "b": 1}, {"kind": "session"}, "1 action advised, and no warnings"),
        ({"a": 120, "b": 10}, {"capacity": 100}, "1 server at a limit now"),
        ({"a": 120}, {"capacity": 100, "kind": "persistent"}, "1 server at a limit now"),
    ],
)
def test_the_headline_is_the_gravest_thing(loads, values, expected):
    _, page = page_of([readings(MONDAY, **loads)] if loads else [], **values)
    assert headline(page) == expected


def test_servers_come_by_risk_and_not_by_load():
    loads = readings(MONDAY, big=400, full=60, near=70, idle=1)
    limits = readings(MONDAY, "capacity", big=2000, full=50, near=100, idle=100)
    snapshot, _ = page_of([loads, limits])
    assert Fleet(snapshot).by_risk() == ["full", "near", "big", "idle"]
    assert Fleet(snapshot).search("IDL") == ([], ["idle"])


def test_loads_in_different_units_are_not_added():
    assert "players now" in page_of([readings(MONDAY, a=10)])[1]
    both = make_batch(server=["a", "b"], pool=["eu", "arena"], metric="players", time=MONDAY, value=[10, 5])
    assert "players now" not in page_of([both], pools={"arena": {"kind": "session"}})[1]


def test_relief_comes_before_savings():
    loads = {"idle-1": 0, "idle-2": 0, "full": 130, "calm": 10}
    pools = ["a", "a", "b", "b"]
    batch = make_batch(server=[*loads], pool=pools, metric="players", time=MONDAY, value=[*loads.values()])
    snapshot, _ = page_of([batch], capacity=100, moves=True, pools={"a": {"max_servers": 1}})
    actions = [item.action for item in agenda(Fleet(snapshot)) if item.action]
    assert [(action.pool, action.kind) for action in actions] == [("b", "move"), ("a", "scale")]


def test_a_server_in_trouble_is_named_even_with_no_move_for_it():
    _, page = page_of([readings(MONDAY, full=250)], capacity=100)
    assert re.search(r"Look at <a[^>]*>full<.*Grow .* to \d+ servers", page, re.DOTALL)


def test_the_page_stays_small_for_a_large_fleet_in_trouble():
    names, pools = (
        [f"{kind}-{n % most}" for n in range(10_000)] for kind, most in (("s", 10_000), ("p", 200))
    )
    loads = np.random.default_rng(0).integers(600, size=10_000)
    loads[7777] = 9000
    batch = make_batch(server=names, pool=pools, metric="players", time=MONDAY, value=loads)
    _, page = page_of([batch], capacity=500, moves=True)
    assert len(page) < 100_000
    assert re.search(r'id="servers".*?\?server=(.*?)"', page, re.DOTALL)[1] == "s-7777"


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"capacity": 100, "drains": True, "moves": True, "limit": ["tps<18"]},
        {"capacity": 100, "totals": True},
        {"capacity": 100, "kind": "persistent"},
        {"kind": "session"},
        {"horizon": ["2m", "5m", "5h"]},
    ],
)
def test_every_view_stands_up_while_servers_come_and_go(values):
    random = np.random.default_rng(0)
    advisor = Advisor(settings(**{"step": "1m", "horizon": ["2m"], "pools": {"new": {}}} | values))
    advisor.controls = Controls(floors=(Floor("new", 3, MONDAY, MONDAY + DAY),))
    for minute in range(0, 24, 2):
        loads = {name: random.choice([0, 40, 150]) for name in "abc" if random.random() < 0.6 and minute < 14}
        if loads:
            advisor.ingest(readings(MONDAY + minute * MINUTE, **loads))
        snapshot = advisor.cycle(MONDAY + minute * MINUTE + 1000)
        views = [{}, {"pool": "default"}, {"pool": "new"}, {"find": "a"}, {"server": "a"}, {"server": "b"}]
        for view in views:
            assert not re.search(
                r"\b(nan|None|inf)\b(?!\.| yet)", shown(snapshot, **view).partition("<body>")[2]
            )


def test_earlier_forecasts_are_those_that_were_served():
    game, served = Game(horizon=["3m"]), []
    for load in range(10, 60, 5):
        game.play(a=load)
        served.append(game.snapshot.server_forecast.median[0, 0])
    game.advisor.ingest(readings(MONDAY - 100 * MINUTE, a=90))  # a backfill, after which they are made again
    game.play(a=60)
    [record] = track_records(game.snapshot, Fleet(game.snapshot).server("a"))
    forecast, actual = (line.values[record.times > MONDAY + 3 * MINUTE] for line in record.lines)
    assert forecast.tolist() == served[:8]
    assert actual.tolist() == list(range(25, 65, 5))
    assert record.error == pytest.approx(np.abs(actual - forecast).mean())


def test_an_estimate_is_never_drawn_as_a_reading():
    game = Game()
    game.play(20, a=50, b=50)
    game.play(8, a=50)
    recent, slot = game.snapshot.recent, Fleet(game.snapshot).pools["default"].slot
    assert np.isnan(recent.reported[slot, -1])
    assert recent.estimated[slot][-1] == pytest.approx(100)


def test_a_session_server_that_reports_is_not_said_to_have_left():
    game = Game(kind="session", min_ready=0, min_servers=0)
    game.play(3, a=1)
    page = shown(game.snapshot, server="a")
    assert "left the pool" not in page and ">gone<" not in page


def test_a_new_pool_has_a_word_in_place_of_an_empty_plan():
    game = Game()
    game.play(3, a=10)
    assert "too little history for a plan" in shown(game.snapshot, pool=game.snapshot.plans[0].pool)


def test_a_time_in_another_year_says_which():
    times = [wording.moment(MONDAY + days * DAY, MONDAY) for days in (0, 1, 365)]
    assert times == ["00:00", "Tue 6 Jan 00:00", "Tue 5 Jan 2027 00:00"]


def test_only_nothing_reads_as_no_share():
    shares = [wording.share(part) for part in (0, 1e-6, 0.002, 0.0346, 0.09999, 0.5, 1)]
    assert shares == ["0%", "<0.01%", "0.2%", "3.5%", "10%", "50%", "100%"]


async def test_readers_share_one_rendering_and_never_need_the_engine(aiohttp_client, monkeypatch):
    rig = await Rig(aiohttp_client).start()
    monkeypatch.setattr(rig.service, "on_advisor", None)
    first = await (await rig.client.get("/")).text()
    monkeypatch.setattr("loadsel.report.status.status_page", None)
    assert await (await rig.client.get("/")).text() == first
    assert "simulated" not in first
