import json

import numpy as np
import pytest
from scipy.signal import lfilter

from loadsel.forecast.choice.selector import select_features
from loadsel.selection.methods import SELECTORS


def telemetry(rows=3000, columns=30, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)).astype(np.float32)
    x[:, 0] = 7
    return x, x[:, 4] - x[:, 9] + random.normal(size=rows)


@pytest.mark.parametrize("selector", [name for name in SELECTORS if name != "all"])
def test_every_selector_puts_the_signals_first_and_the_constant_last(selector):
    x, y = telemetry()
    choice = select_features(selector, x, y, gap=10, memory={}, seed=0)
    assert set(choice.order[:2]) == {4, 9} and choice.order[-1] == 0
    assert sorted(choice.order) == list(range(30))
    assert 2 <= choice.kept < 30
    assert (np.diff(choice.scores[choice.order]) <= 0).all() and choice.scores.min() >= 0


def test_all_keeps_everything():
    assert select_features("all", *telemetry(), gap=0, memory={}, seed=0).kept == 30


def test_noise_is_left_out_and_a_seed_repeats():
    first, second = (
        select_features("td-svm-rfe", *telemetry(columns=200), gap=10, memory={}, seed=3) for _ in "12"
    )
    assert first.kept == 2
    assert np.array_equal(first.scores, second.scores)


@pytest.mark.parametrize("seed", range(3))
def test_columns_that_merely_drift_are_left_out(seed):
    random = np.random.default_rng(seed)
    x = lfilter([1], [1, -0.98], random.normal(size=(8000, 200)), axis=0)
    x[:, :2] = random.normal(size=(8000, 2))
    y = 0.4 * x[:, 0] + 0.3 * x[:, 1] + lfilter([1], [1, -0.7], random.normal(size=8000))
    choice = select_features("td-svm-rfe", x, y, gap=20, memory={}, seed=seed)
    assert sorted(choice.order[:2]) == [0, 1]
    assert choice.kept <= 3  # one of the 198 may pass by luck


def test_memory_is_plain_data_that_the_next_selection_resumes_from():
    x, y = telemetry()
    memory = select_features("td-svm-rfe", x, y, gap=10, memory={}, seed=0).memory
    stored = json.loads(json.dumps(memory, default=np.ndarray.tolist))
    later = select_features("td-svm-rfe", x, y, gap=10, memory=stored, seed=0).memory
    assert later["episodes"] == 2 * memory["episodes"]


@pytest.mark.parametrize("selector", SELECTORS)
def test_an_idle_fleet_and_a_young_history_still_get_a_choice(selector):
    x, y = telemetry(rows=32, columns=40)
    for columns, target in [(x, y), (x, 0 * y), (0 * x, y)]:
        choice = select_features(selector, columns, target, gap=100, memory={}, seed=0)
        assert choice.kept >= 1 and choice.scores[choice.order[: choice.kept]].sum() > 0
