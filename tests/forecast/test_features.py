from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loadsel.arrays import trimmed_mean
from loadsel.clock import Clock
from loadsel.forecast.features import build_features, layout
from loadsel.forecast.features.autoregression import AutoregressionCache
from loadsel.forecast.features.catalog import OPTIONAL, REQUIRED
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.model import Model
from loadsel.forecast.pretrained.__main__ import made_up_examples, made_up_history
from loadsel.times import MINUTE

HORIZONS = np.array([1, 5, 30])


def one_row(seed):
    random = np.random.default_rng(seed)
    reader, known = made_up_history(random)
    slots, origins = random.choice(np.argwhere(known), 1).T
    return reader, slots, origins


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_features_never_read_past_their_origin(seed):
    reader, slots, origins = one_row(seed)

    def cut_off(read):
        return lambda s, steps: np.where(steps <= origins[0], read(s, steps), np.float32(1e9))

    altered = HistoryReader(
        cut_off(reader.read), reader.clock, reader.pool_of, cut_off(reader.phase), cut_off(reader.lead)
    )
    whole, cut = (build_features(each, slots, origins, HORIZONS) for each in (reader, altered))
    np.testing.assert_array_equal(whole.inputs, cut.inputs)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e11]))
def test_forecasts_are_finite_and_not_negative_in_any_unit(seed, unit):
    reader, slots, origins = one_row(seed)
    scaled = HistoryReader(
        lambda s, steps: reader.read(s, steps) * np.float32(unit), reader.clock, reader.pool_of
    )
    forecast = np.array(Model().predict(build_features(scaled, slots, origins, HORIZONS)))
    assert np.isfinite(forecast).all()
    assert (forecast >= 0).all()


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.frozensets(st.sampled_from(OPTIONAL)))
def test_computing_some_features_is_the_same_as_withholding_the_rest(seed, optional):
    row, names = one_row(seed), REQUIRED | optional
    every, some = build_features(*row, HORIZONS), build_features(*row, HORIZONS, names)
    np.testing.assert_array_equal(every.only(names).inputs, some.inputs)

    (inputs, base_forecasts), (is_input, is_base) = every.flattened(), layout(names)
    withheld = Model().network.predict(inputs * is_input, np.where(is_base, base_forecasts, np.nan))
    computed = Model(own_features=names).network_in_use.predict(*some.flattened())
    np.testing.assert_allclose(computed, withheld, rtol=1e-3, atol=1e-3)


def test_the_shipped_prior_fits_the_features_and_beats_the_last_value_on_fresh_made_up_load():
    random, ratios = np.random.default_rng(99), []
    for examples in (made_up_examples(random) for _ in range(25)):
        median, _ = Model().network.predict(examples.inputs, examples.base_forecasts)
        errors = [
            examples.weight @ np.abs(miss) + 1e-9 for miss in (examples.change - median, examples.change)
        ]
        ratios.append(errors[0] / errors[1])
    assert np.median(ratios) < 0.85


@pytest.mark.parametrize("period", [7, 29, 90])
def test_a_series_own_period_is_found(period):
    steps = np.arange(2000)
    load = (10 * (steps % period == 0) + np.random.default_rng(0).normal(20, 1, len(steps))).astype(
        np.float32
    )
    autoregression = AutoregressionCache().at(
        lambda slots, at: load[at + 0 * slots], np.array([0]), np.array([1999]), np.array([0])
    )
    assert autoregression.period[0] % period == 0


@pytest.mark.parametrize(("day", "hours"), [("2026-03-29", 23), ("2026-10-25", 25), ("2026-07-01", 24)])
def test_a_day_follows_the_local_clock(day, hours):
    evening = datetime.fromisoformat(f"{day}T20:00").replace(tzinfo=ZoneInfo("Europe/Berlin"))
    step = np.array([int(evening.timestamp()) // 900])
    assert step - Clock(15 * MINUTE, "Europe/Berlin").days_before(step, np.array([1])) == 4 * hours


def test_the_middle_ignores_outliers_and_gaps():
    columns = np.array([[1, 2, 3, 4, 5, 6, 900], [np.nan] * 6 + [8], [np.nan] * 7]).T
    np.testing.assert_array_equal(trimmed_mean(columns), [4, 8, np.nan])
