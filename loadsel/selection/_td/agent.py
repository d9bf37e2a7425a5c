"""What is learned: how deep the next cut should be, the SVM's penalty, and a scale for each feature."""

from collections.abc import Sequence

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State

CUTS = (0.1, 0.25, 0.5, 0.75)  # the actions: the share of the surviving features to drop
PENALTIES = (1.0, 4.0, 16.0)  # the actions of the final pass
PHASES, TRENDS = 5, 2
DISCOUNT = 0.5  # later rewards are far noisier than a cut's effect on them
SLOWEST_RATE = 0.1  # of Q, which is a plain mean until then
SCALE_RATE, SCALE_DECAY, SMOOTHING = 0.02, 0.01, 0.9

Situation = tuple[int, int]


def situation(surplus: float, worsening: bool) -> Situation:
    """The state: the survivors as a multiple of the number wanted, in powers of 4, and the loss's trend."""
    return min(PHASES - 1, int(np.log2(surplus) / 2)), int(worsening)


class Agent:
    """It resumes from an earlier agent's `memory`. A feature that it has not met starts at scale 1."""

    def __init__(
        self,
        names: list[str],
        memory: State,
        cuts: Sequence[float] = CUTS,
        penalties: Sequence[float] = PENALTIES,
    ) -> None:
        self.names, self.cuts = names, [float(cut) for cut in cuts]
        self.penalties = [float(penalty) for penalty in penalties]
        scales = memory.get("log_scales", {})
        self.log_scales = np.array([scales.get(name, 0.0) for name in names])
        policy = memory if memory.get("cuts") == self.cuts else {}
        blank = np.zeros((PHASES, TRENDS, len(cuts)))
        self.q, self._visits = np.array(policy.get("q", blank)), np.array(policy.get("visits", blank))
        self.episodes: int = policy.get("episodes", 0)
        tried = memory if memory.get("penalties") == self.penalties else {}
        self.penalty_values = np.array(tried.get("penalty_values", np.zeros(len(penalties))))
        self._trials: int = tried.get("trials", 0)
        self._mean_squares: dict[int, float] = {}

    def memory(self) -> State:
        """JSON values and arrays. Features that have gone are forgotten, so it stays bounded."""
        return {
            "cuts": self.cuts,
            "q": self.q,
            "visits": self._visits,
            "episodes": self.episodes,
            "penalties": self.penalties,
            "penalty_values": self.penalty_values,
            "trials": self._trials,
            "log_scales": dict(zip(self.names, self.log_scales.tolist(), strict=True)),
        }

    def act(self, state: Situation, random: np.random.Generator) -> int:
        """Epsilon-greedy with epsilon = 1/t. Equal values are settled by lot."""
        values, exploring = self.q[state], random.random() * self.episodes < 1
        return _by_lot(exploring | (values == values.max()), random)

    def learn(
        self, state: Situation, action: int, reward: float, following: tuple[Situation, int] | None
    ) -> None:
        """SARSA's update. Nothing follows the last cut."""
        future = self.q[following[0]][following[1]] if following else 0.0
        self._visits[state][action] += 1
        rate = _rate(self._visits[state][action])
        self.q[state][action] += rate * (reward + DISCOUNT * future - self.q[state][action])

    def best_penalty(self, random: np.random.Generator) -> float:
        """Greedy, as every trial explores all the penalties."""
        return self.penalties[_by_lot(self.penalty_values == self.penalty_values.max(), random)]

    def learn_penalties(self, rewards: Floats) -> None:
        """The same update, with a reward for each penalty. That ends a trial, so nothing follows."""
        self._trials += 1
        self.penalty_values += _rate(self._trials) * (rewards - self.penalty_values)

    def rescale(self, state: Situation, features: Ints, gradient: Floats) -> None:
        """An RMSProp step up the gradient of the TD error, with one mean square for each phase."""
        gradient = gradient * len(features)  # each feature's part shrinks as they grow in number
        phase, square = state[0], float(np.mean(gradient**2))
        mean_square = SMOOTHING * self._mean_squares.get(phase, square) + (1 - SMOOTHING) * square
        self._mean_squares[phase] = mean_square
        step = SCALE_RATE * gradient / np.sqrt(mean_square + 1e-30)
        self.log_scales[features] += step - SCALE_DECAY * self.log_scales[features]


def _rate(visits: float) -> float:
    return max(SLOWEST_RATE, 1 / visits)


def _by_lot(options: Mask, random: np.random.Generator) -> int:
    return int(np.flatnonzero(options)[random.integers(options.sum())])
