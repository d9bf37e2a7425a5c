from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from loadsel.advisor import Advisor
from loadsel.forecast.features.catalog import CATALOG
from loadsel.forecast.model import Model
from loadsel.forecast.network import Network
from loadsel.forecast.training import refit
from loadsel.telemetry.batch import make_batch
from loadsel.times import DAY, HOUR, MINUTE, format_time
from loadsel_adapters.export.documents import features_json, forecasts_json
from loadsel_adapters.export.metrics import metrics_page
from tests.support import MONDAY, series, settings

STEP = 15 * MINUTE
PER_DAY = DAY // STEP


def evenings(days, seed=0):
    """Load that follows the day, with 2% of noise."""
    steps = np.arange(1, int(days * PER_DAY) + 1)
    shape = 400 + 250 * np.sin(2 * np.pi * steps / PER_DAY)
    return np.rint(shape * np.random.default_rng(seed).normal(1, 0.02, len(steps)))


def advisor_with(*batches, **values):
    advisor = Advisor(settings(**{"step": "15m", "horizon": ["1h"]} | values))
    for batch in batches:
        advisor.ingest(batch)
    return advisor


def forecast(load, *batches, start=MONDAY, **values):
    """The prior's median and bound for the first server, an hour after the last reading."""
    advisor = advisor_with(series(load, STEP, start=start), *batches, **values)
    servers = advisor.cycle(start + len(load) * STEP + MINUTE).server_forecast
    return servers.median[0, 0], servers.upper[0, 0]


def test_the_first_reading_gets_a_forecast():
    median, upper = forecast([120])
    assert median == pytest.approx(120, rel=0.05)
    assert 130 < upper < 240


def test_two_days_teach_the_daily_shape():
    load = evenings(2)  # it ends at about 400, and the next hour's readings centre on 465
    assert forecast(load)[0] == pytest.approx(465, abs=25)


@pytest.mark.parametrize("dip", [[0], [0, 150]])
def test_a_crash_is_not_falling_demand(dip):
    load, now = evenings(8), 7 * PER_DAY + 24
    assert forecast([*load[: now - len(dip)], *dip])[0] > 0.6 * load[now + 3]


@pytest.mark.parametrize("outage", [0, np.nan])
def test_an_outage_yesterday_is_not_expected_again(outage):
    load = evenings(7)  # it ends at about 400, and the next hour's readings centre on 465
    load[6 * PER_DAY : 6 * PER_DAY + 8] = outage
    assert forecast(load)[0] == pytest.approx(465, abs=20)


def test_fractions_are_not_rounded_away_after_an_idle_spell():
    load = np.tile([0.0] * 3 + [0.4] * 8 + [0.0] * (PER_DAY - 11), 8)
    assert forecast(load)[0] == pytest.approx(0.4, abs=0.15)


def test_a_lasting_jump_is_followed_within_a_few_steps():
    load = evenings(8)
    load[7 * PER_DAY + 18 :] *= 2
    now = 7 * PER_DAY + 24
    assert forecast(load[:now])[0] == pytest.approx(load[now + 3], rel=0.1)


def test_a_queue_adds_to_load():
    full, waiting = np.full(50, 500), series(np.full(50, 200), STEP, metric="waiting")
    assert forecast(full, waiting, queue="waiting")[0] == pytest.approx(700, rel=0.01)


@pytest.mark.parametrize("change", ["2026-03-29", "2026-10-25"])
def test_an_evening_rush_is_expected_by_the_local_clock_on_the_day_it_changes(change):
    now = pd.Timestamp(f"{change} 19:15", tz="Europe/Berlin")
    times = pd.date_range(end=now, periods=10 * PER_DAY, freq="15min")
    load = np.rint(np.where(times.hour == 20, 400, 100) + np.random.default_rng(0).normal(0, 3, len(times)))
    start = times[0].value // 10**6 - STEP
    assert forecast(load, start=start, timezone="Europe/Berlin")[0] > 330
    assert forecast(load, start=start)[0] < 200


def patch(day, **more):
    return {"kind": "patch", "start": format_time(MONDAY + day * DAY + 6 * HOUR), "lasts": "2h", **more}


def test_a_planned_event_is_expected_to_act_like_the_last_of_its_kind():
    load = evenings(10)
    for day in (4, 9):
        load[day * PER_DAY + 24 : day * PER_DAY + 32] *= 3
    now = 9 * PER_DAY + 23
    assert forecast(load[:now], events=[patch(4), patch(9)])[0] == pytest.approx(load[now + 3], rel=0.1)
    assert forecast(load[:now], events=[patch(9, pool="other")]) == forecast(load[:now])


@pytest.mark.parametrize("precedents", [[], [patch(4, lasts="4h")]])
def test_load_is_expected_back_when_maintenance_ends(precedents):
    load, now = evenings(10), 9 * PER_DAY + 27
    load[4 * PER_DAY + 24 : 4 * PER_DAY + 40] = load[now - 3 : now] = 0
    events = [*precedents, patch(9, lasts="1h")]
    assert forecast(load[:now], events=events)[0] == pytest.approx(load[now + 3], rel=0.1)


def test_the_days_of_past_events_say_nothing_of_an_ordinary_one():
    load, days = evenings(10), range(4, 9)
    for day in days:
        load[day * PER_DAY + 24 : day * PER_DAY + 32] *= 3
    now = 9 * PER_DAY + 23
    assert forecast(load[:now])[0] > 1.5 * load[now + 3]
    assert forecast(load[:now], events=list(map(patch, days)))[0] == pytest.approx(load[now + 3], rel=0.1)


