import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from loadsel import Advisor, backtest
from loadsel.balance.plan import Controls, Floor
from loadsel.errors import InputError
from loadsel.tables import times_of
from loadsel.times import DAY, HOUR, MINUTE, format_time
from tests.support import MONDAY, loadsel


def load_at(times):
    """Evenings at 19:00 UTC, and weekends half as busy again."""
    hours = (times - MONDAY) / HOUR
    return (1000 + 600 * np.cos((hours - 19) * np.pi / 12)) * np.where(hours % 168 > 120, 1.5, 1)


def trace(days, step=HOUR, load=load_at, pool="eu"):
    times = MONDAY + step * np.arange(1, round(days * DAY / step) + 1)
    players = load(times) * np.random.default_rng(0).normal(1, 0.02, len(times))
    names = {"server": [f"{pool}-1"] * len(times), "pool": [pool] * len(times)}
    return pa.table({"timestamp": pa.array(times, pa.timestamp("ms", "UTC")), "players": players, **names})


def advisor_after(rows, **values):
    advisor = Advisor(**{"step": "1h", "capacity": 100, "totals": True} | values)
    advisor.observe(rows)
    return advisor


def event(day, hour=0, **fields):
    return {"kind": "patch", "start": format_time(MONDAY + day * DAY + hour * HOUR), "lasts": "4h"} | fields


