import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from loadsel import Advisor, backtest
from loadsel.forecast.signals.regression import Signal, SignalRegression
from loadsel.forecast.signals.screening import shortlist
from tests.support import MONDAY

SERIES, STEPS, HORIZON, NOISE = 4, 900, 2, 1.0
ORIGINS = np.arange(700, STEPS - HORIZON)


def wandering(lead, seed=0):
    """Load, the same `lead` steps early, and a source of noise; each by series and step."""
    random = np.random.default_rng(seed)
    load = 500 + lfilter([1], [1, -0.98], random.normal(0, 6, (SERIES, STEPS + lead)))
    return load[:, :-lead], load[:, lead:], lambda: random.normal(0, NOISE, (SERIES, STEPS))


def corrected(load, signal, lead):
    """The last value's error with the signal and without, and the bound; by origin and series."""
    regression = SignalRegression(
        [Signal("signal", lead)],
        np.array([HORIZON]),
        lambda metric, slots, first, last: np.pad(
            (signal if metric else load)[slots], ((0, 0), (STEPS, 0)), constant_values=np.nan
        )[:, STEPS + first : STEPS + last + 1],
    )
    slots, origins = np.tile(np.arange(SERIES), len(ORIGINS)), ORIGINS.repeat(SERIES)
    last, actual = load[slots, origins][None], load[slots, origins + HORIZON]
    median, spread = regression.corrected(slots, origins, slots, last, np.full_like(last, 14))
    return [each.reshape(-1, SERIES) for each in (abs(median - actual), abs(last - actual), median + spread)]


@settings(max_examples=10)
@given(st.integers(2, 40), st.sampled_from([-3, 1e-6, 0.2, 1e6]), st.sampled_from([0, 1e4]))
def test_a_level_of_any_scale_is_found_at_its_lead_and_used_in_full(lead, scale, offset):
    load, early, noise = wandering(lead)
    signal = scale * (early + noise() + offset)
    assert shortlist(load, {"signal": signal}) == [Signal("signal", lead)]
    assert corrected(load, signal, lead)[0].mean() < 1.2 * 0.8 * NOISE


def test_a_flow_is_found_at_its_lead_and_used_in_full():
    load, early, noise = wandering(4)
    logins = np.diff(early, prepend=np.nan) + 30 + noise()
    assert shortlist(load, {"logins": logins}) == [Signal("logins", 4)]
    assert corrected(load, logins, 4)[0].mean() < 1.2 * 0.8 * NOISE * np.sqrt(HORIZON)


def test_what_follows_trails_drifts_or_is_blank_is_not_shortlisted():
    load, _, noise = wandering(3)
    decoys = {"cpu": load / 10 + noise(), "saves": np.roll(load, 2, axis=1), "disk": noise().cumsum(axis=1)}
    assert not shortlist(load, decoys | {"flat": 0 * load + 7, "absent": np.nan * load})


@pytest.mark.parametrize("fault", [np.nan, 0, 500, 1e12])
def test_a_signal_that_breaks_soon_does_no_harm_and_never_lowers_the_bound_past_load(fault):
    load, early, noise = wandering(3)
    signal = early + noise()
    signal[:, ORIGINS[0] :] = fault
    error, plain_error, bound = corrected(load, signal, 3)
    assert error[12:].mean() < 1.05 * plain_error[12:].mean()
    assert (bound >= load.T[ORIGINS] - 1e-6).all()
    assert bound.max() < 2 * load.max()


@pytest.fixture(scope="module")
def pool_wide():
    """Servers that share a pool's load, which a metric of its login service foretells by three steps."""
    load, early, noise = wandering(3)
    times = pd.to_datetime(MONDAY, unit="ms", utc=True) + pd.to_timedelta(np.arange(1, 401) * 10, unit="min")
    parts = [{"server": f"s{n}", "players": (load[0] * (n + 1) + noise()[0])[:400]} for n in range(3)]
    parts.append({"server": "login", "launcher": (early[0] + noise()[0])[:400]})
    return pd.concat(pd.DataFrame({"timestamp": times, "pool": "eu", **part}) for part in parts)


def test_a_pool_wide_signal_serves_its_servers_alike_in_a_replay_and_live(pool_wide):
    values = {"step": "10m", "horizon": "20m"}
    replayed = backtest(pool_wide, **values)
    best = replayed.features.to_pandas().query("rank == 1").iloc[-1]
    assert (best.feature, best.lead) == ("launcher", 1800)
    assert best.gain > 0.5

    advisor = Advisor(**values)
    for _, rows in pool_wide.groupby("timestamp"):
        advisor.observe(rows)
        live = advisor.advise().forecasts
    np.testing.assert_allclose(live["median"], replayed.forecasts["median"][-3:], rtol=1e-4)
