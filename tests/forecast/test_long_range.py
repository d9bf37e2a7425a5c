import numpy as np
import pytest

from loadsel.forecast.long_range import __main__ as pretraining
from loadsel.forecast.long_range.features import WINDOW
from loadsel.forecast.long_range.made_up_weeks import made_up_weeks
from loadsel.forecast.long_range.model import quantiles
from loadsel.forecast.pretrained.made_up_load import Dice
from loadsel.times import HOUR

AHEAD = np.array([1, 24, 100, 168, 336])


@pytest.fixture(scope="module")
def load():
    """Series that the networks have not seen."""
    random = np.random.default_rng(1)
    return np.array([made_up_weeks(Dice(random, WINDOW + 336, HOUR)) for _ in range(300)])


def test_the_weights_suit_the_features(load):
    (lower, median, upper), actual = quantiles(load[:, :WINDOW], AHEAD), load[:, WINDOW - 1 + AHEAD]
    last_week, size = (
        load[:, WINDOW - 1 + AHEAD - 168 * (1 + (AHEAD > 168))],
        np.nanmean(load, axis=1)[:, None],
    )
    known = ~np.isnan(actual + last_week) & (size > 0)
    error, rival = ((np.abs(actual - guess) / (size + 1))[known].mean() for guess in (median, last_week))
    assert error < 0.85 * rival
    assert 0.93 < (actual <= upper)[known].mean() < 0.99
    assert 0.93 < (actual >= lower)[known].mean() < 0.99


@pytest.mark.parametrize("hours", [1, 30, 200, WINDOW])
def test_quantiles_are_in_order_whatever_the_history_and_the_unit(load, hours):
    window = np.where(np.arange(WINDOW) >= WINDOW - hours, load[:60, :WINDOW], np.nan)
    found, has_past = quantiles(window, AHEAD), ~np.isnan(window).all(axis=1)
    assert np.isnan(found[:, ~has_past]).all()
    assert (np.diff(found[:, has_past], axis=0, prepend=0) >= 0).all()
    np.testing.assert_allclose(quantiles(window * 2.0**30, AHEAD) / 2.0**30, found, rtol=1e-4, atol=1e-6)


def test_a_series_that_was_always_empty_is_expected_to_stay_so():
    assert not quantiles(np.zeros((1, WINDOW)), AHEAD).any()


def test_pretraining_learns(monkeypatch):
    monkeypatch.setattr(pretraining, "TRAINING_STEPS", 100)
    examples = pretraining.made_up_examples(random := np.random.default_rng(0))
    median, _ = pretraining.trained(examples, 1, random).predict(examples.inputs, examples.base_forecasts)
    assert np.abs(examples.change - median).mean() < np.abs(examples.change).mean()