def surging(days):
    """Load doubles from 12:00 to 16:00 on these days."""

    def load(times):
        day, time = np.divmod(times - MONDAY - 1, DAY)
        return load_at(times) * np.where(np.isin(day, days) & (time // HOUR // 4 == 3), 2, 1)

    return load


def test_the_plan_knows_the_week_and_covers_each_peak():
    advisor = advisor_after(trace(28, 15 * MINUTE), step="15m")
    plan, table = advisor.capacity_plan("14d"), advisor.plan("14d")
    assert table.column_names == ["pool", "timestamp", "lower", "median", "upper", "servers"]
    np.testing.assert_array_equal(times_of(table), MONDAY + 28 * DAY + HOUR * np.arange(1, 337))
    [pool], steps = plan.pools, load_at(times_of(table) - 15 * MINUTE * np.arange(4)[:, None])
    assert np.abs(pool.median / steps.mean(axis=0) - 1).mean() < 0.03
    assert ((pool.lower <= pool.median) & (pool.median <= pool.upper)).all()
    assert (
        1
        < (100 * pool.servers / steps.max(axis=0)).min()
        < (100 * pool.servers / steps.max(axis=0)).mean()
        < 1.3
    )
    assert plan.outlook.coverage["eu"].upper > 0.93


@pytest.mark.parametrize("step", ["7m", "1h", "6h"])
@pytest.mark.parametrize("days", [0.3, 2])
def test_any_step_and_a_short_history_give_a_plan(step, days):
    plan = advisor_after(trace(days, 7 * MINUTE), step=step).plan("90m")
    assert len(plan) == 2
    assert all(300 < median < 2000 for median in plan["median"].to_pylist())


@pytest.mark.parametrize("ahead", ["15d", "0h", "soon", 7])
def test_a_bad_reach_is_refused(ahead):
    with pytest.raises(InputError, match=r"^ahead: "):
        advisor_after(trace(1)).plan(ahead)


def test_floors_limits_and_prices_apply_by_the_pools_own_day():
    own = {"timezone": "Asia/Tokyo", "min_servers": 8, "max_servers": 20, "price": 0.5}
    advisor, now = advisor_after(trace(14), pools={"eu": own}), MONDAY + 14 * DAY
    advisor.controls = Controls(floors=(Floor("eu", 19, now + 6 * HOUR, now + 7 * HOUR + MINUTE),))
    [pool] = advisor.capacity_plan().pools
    assert pool.servers[5:9].tolist() == [8, 19, 19, 8]
    assert pool.servers.max() == 20
    assert pool.short[120:].any()
    assert [day.hours for day in pool.days] == [15, *[24] * 6, 9]
    assert sum(day.cost for day in pool.days) == pool.cost == pool.servers.sum() / 2


def test_a_pools_evening_follows_its_own_clock_change():
    pools = {"eu": {"timezone": "Europe/Berlin"}}
    rows = pa.concat_tables([trace(80).slice(50 * 24), trace(80, pool="utc").slice(50 * 24)])
    berlin, utc = advisor_after(rows, pools=pools).capacity_plan().pools  # summer time begins on day 83
    assert (utc.days[-2].peak_at - berlin.days[-3].peak_at) % DAY == HOUR


def test_a_replay_with_a_long_horizon_says_what_the_plan_says():
    rows, values = trace(3), {"step": "1h", "horizon": ["1d", "2d"], "selector": "all"}
    replayed, plan = backtest(rows, **values).forecasts[-2:], advisor_after(rows).plan().take([23, 47])
    for name in ("lower", "median", "upper"):
        np.testing.assert_allclose(replayed[name], plan[name], rtol=1e-4)


@pytest.mark.parametrize("expected", [{"factor": 3}, {"peak": 4400}])
def test_an_event_says_what_it_expects_and_holds_the_size(expected):
    [usual], [pool] = (
        advisor_after(trace(14), events=events).capacity_plan().pools
        for events in ([], [event(15, 21, lasts="8h", **expected)])
    )
    during = np.isin(np.arange(168), range(45, 53))
    np.testing.assert_allclose(pool.median, usual.median * np.where(during, 3, 1), rtol=0.03)
    assert set(pool.servers[during]) == {pool.servers.max()}
    assert pool.servers[53] == usual.servers[53]


@pytest.mark.parametrize("slip", [{"factor": 0}, {"factor": 0.15}, {"peak": 20}])
def test_an_event_that_expects_too_little_takes_no_seats_away(slip):
    """It begins as load rises."""
    rows = trace(3 + 11.75 / 24, 15 * MINUTE)
    usual, planned = (
        advisor_after(rows, step="15m", capacity=10, events=e) for e in ([], [event(3, 12, **slip)])
    )
    assert (planned.capacity_plan().pools[0].servers >= usual.capacity_plan().pools[0].servers).all()
    now = MONDAY + 3 * DAY + 11 * HOUR + 46 * MINUTE
    assert planned.cycle(now).pool_forecast.upper[0, 1] > load_at(now + 29 * MINUTE)


def test_the_plan_holds_an_event_at_the_size_that_it_begins_with():
    """Earlier ones kept some players away."""

    def load(times):
        return load_at(times) * 0.7 ** (surging([2, 9])(times) > load_at(times))

    [pool] = advisor_after(trace(16, load=load), events=[event(2, 12, repeat="weekly")]).capacity_plan().pools
    assert pool.median[12] < pool.median[11]
    assert pool.servers[12:16].min() >= pool.servers[11]


def test_the_plan_provides_for_the_peak_of_a_daily_habit():
    [pool] = advisor_after(trace(3), events=[event(-30, 12, peak=5000, repeat="daily")]).capacity_plan().pools
    assert pool.servers[12:16].tolist() == [50] * 4


def test_a_season_is_planned_beyond_the_day_that_it_becomes_a_habit():
    season, load = event(14, 12, factor=2, repeat="FREQ=DAILY;COUNT=40"), surging(range(14, 54))
    [pool] = advisor_after(trace(28, load=load), events=[season]).capacity_plan("14d").pools
    np.testing.assert_allclose(pool.median[13::24], load(pool.times[13::24]), rtol=0.15)


def test_an_event_does_not_prolong_a_floor_in_the_plan():
    advisor, now = advisor_after(trace(3), events=[event(2, 23, lasts="1d")]), MONDAY + 3 * DAY
    advisor.controls = Controls(floors=(Floor("eu", 500, now, now + HOUR),))
    servers = advisor.capacity_plan().pools[0].servers
    assert servers[1:].max() < servers[0] == 500


def test_a_precedent_outlives_the_retention_and_teaches_no_ordinary_day():
    events = [event(day, 12) for day in (9, 37, 65)]
    advisor = advisor_after(trace(65.5, load=surging([9, 37])), events=events, retention="7d", horizon="1h")
    [pool] = advisor.capacity_plan("14d").pools
    np.testing.assert_allclose(pool.median, surging([65])(pool.times), rtol=0.1)
    assert advisor.advise().forecasts["median"][0].as_py() == pytest.approx(pool.median[0], rel=0.1)


def test_a_launch_that_is_under_way_is_not_planned_as_the_beta_before_it():
    rows = trace(12, load=lambda times: load_at(times) * np.where(times > MONDAY + 10 * DAY, 100, 1))
    [pool] = advisor_after(rows, events=[event(10, lasts="3d")]).capacity_plan("2d").pools
    assert (pool.median[:24] > 50 * load_at(pool.times[:24])).all()
    assert (pool.upper > 70 * load_at(pool.times)).all()


def test_the_days_of_a_weekly_event_that_has_stopped_leave_no_trace():
    events = [event(2, 12, repeat="FREQ=WEEKLY;COUNT=4")]
    [pool] = advisor_after(trace(28, load=surging([2, 9, 16, 23])), events=events).capacity_plan().pools
    np.testing.assert_allclose(pool.median[60:64], load_at(pool.times[60:64]), rtol=0.1)


@pytest.mark.parametrize("expected", [{}, {"factor": 1.5}])
def test_the_bound_and_the_size_stay_up_while_an_event_lasts(expected):
    """It begins as the evening ends, and its rush never comes."""
    values = {"step": "15m", "horizon": "15m", "capacity": 10, "totals": True, "selector": "all"}
    result = backtest(trace(3.5, 15 * MINUTE), events=[event(2, 22, **expected)], **values)
    first = 2 * 96 + 22 * 4 - 1  # the row of the event's start
    forecasts, sizes = result.forecasts[first : first + 16], result.capacity["desired"].to_numpy()
    assert (forecasts["upper"].to_numpy() > 1.3 * forecasts["load"].to_numpy()).all()
    assert sizes[first] > 1.4 * sizes[first - 4] * 0.9
    assert (np.diff(sizes[first : first + 16]) >= 0).all()
    assert sizes[first + 20] < sizes[first] / 2
    assert any(reason.startswith("The event patch keeps") for reason in result.actions["reason"].to_pylist())


def test_the_command_writes_the_plan_and_names_stay_text(tmp_path):
    pq.write_table(trace(9, pool="=<b>eu"), path := tmp_path / "trace.parquet")
    done = loadsel(
        "plan", path, "--capacity", 100, "--price", 2, "--ahead", "2d", "--out", out := tmp_path / "out"
    )
    assert done.returncode == 0, done.stderr
    table, sheet = pq.read_table(out / "plan.parquet"), pyarrow.csv.read_csv(out / "plan.csv")
    assert len(table) == 48
    assert f"cost {2 * sum(table['servers'].to_pylist()):,}." in done.stdout
    assert sheet["servers"].equals(table["servers"])
    assert sheet["pool"][0].as_py() == "'=<b>eu"
    assert "=&lt;b&gt;eu" in (out / "report.html").read_text()
