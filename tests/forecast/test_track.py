import numpy as np
import pytest

from loadsel.forecast.clock import Clock
from loadsel.forecast.past import Past, unknown
from loadsel.forecast.track import Guesses, Track
from loadsel.times import HOUR

SLOTS = np.arange(20)


def new_track():
    return Track(Past(unknown, Clock(HOUR, "UTC"), np.zeros_like), np.array([1]))


def issue(track, origin, observed, model, spread=1.0):
    medians = np.stack([np.broadcast_to(model, 20), observed, np.zeros(20)], axis=-1)[:, None]
    return track.issue(
        origin, Guesses(SLOTS, observed, np.zeros(20, bool), medians, np.full((20, 1), spread))
    )


def test_a_bound_that_is_too_tight_widens_until_it_covers():
    track, random = new_track(), np.random.default_rng(0)
    forecasts = [issue(track, origin, random.normal(100, 2, 20), model=100) for origin in range(900)]
    assert forecasts[5].accuracy.coverage < 0.85
    assert forecasts[-1].accuracy.coverage == pytest.approx(0.95, abs=0.015)
    assert forecasts[-1].upper.mean() == pytest.approx(100 + 2 * 1.645, abs=0.4)


def test_a_baseline_serves_for_as_long_as_it_scores_better():
    track, random = new_track(), np.random.default_rng(0)
    for origin in range(30):
        forecast = issue(track, origin, random.normal(100, 2, 20), model=110)
    assert forecast.accuracy.serving == ["last_value"]
    np.testing.assert_array_equal(forecast.median[:, 0], forecast.observed)
    for origin in range(30, 300):
        forecast = issue(track, origin, random.normal(100, 2, 20), model=100)
    assert forecast.accuracy.serving == ["model"]
    assert forecast.accuracy.errors["model"] < forecast.accuracy.errors["last_value"]


def test_a_sudden_loss_of_skill_is_drift():
    track, random = new_track(), np.random.default_rng(0)
    for origin in range(200):
        issue(track, origin, random.normal(100, 2, 20), model=100)
    assert not track.scorecard.has_drifted()
    for origin in range(200, 212):
        issue(track, origin, random.normal(100, 2, 20), model=106)
    assert track.scorecard.has_drifted()
