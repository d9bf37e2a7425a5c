import numpy as np
import pytest

from loadsel.simulation import SimulatedFleet
from loadsel.times import MINUTE, WEEK
from tests.support import MONDAY


@pytest.fixture(scope="module")
def week():
    return SimulatedFleet(MONDAY, seed=1).run(MONDAY + WEEK, 5 * MINUTE).to_pandas()


def test_a_seed_fixes_the_rows():
    first, again, other = (
        SimulatedFleet(MONDAY, seed=s).run(MONDAY + 90 * MINUTE, MINUTE) for s in (1, 1, 2)
    )
    assert first == again != other


def test_each_region_peaks_in_its_own_evening(week):
    peaks = week.groupby([week.timestamp.dt.hour, "pool"]).players.mean().unstack().idxmax()
    assert all(
        19 <= (peaks[pool] + offset) % 24 <= 22 for pool, offset in [("eu", 1), ("us", -5), ("asia", 8)]
    )


def test_full_servers_queue_and_restarting_ones_fall_silent(week):
    assert week.players.max() == 500
    assert (week[week.queue > 0].players == 500).all()
    assert week.queue.max() > 0
    assert week.groupby("server").size().max() <= WEEK // (5 * MINUTE) - 7


def test_the_launcher_leads_load_and_the_fan_does_not(week):
    changes = week.groupby("server")[["players", "in_launcher", "fan_rpm"]].diff(2)
    coming = changes.players.groupby(week.server).shift(-2)
    assert changes.in_launcher.corr(coming) > 0.15
    assert abs(changes.fan_rpm.corr(coming)) < 0.03


def test_a_crowd_slows_the_tick_at_the_same_head_count():
    rows = SimulatedFleet(MONDAY, seed=1).run(MONDAY + WEEK, 5 * MINUTE, by_zone=True).to_pandas()
    busiest = rows.dropna(subset="zone").groupby(["server", "timestamp"]).players.max().rename("busiest")
    full = rows[rows.zone.isna() & (rows.players == 500)].join(busiest, on=["server", "timestamp"])
    assert np.corrcoef(full.busiest, full.tick_ms)[0, 1] > 0.8