def test_the_first_event_of_a_kind_widens_the_bound_alone():
    load = evenings(10)[: 9 * PER_DAY + 23]
    (median, upper), (usual_median, usual_upper) = forecast(load, events=[patch(9)]), forecast(load)
    assert median == pytest.approx(usual_median, abs=1)  # the online shift is a share of the spread
    assert upper > 1.3 * usual_upper


@pytest.fixture(scope="module")
def fitted():
    """An engine fitted on load that `launcher` foretells by two steps, beside noise and a constant."""
    random, batches, steps = np.random.default_rng(0), [], 11 * PER_DAY
    for server in "abcdef":
        load = 500 + np.cumsum(random.normal(0, 6, steps + 2))
        metrics = {
            "players": load[:-2],
            "launcher": load[2:] + random.normal(0, 2, steps),
            "flat": np.ones(steps),
        }
        metrics |= {f"noise_{n}": random.normal(size=steps) for n in range(20)}
        batches += [series(values, STEP, server, metric) for metric, values in metrics.items()]
    advisor, now = advisor_with(*batches, horizon=["30m"]), MONDAY + (steps - 3 * PER_DAY) * STEP + MINUTE
    advisor.cycle(now)
    job = advisor.refit_job()
    advisor.adopt(refit(job))
    return advisor, job, advisor.cycle(now + 3 * DAY)  # so it is scored on days that it was not fitted on


def test_a_leading_signal_is_found_among_noise_and_lowers_the_error(fitted):
    advisor, _, snapshot = fitted
    best = features_json(snapshot)["features"][0]
    assert (best["metric"], best["stability"]) == ("launcher", 1)
    assert best["lead"] == "30m"
    assert [signal.metric for signal in advisor._forecaster.model.signals] == ["launcher"]
    errors = forecasts_json(snapshot)["accuracy"]["30m"]["errors"]
    assert errors["model"] < 0.4 * errors["last_value"]
    of_pool = snapshot.pool_forecast.accuracy.errors
    assert of_pool["model"][1] < 0.4 * of_pool["last_value"][1]


def test_what_is_published_is_what_is_computed(fitted, monkeypatch):
    advisor, job, snapshot = fitted
    computed = set()
    for name, feature in CATALOG.items():

        def noted(window, name=name, compute=feature.compute):
            computed.add(f"players:{name}")
            return compute(window)

        monkeypatch.setitem(CATALOG, name, feature._replace(compute=noted))
    advisor.cycle(snapshot.time + STEP)
    assert set(snapshot.features["feature"].to_pylist()) == {"launcher", *computed}
    assert len(computed) < len(CATALOG)
    assert sum(snapshot.features["importance"].to_pylist()) == pytest.approx(1)
    assert refit(replace(job, settings=settings(step="15m", selector="all"))).own_features == set(CATALOG)


def test_a_model_of_the_first_format_keeps_its_network_and_loses_its_signals():
    layers = [layer + 1 for layer in Model().network.layers]
    network = dict(zip("012", [np.vstack([layers[0], layers[0][:1]]), *layers[1:]], strict=True))
    features = [["cpu:change_1", "cpu", 0.6, STEP, 1], ["players:lag_1", "players", 0.4, STEP, 1]]
    model = Model.restored(
        {"network": network, "signals": [["cpu", "change_1"]], "features": features, "fitted_at": MONDAY}
    )
    np.testing.assert_array_equal(model.network_in_use.layers[0], layers[0])
    assert [kept.name for kept in model.features] == [f"players:{name}" for name in CATALOG]


def test_accuracy_and_the_model_are_exported(fitted):
    page = metrics_page(fitted[2]).decode()
    exported = {family.name for family in text_string_to_metric_families(page) if family.samples}
    names = [
        "forecast_error",
        "forecast_coverage_ratio",
        "model_ready",
        "model_age_seconds",
        "feature_lead_seconds",
    ]
    assert {f"loadsel_{name}" for name in names} <= exported


def test_a_model_that_tests_worse_does_not_replace_the_old(fitted, monkeypatch):
    advisor, job, _ = fitted
    good = replace(advisor._forecaster.model, fitted_at=job.now - 2 * DAY)
    monkeypatch.setattr(Network, "trained", lambda self, *_, **__: Network([-layer for layer in self.layers]))
    model = refit(replace(job, previous=good))
    assert model.network is good.network
    assert (model.own_features, model.fitted_at) == (good.own_features, job.now)


def test_a_stored_model_of_other_features_is_refused(fitted):
    state = fitted[0]._forecaster.model.state()
    assert Model.restored(state).features == fitted[0]._forecaster.model.features
    with pytest.raises(ValueError, match="other features"):
        Model.restored(state | {"own_features": ["moon_phase"]})


def test_forecasts_go_on_as_servers_and_metrics_come_go_and_freeze():
    advisor, random = advisor_with(step="1h", horizon=["1h", "24h"]), np.random.default_rng(0)
    for hour in range(1, 70):
        servers = [f"s{n}" for n in range(hour // 10, hour // 10 + 3) if random.random() < 0.9]
        for metric in ("players", f"signal_{hour // 25}"):
            values = random.poisson(30, len(servers)) * (hour < 50) * 1e9 ** (hour == 30)
            advisor.ingest(make_batch(server=servers, metric=metric, time=MONDAY + hour * HOUR, value=values))
        snapshot = advisor.cycle(MONDAY + hour * HOUR + MINUTE)
        for made in (snapshot.server_forecast, snapshot.pool_forecast):
            assert np.isfinite(made.upper).all()
            assert ((made.median >= 0) & (made.median <= made.upper)).all()
        assert len(snapshot.server_forecast.slots) >= len(servers)
        if job := advisor.refit_job():
            advisor.adopt(refit(job))
    assert advisor._forecaster.model.fitted_at
