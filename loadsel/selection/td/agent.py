"""SARSA over how to make the next cut, and a learned scale for each feature."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from loadsel.arrays import Floats, Ints, State


class Action(NamedTuple):
    share: float  # of the surviving features, to drop
    strength: float  # of the SVM's regularisation


ACTIONS = tuple(Action(*pair) for pair in product((0.25, 0.5, 0.75), (1.0, 10.0)))
PHASES, TRENDS = 5, 2
SLOWEST_RATE = 0.1
SCALE_RATE, SCALE_DECAY, SMOOTHING = 0.02, 0.01, 0.9

Situation = tuple[int, int]


def situation(surplus: float, worsening: bool) -> Situation:
    """The state: the survivors as a multiple of the number wanted, in powers of 4, and the loss's trend."""
    return min(PHASES - 1, int(np.log2(surplus) / 2)), int(worsening)


@dataclass
class Agent:
    q: Floats  # by phase, trend and action
    visits: Floats  # likewise
    log_scales: Floats  # by feature
    episodes: int = 0

    @classmethod
    def recalled(cls, memory: State, names: list[str]) -> Self:
        """The agent that `memory` describes. A feature that it has not met starts at scale 1."""
        shape, scales = (PHASES, TRENDS, len(ACTIONS)), memory.get("log_scales", {})
        return cls(
            q=np.array(memory.get("q", np.zeros(shape))),
            visits=np.array(memory.get("visits", np.zeros(shape))),
            log_scales=np.array([scales.get(name, 0.0) for name in names]),
            episodes=memory.get("episodes", 0),
        )

    def __post_init__(self) -> None:
        self._mean_square = 0.0

    def memory(self, names: list[str]) -> State:
        """JSON values and arrays. Features that have gone are forgotten, so it stays bounded."""
        scales = dict(zip(names, self.log_scales.tolist(), strict=True))
        return {"q": self.q, "visits": self.visits, "log_scales": scales, "episodes": self.episodes}

    def act(self, state: Situation, random: np.random.Generator) -> int:
        """Epsilon-greedy with epsilon = 1/t. Equal values are settled by lot."""
        values = self.q[state]
        if random.random() * self.episodes < 1:
            return int(random.integers(len(ACTIONS)))
        best = np.flatnonzero(values == values.max())
        return int(best[random.integers(len(best))])

    def learn(self, state: Situation, action: int, outcome: float) -> float:
        """Move Q towards reward + Q(s', a'), and give the TD error."""
        error = float(outcome - self.q[state][action])
        self.visits[state][action] += 1
        self.q[state][action] += max(SLOWEST_RATE, 1 / self.visits[state][action]) * error
        return error

    def rescale(self, features: Ints, gradient: Floats) -> None:
        """An RMSProp step up the gradient of the TD error."""
        size = np.sqrt(np.mean(gradient**2))
        if size > 0:
            self.log_scales[features] += (
                SCALE_RATE * gradient / size - SCALE_DECAY * self.log_scales[features]
            )
