"""Prometheus's metrics as Telegraf and UnifiedMetrics write them in Influx lines."""

import pytest

from tests.sources.senders import Source, tick

TICKS = "minecraft_tick_duration_seconds"


def version_1(tags, n):
    return f"""
        minecraft_players_count,{tags} gauge=9
        minecraft_events_join_total,{tags} counter={30 * n}
        {TICKS},{tags} 0.01={50 * n},0.02={90 * n},0.04={100 * n},+Inf={100 * n},count={100 * n},sum={1.2 * n}
    """


def version_2(tags, n):
    buckets = {"0.01": 50, "0.02": 90, "0.04": 100, "+Inf": 100}
    return f"""
        prometheus,{tags} minecraft_players_count=9,minecraft_events_join_total={30 * n}
        prometheus,{tags} {TICKS}_count={100 * n},{TICKS}_sum={1.2 * n}
    """ + "\n".join(f"prometheus,le={le},{tags} {TICKS}_bucket={n * v}" for le, v in buckets.items())


@pytest.mark.parametrize("form", [version_1, version_2])
@pytest.mark.parametrize("tags", ["server=a", "host=telegraf,url=http://a/metrics"])
@pytest.mark.parametrize(
    ("preset", "names"),
    [
        (["unifiedmetrics"], ("players", "joins", "tick_seconds")),
        ([], ("minecraft_players_count", "minecraft_events_join_total", TICKS)),
    ],
)
def test_they_read_as_a_scrape_does(form, tags, preset, names):
    source, (players, joins, ticks) = Source("influx", preset=preset), names
    for number in (1, 2):
        source.lines(form(tags, number).encode(), tick(number))
    expected = {players: 9, joins: 2, f"{ticks}_mean": 0.012, f"{ticks}_p95": 0.03}
    assert source.latest("a") == pytest.approx(expected)


def test_a_summary_gives_its_mean_and_quantiles():
    source = Source("influx")
    for n in (1, 2):
        source.lines(f"pause,server=a 0.5=3,0.99=8,count={10 * n},sum={40 * n}".encode(), tick(n))
    assert source.latest("a") == {"pause_p50": 3, "pause_p99": 8, "pause_mean": 4}


def test_other_lines_keep_their_names():
    source = Source("influx", load="online_gauge")
    source.lines(
        b"game,server=a counter=3,mobs=4\nloot,server=a count=2,sum=9\nonline,server=a gauge=5", tick(0)
    )
    expected = {"game_counter": 3, "game_mobs": 4, "loot_count": 2, "loot_sum": 9, "online_gauge": 5}
    assert source.latest("a") == expected
