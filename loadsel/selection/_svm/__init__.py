"""Elimination under one linear SVM for each pair of classes, by the solver that suits the shape."""

from itertools import combinations

import numpy as np
from sklearn.svm import SVC

from loadsel.arrays import Floats, Ints
from loadsel.selection._svm.interior_point import svm_weights

MAX_GRAM_CELLS = 2**26
# With this many rows in a pair, and to each column, the rows on the margin change too much from
# round to round for the last solution to help.
MANY_ROWS, ROWS_A_COLUMN = 700, 5


def eliminate_for_labels(x: Floats, y: Ints, survivors: Ints, cost: float, tol: float) -> Ints:
    """The columns from best to worst, when each round leaves the next count in `survivors`."""
    pairs = [np.flatnonzero((y == a) | (y == b)) for a, b in combinations(range(y.max() + 1), 2)]
    width, order = max(map(len, pairs)), np.arange(x.shape[1])
    entering = np.append(len(order), survivors[:-1])
    is_tall = width >= np.maximum(MANY_ROWS, ROWS_A_COLUMN * entering)
    warm = np.count_nonzero(~is_tall) if len(pairs) * width**2 <= MAX_GRAM_CELLS else 0
    if warm:
        from loadsel.selection._svm.margin import eliminate_with_gram

        order = eliminate_with_gram(x, y, pairs, survivors[:warm], cost, tol)
    for left, tall in zip(entering[warm:], is_tall[warm:], strict=True):
        alive = np.sort(order[:left])
        if tall:
            weights = np.array([svm_weights(x[np.ix_(p, alive)], y[p] == y[p[0]], cost) for p in pairs])
        else:
            weights = SVC(kernel="linear", C=cost, tol=tol).fit(x[:, alive], y).coef_
        lengths = np.linalg.norm(weights, axis=0).astype(np.float32)  # so that repeated columns tie
        order[:left] = alive[np.argsort(lengths, kind="stable")[::-1]]
    return order
