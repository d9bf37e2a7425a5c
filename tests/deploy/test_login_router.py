import random
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from deploy.router import login_router
from deploy.router.login_router import FRESH_SECONDS, LoginRouter, Server
from loadsel.times import SECOND, format_time
from tests.deploy.parts import TOKEN
from tests.sources.senders import dead_address, http_server
from tests.support import eventually

# The weights never name `idle`, and the fallback always does: it is the least full, though not the smallest.
SERVERS = {"a": Server(50, 100), "b": Server(60, 100), "idle": Server(100, 1000)}


def plans(age=0, **weights):
    return {"time": format_time(int(time.time() - age) * SECOND), "pools": {"eu": {"admission": weights}}}


def shares(router, servers=SERVERS, pool="eu"):
    random.seed(0)
    return {name: n / 4000 for name, n in Counter(router.choose(pool, servers) for _ in range(4000)).items()}


@pytest.fixture
def rig():
    rig = SimpleNamespace(now=0, answer=plans(a=0.75, b=0.25, idle=0))
    with http_server(lambda request: rig.answer) as address:
        rig.router = LoginRouter(f"http://{address}", clock=lambda: rig.now)
        rig.router.refresh()
        yield rig


def test_logins_follow_the_weights(rig):
    assert shares(rig.router) == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.03)


@pytest.mark.parametrize(
    ("servers", "chosen"),
    [
        (SERVERS | {"a": Server(100, 100)}, "b"),
        ({"b": Server(60, 100), "unknown": Server(0, 100)}, "b"),
        ({"idle": Server(5, 10), "unknown": Server(1, 10)}, "unknown"),
        ({"a": Server(101, 100), "b": Server(0, 0)}, None),
        ({}, None),
    ],
)
def test_only_a_listed_server_with_room_is_chosen(rig, servers, chosen):
    assert shares(rig.router, servers) == {chosen: 1}


@pytest.mark.parametrize(
    ("differences", "chosen"),
    [
        ({}, "b"),
        ({"packed": False}, "idle"),
        ({"actions": [{"kind": "drain", "server": "b"}]}, "a"),
        ({"actions": [{"kind": "move", "server": "b"}]}, "b"),
        ({"notes": [{"code": "silent", "server": "b"}, {"code": "learning", "server": None}]}, "a"),
        ({"warnings": [{"server": "b"}]}, "a"),
        ({"admission": {"full": 0, "a": 0, "b": 0}}, "idle"),
        ({"admission": {"full": 1}}, "idle"),
    ],
)
def test_a_packed_pool_goes_on_packing_once_the_advised_servers_are_full(rig, differences, chosen):
    servers = SERVERS | {"full": Server(100, 100)}
    rig.answer = plans(full=1, a=0, b=0, idle=0)
    rig.answer["pools"]["eu"] |= {"packed": True, "actions": [], "warnings": [], "notes": []} | differences
    rig.router.refresh()
    assert shares(rig.router, servers) == {chosen: 1}
    rig.now = FRESH_SECONDS
    assert shares(rig.router, servers) == {"idle": 1}


def test_a_pool_with_no_advice_gets_the_least_loaded(rig):
    assert shares(rig.router, pool="us") == {"idle": 1}


@pytest.mark.parametrize("fault", [(503, b"starting"), (401, b"token"), b"<html>", [], {"time": "soon"}])
def test_weights_outlast_a_fault_then_expire_then_return(rig, fault):
    rig.now, rig.answer = FRESH_SECONDS / 2, fault
    rig.router.refresh()
    assert shares(rig.router).keys() == {"a", "b"}
    rig.now = FRESH_SECONDS
    rig.router.refresh()
    assert shares(rig.router) == {"idle": 1}
    rig.answer = plans(b=1)
    rig.router.refresh()
    assert shares(rig.router) == {"b": 1}


def test_an_old_plan_is_not_made_fresh_by_serving_it_again(rig):
    rig.answer = plans(age=FRESH_SECONDS + 5, a=1)
    rig.router.refresh()
    assert shares(rig.router) == {"idle": 1}


def test_logins_go_on_with_no_daemon():
    with dead_address() as address, (router := LoginRouter(f"http://{address}")).polling():
        assert shares(router) == {"idle": 1}


def test_polling_picks_up_new_weights(rig, monkeypatch):
    monkeypatch.setattr(login_router, "POLL_SECONDS", 0.05)
    with rig.router.polling():
        rig.answer = plans(idle=1)
        eventually(lambda: rig.router.choose("eu", SERVERS) == "idle")


def test_a_real_daemon_steers_logins_off_a_crowded_server(demo):
    servers = {"full": Server(0, 100), "free": Server(50, 100)}
    router = LoginRouter(demo.url, TOKEN)
    assert shares(router, servers, "crowded") == {"full": 1}
    with router.polling():
        assert shares(router, servers, "crowded") == {"free": 1}
