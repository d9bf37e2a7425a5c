"""A linear SVM classifier for more rows than columns, by Mehrotra's interior-point method.

It minimises w'w/2 + C sum(error), where each row's signed margin + error - surplus = 1. A step
solves one system the size of the columns, so time grows in proportion to the rows.
"""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from loadsel.arrays import Floats, Mask

MAX_STEPS = 200
GAP = 1e-11  # between the primal and dual objectives, as a share of them
TO_BOUNDARY = 0.995


def svm_weights(x: Floats, labels: Mask, cost: float) -> Floats:
    """The weights of the columns of `x`. The bias is not penalised."""
    rows = np.column_stack([x - x.mean(axis=0), np.ones(len(x))]) * np.where(labels, 1, -1)[:, None]
    penalty, weights = np.append(np.ones(x.shape[1]), 0), np.zeros(rows.shape[1])
    # Each slack, the surplus or the error, pairs with a price: the row's dual, or C less that.
    slacks, prices = np.ones((2, len(x))), np.full((2, len(x)), cost / 2)
    for _ in range(MAX_STEPS):
        products = slacks * prices
        if products.sum() < GAP * (penalty @ weights**2 / 2 + cost * slacks[1].sum()):
            break
        newton = _Newton(rows, penalty, weights, slacks, prices)
        _, slack_step, price_step = newton.step(-products)
        length = min(1, _room(slacks, slack_step), _room(prices, price_step))
        hoped = ((slacks + length * slack_step) * (prices + length * price_step)).mean()
        centre = hoped**3 / products.mean() ** 2
        step, slack_step, price_step = newton.step(centre - products - slack_step * price_step)
        length = min(1, TO_BOUNDARY * min(_room(slacks, slack_step), _room(prices, price_step)))
        weights += length * step
        slacks += length * slack_step
        prices += length * price_step
    return weights[:-1]


class _Newton:
    def __init__(
        self, rows: Floats, penalty: Floats, weights: Floats, slacks: Floats, prices: Floats
    ) -> None:
        self._rows, self._slacks, self._prices = rows, slacks, prices
        self._imbalance = prices[0] @ rows - penalty * weights
        self._shortfall = 1 - rows @ weights - slacks[1] + slacks[0]
        self._stiffness = 1 / (slacks / prices).sum(axis=0)
        scaled = rows * np.sqrt(self._stiffness)[:, None]
        system = scaled.T @ scaled
        # Beside repeated columns of huge numbers, the penalty alone would be lost to rounding.
        system += np.diag(penalty + 1e-14 * system.diagonal())
        self._system = lu_factor(system, check_finite=False)

    def step(self, wanted: Floats) -> tuple[Floats, Floats, Floats]:
        """The steps of the weights, slacks and prices that change each pair's product by `wanted`."""
        relative = wanted / self._prices
        pull = self._stiffness * (self._shortfall + relative[0] - relative[1])
        step = lu_solve(self._system, self._imbalance + pull @ self._rows, check_finite=False)
        price_step = (pull - self._stiffness * (self._rows @ step)) * [[1], [-1]]
        return step, relative - self._slacks * price_step / self._prices, price_step


def _room(values: Floats, step: Floats) -> float:
    """How far along `step` the values stay positive."""
    return 1 / max(1e-9, -float((step / values).min()))
