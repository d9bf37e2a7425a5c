"""A server that answers and lists nobody has no players. One that does not answer has no reading."""

import math

import pytest

from tests.sources.senders import STALE, Sample, Source, tick

RULES = [{"match": "game_player_online*", "name": "players", "kind": "gauge"}]
TWO = b'game_player_online{player="ash"} 1\ngame_player_online{player="bo"} 1\n'
TARGET = {"job": "game", "instance": "a"}


@pytest.mark.parametrize("rest", [b"game_tick_ms 20\n", b""])
def test_a_page_that_lists_nobody_has_no_players_however_long(rest):
    source, pages = Source("scrape", rules=RULES), [TWO, *[b""] * 200, TWO]
    for number, page in enumerate(pages):
        assert not source.scrape(page + rest, tick(number), server="a").dropped
    assert source.values("players") == [2, *[0] * 200, 2]


@pytest.mark.parametrize("kind", ["remote write 1.0", "remote write 2.0", "range query"])
def test_up_tells_an_empty_server_from_a_failed_scrape(kind):
    source, listed = Source(kind, rules=RULES), set()
    for number, (up, players) in enumerate(
        [(1, "xy"), (1, "y"), (1, ""), (1, ""), (0, ""), (1, "x"), (0, "")]
    ):
        values = dict.fromkeys(listed if "remote" in kind else (), STALE) | dict.fromkeys(
            listed := set(players), 1
        )
        source.send(
            [Sample("game_player_online", TARGET | {"player": p}, tick(number), v) for p, v in values.items()]
            + [Sample("up", TARGET, tick(number), up)]
        )
    assert source.values("players") == [2, 1, 0, 0, 1]


def test_up_ahead_of_the_other_series_causes_no_dip():
    source = Source("remote write 1.0")
    for number in range(4):
        source.send([Sample("up", TARGET, tick(number), 1)])
        source.send([Sample("players", TARGET | {"world": "x"}, tick(number), 7)])
    assert [row["value"] for row in source.rows] == [7] * 4


@pytest.mark.parametrize(
    "pages",
    [
        (b"players 7", b""),
        (b'players{server="a",world="x"} 7', b""),
        (b'players{world="x"} 7', b'players{world="x"} %f' % math.nan),
    ],
    ids=["no sum", "another server's", "not a number"],
)
def test_other_absent_load_is_missing(pages):
    source = Source("scrape")
    for number, page in enumerate(pages):
        source.scrape(page, tick(number), instance="i")
    assert [row["value"] for row in source.rows] == [7]


def test_a_queue_empties_too():
    source = Source("scrape", queue="waiting")
    for number, page in enumerate([b'players 9\nwaiting{player="x"} 1', b"players 9"]):
        source.scrape(page, tick(number), server="a")
    assert source.values("waiting") == [1, 0]


def test_a_rule_on_up_gives_zero_from_the_start():
    source = Source("scrape", rules=[*RULES, {"match": "up", "name": "players", "least": 1, "scale": 0}])
    for number, page in enumerate([b"", TWO, b""]):
        source.scrape(page, tick(number), server="a")
    assert source.values("players") == [0, 2, 0]
