"""SARSA over how deep the next cut should be, and a learned scale for each feature."""

from collections.abc import Sequence

import numpy as np

from loadsel.arrays import Floats, Ints, State

CUTS = (0.1, 0.25, 0.5, 0.75)  # the actions: the share of the surviving features to drop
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

    def __init__(self, names: list[str], memory: State, cuts: Sequence[float] = CUTS) -> None:
        self.names, self.cuts = names, [float(cut) for cut in cuts]
        scales = memory.get("log_scales", {})
        self.log_scales = np.array([scales.get(name, 0.0) for name in names])
        policy = memory if memory.get("cuts") == self.cuts else {}
        blank = np.zeros((PHASES, TRENDS, len(cuts)))
        self.q, self._visits = np.array(policy.get("q", blank)), np.array(policy.get("visits", blank))
        self.episodes: int = policy.get("episodes", 0)
        self._mean_squares: dict[int, float] = {}

    def memory(self) -> State:
        """JSON values and arrays. Features that have gone are forgotten, so it stays bounded."""
        return {
            "cuts": self.cuts,
            "q": self.q,
            "visits": self._visits,
            "episodes": self.episodes,
            "log_scales": dict(zip(self.names, self.log_scales.tolist(), strict=True)),
        }

    def act(self, state: Situation, random: np.random.Generator) -> int:
        """Epsilon-greedy with epsilon = 1/t. Equal values are settled by lot."""
        values, exploring = self.q[state], random.random() * self.episodes < 1
        options = np.flatnonzero(exploring | (values == values.max()))
        return int(options[random.integers(len(options))])

    def learn(
        self, state: Situation, action: int, reward: float, following: tuple[Situation, int] | None
    ) -> None:
        """SARSA's update. Nothing follows the last cut."""
        future = self.q[following[0]][following[1]] if following else 0.0
        self._visits[state][action] += 1
        rate = max(SLOWEST_RATE, 1 / self._visits[state][action])
        self.q[state][action] += rate * (reward + DISCOUNT * future - self.q[state][action])

    def rescale(self, state: Situation, features: Ints, gradient: Floats) -> None:
        """An RMSProp step up the gradient of the TD error, with one mean square for each phase."""
        gradient = gradient * len(features)  # each feature's part shrinks as they grow in number
        phase, square = state[0], float(np.mean(gradient**2))
        mean_square = SMOOTHING * self._mean_squares.get(phase, square) + (1 - SMOOTHING) * square
        self._mean_squares[phase] = mean_square
        step = SCALE_RATE * gradient / np.sqrt(mean_square + 1e-30)
        self.log_scales[features] += step - SCALE_DECAY * self.log_scales[features]
