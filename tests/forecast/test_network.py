import numpy as np
import pytest

from loadsel.forecast.network import Examples, Network


def test_training_finds_the_median_and_the_bound():
    random = np.random.default_rng(0)
    inputs, base_forecasts = random.normal(size=(2, 20_000, 2)).astype(np.float32)
    # The first input says which anchor is right, and the second how noisy the outcome is.
    truth, noise = np.where(inputs[:, 0] > 0, *base_forecasts.T), np.where(inputs[:, 1] > 0, 0.5, 0.1)
    change = (truth + noise * random.normal(size=len(truth))).astype(np.float32)
    start = Network.untrained(2, (24, 24), 2, random)
    network = start.trained(
        Examples(inputs, base_forecasts, change, np.ones(len(change))), 1200, 2e-2, random, start, 0
    )

    median, spread = network.predict(inputs, base_forecasts)
    assert np.median(np.abs(median - truth)) < 0.03
    for size in (0.1, 0.5):
        assert np.median(spread[noise == size]) == pytest.approx(1.645 * size, rel=0.15)
