"""SVM-RFE whose cuts are chosen, and whose criterion is weighted, by SARSA."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data

from loadsel.arrays import Floats, Ints, Mask, State

ACTIONS = [(share, strength) for share in (0.1, 0.25, 0.5) for strength in (1e-3, 3e-2)]
PHASES = 4
LEARNING_RATE, DISCOUNT, WORK_PRICE, SCALE_RATE = 0.3, 0.9, 1e-3, 0.02


class TDSVMRFE(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Rank features for a continuous target, on rows in time order, and choose how many to keep.

    Each episode eliminates on earlier rows and is rewarded on later ones, `gap` rows apart.
    `memory` is the `memory_` of an earlier fit, with one scale for each present column.
    """

    def __init__(self, *, episodes: int = 20, gap: int = 0, random_state: int | None = None) -> None:
        self.episodes = episodes
        self.gap = gap
        self.random_state = random_state

    def fit(self, X: Floats, y: Floats, memory: State | None = None) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
        rows = np.column_stack([x, (y - y.mean()) / (y.std() or 1)])
        memory = memory or {}
        self._q = np.array(memory.get("q", np.zeros((PHASES, 2, len(ACTIONS)))))
        self._scales = np.array(memory.get("scales", np.ones(x.shape[1])))
        self._mean_square = np.ones(x.shape[1])
        self._random = np.random.default_rng(self.random_state)

        positions, sizes = [], []
        for episode in range(1, self.episodes + 1):
            cut = max(1, int(len(rows) * self._random.uniform(0.5, 0.85)))
            train, test = rows[:cut], rows[min(cut + self.gap, len(rows) - 1) :]
            order, size = self._eliminate(
                train.T @ train / len(train), test.T @ test / len(test), 1 / episode
            )
            positions.append(np.argsort(order))
            sizes.append(size)
        self.scores_ = np.mean(1 / (1 + np.array(positions)), axis=0)
        self.order_ = np.argsort(-self.scores_, kind="stable")
        self.n_features_ = int(np.median(sizes))
        self.memory_ = {"q": self._q, "scales": self._scales}
        return self

    def _get_support_mask(self) -> Mask:
        return np.asarray(np.argsort(self.order_) < self.n_features_)

    def _eliminate(self, train: Floats, test: Floats, epsilon: float) -> tuple[Ints, int]:
        """One episode. Gives the features from best to worst, and the count with the least held-out loss."""
        count = len(train) - 1
        alive, dropped = np.arange(count), list[int]()
        state = (0, 0)
        action = self._act(state, epsilon)
        loss = _fit(train, test, alive, ACTIONS[action][1])[1]
        best = (loss, count)
        while len(alive) > 1:
            share, strength = ACTIONS[action]
            criterion = (_fit(train, test, alive, strength)[0] * self._scales[alive]) ** 2
            worst_first = np.argsort(criterion, kind="stable")
            cut = max(1, int(share * len(alive)))
            dropped += alive[worst_first[:cut]].tolist()
            work, alive = len(alive) / count, alive[worst_first[cut:]]
            weights, new_loss = _fit(train, test, alive, strength)

            next_state = (int((PHASES - 1) * (1 - np.log(len(alive)) / np.log(count))), int(new_loss > loss))
            next_action = self._act(next_state, epsilon)
            future = DISCOUNT * self._q[next_state][next_action] if len(alive) > 1 else 0
            error = loss - new_loss - WORK_PRICE * work + future - self._q[state][action]
            self._q[state][action] += LEARNING_RATE * error
            gradient = error * self._scales[alive] * weights**2
            self._mean_square[alive] = 0.9 * self._mean_square[alive] + 0.1 * gradient**2
            self._scales[alive] *= np.exp(SCALE_RATE * gradient / np.sqrt(self._mean_square[alive] + 1e-12))
            state, action, loss = next_state, next_action, new_loss
            best = min(best, (loss, len(alive)))
        return np.array([*alive, *reversed(dropped)]), best[1]

    def _act(self, state: tuple[int, int], epsilon: float) -> int:
        if self._random.random() < epsilon:
            return int(self._random.integers(len(ACTIONS)))
        return int(self._q[state].argmax())


def _fit(train: Floats, test: Floats, alive: Ints, strength: float) -> tuple[Floats, float]:
    """The weights of a linear SVM regressor with squared loss, and its held-out loss, from second moments."""
    block = np.ix_(alive, alive)
    weights = np.linalg.solve(train[block] + strength * np.eye(len(alive)), train[alive, -1])
    return weights, float(test[-1, -1] - 2 * weights @ test[alive, -1] + weights @ test[block] @ weights)
