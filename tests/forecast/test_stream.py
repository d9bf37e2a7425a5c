import numpy as np
import pytest

from loadsel.clock import Clock
from loadsel.forecast.features.history_reader import HistoryReader
from loadsel.forecast.stream import ForecastStream, RawPredictions
from loadsel.telemetry.ring_buffer import unknown
from loadsel.times import HOUR

SLOTS = np.arange(20)


def new_track():
    return ForecastStream(
        HistoryReader(unknown, Clock(HOUR, "UTC"), np.zeros_like), np.array([1]), np.array([False])
    )


def issue(stream, origin, observed, model, planned=False):
    medians = np.stack([np.broadcast_to(model, 20), observed, np.zeros(20)], axis=-1)[:, None]
    raw = RawPredictions(
        SLOTS, observed, np.zeros(20, bool), medians, *np.ones((2, 20, 1)), np.full((20, 1), planned)
    )
    return stream.issue(origin, raw)


def test_a_bound_that_is_too_tight_widens_until_it_covers():
    stream, random = new_track(), np.random.default_rng(0)
    forecasts = [issue(stream, origin, random.normal(100, 2, 20), model=100) for origin in range(900)]
    assert forecasts[5].accuracy.coverage < 0.85
    assert forecasts[-1].accuracy.coverage == pytest.approx(0.95, abs=0.015)
    assert forecasts[-1].upper.mean() == pytest.approx(100 + 2 * 1.645, abs=0.4)


def test_a_baseline_serves_for_as_long_as_it_scores_better():
    stream, random = new_track(), np.random.default_rng(0)
    for origin in range(30):
        forecast = issue(stream, origin, random.normal(100, 2, 20), model=110)
    assert forecast.accuracy.serving == ["last_value"]
    np.testing.assert_array_equal(forecast.median[:, 0], forecast.observed)
    for origin in range(30, 300):
        forecast = issue(stream, origin, random.normal(100, 2, 20), model=100)
    assert forecast.accuracy.serving == ["model"]
    assert forecast.accuracy.errors["model"] < forecast.accuracy.errors["last_value"]


def test_a_sudden_loss_of_skill_is_drift():
    stream, random = new_track(), np.random.default_rng(0)
    for origin in range(200):
        issue(stream, origin, random.normal(100, 2, 20), model=100)
    assert not stream.scorecard.has_drifted()
    for origin in range(200, 212):
        issue(stream, origin, random.normal(100, 2, 20), model=106)
    assert stream.scorecard.has_drifted()


def test_a_late_sample_is_judged_once():
    stream = new_track()
    issue(stream, 0, np.full(20, 100.0), model=100)
    issue(stream, 1, np.full(20, np.nan), model=100)
    for _ in range(2):
        forecast = issue(stream, 1, np.full(20, 103.0), model=100)
    assert forecast.accuracy.errors["model"] == 3
    assert issue(stream, 2, np.full(20, 100.0), model=100).accuracy.errors["model"] == pytest.approx(
        1.5, abs=0.02
    )


def test_a_baseline_overrides_neither_a_series_that_the_model_suits_nor_a_planned_event():
    stream, random = new_track(), np.random.default_rng(0)
    model = np.array([100, *[110] * 19])
    for origin in range(60):
        forecast = issue(stream, origin, random.normal(100, 2, 20), model)
    assert forecast.accuracy.serving == ["last_value"]
    assert forecast.median[0, 0] == pytest.approx(100, abs=0.1)
    assert issue(stream, 60, np.full(20, 100.0), 300, planned=True).median == pytest.approx(300, abs=1)
