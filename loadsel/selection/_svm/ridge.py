"""Elimination under an SVM regressor with squared loss, which is ridge regression with a penalised bias."""

from collections.abc import Generator

import numpy as np

from loadsel.arrays import Floats, Ints

# Yields the weights of the surviving features, and is sent the places among them to drop.
Fits = Generator[Floats, Ints, None]


def eliminate_for_quantity(x: Floats, y: Floats, survivors: Ints, penalty: float) -> Ints:
    """The columns from best to worst, when each round leaves the next count in `survivors`."""
    alive, dropped, rebuild_at = np.arange(x.shape[1]), list[int](), x.shape[1]
    moments = None
    for left in survivors:
        if len(alive) <= rebuild_at:  # a fresh start at each halving keeps rounding errors small
            rebuild_at = len(alive) // 2
            if len(alive) > len(x):
                fits = _downdating_gram(x[:, alive], y, penalty)
            else:
                if moments is None:
                    covered, moments = alive, _moments(x if not dropped else x[:, alive], y)
                rows = np.append(np.searchsorted(covered, alive), [-2, -1])
                fits = _downdating_inverse(moments[np.ix_(rows, rows)], penalty)
            weights = next(fits)
        worst = np.argsort(np.abs(weights), kind="stable")[: len(alive) - left]
        dropped += alive[worst].tolist()
        alive = np.delete(alive, worst)
        if len(alive) > rebuild_at:
            weights = fits.send(worst)
    return np.array(dropped[::-1])


def _moments(x: Floats, y: Floats) -> Floats:
    """Sums of products of the columns, a constant and the target."""
    extra = np.column_stack([np.ones(len(y)), y])
    mixed = extra.T @ x
    return np.block([[x.T @ x, mixed.T], [mixed, extra.T @ extra]])


def _downdating_inverse(moments: Floats, penalty: float) -> Fits:
    inverse = np.linalg.inv(moments[:-1, :-1] + penalty * np.eye(len(moments) - 1))
    weights, alive = inverse @ moments[:-1, -1], np.arange(len(inverse) - 1)
    # The downdates are kept as factors, so each costs a product with a vector and writes no matrix.
    factors, used = np.empty((len(alive), len(inverse))), 0
    while True:
        worst = yield weights[alive]
        for feature in alive[worst]:
            column = inverse[feature] - factors[:used, feature] @ factors[:used]
            weights -= column * (weights[feature] / column[feature])
            factors[used] = column / np.sqrt(abs(column[feature]))
            used += 1
        alive = np.delete(alive, worst)


def _downdating_gram(x: Floats, y: Floats, penalty: float) -> Fits:
    gram, alive = x @ x.T + 1 + penalty * np.eye(len(x)), np.arange(x.shape[1])
    while True:
        worst = yield (np.linalg.solve(gram, y) @ x)[alive]
        gone = x[:, alive[worst]]
        gram -= gone @ gone.T
        alive = np.delete(alive, worst)
