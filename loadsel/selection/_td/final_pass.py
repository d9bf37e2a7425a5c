"""The last elimination on a wide table of labelled rows, and the trials that teach the agent its penalty.

Pooled episodes favour groups of features that say the same thing, and one pass on all the rows thins them
out. A light penalty thins them more, and a heavy one gives a choice that changes less with the rows.
"""

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.selection._arrays import best_first
from loadsel.selection._td.agent import Agent
from loadsel.selection._td.splits import PENALTY, Split, Splits

CUT, DEEP_CUT = 0.25, 0.7  # on the shortlist, and on the way to it
MOMENTUM = 0.9  # the weight of a feature's earlier rounds in its standing
JUDGE_PENALTY = 1.0  # of the one classifier that scores every penalty's features
STABILITY_PRICE = 0.12  # the error that a penalty e times heavier is worth, times the root of the rows


def narrow(features: Ints, wanted: int, split: Split, penalty: float, cut: float = CUT) -> tuple[Ints, int]:
    """The features, best first, by elimination down to `wanted`; and the number fitted."""
    features, standing, left, work = features.copy(), np.zeros(len(features)), len(features), 0
    while True:
        alive = features[:left]
        standing = MOMENTUM * standing[:left] + np.log(split.fit(alive, penalty).shares() + 1e-30)
        order = best_first(standing)
        alive[:], standing, work = alive[order], standing[order], work + left
        left = max(wanted, int(left * (1 - cut)))
        if left == wanted:
            return features, work


def learn_penalty(
    agent: Agent, splits: Splits, labels: Ints, shortlisted: int, wanted: int, trials: int
) -> int:
    """Rehearse the final pass with each penalty on new splits, and count the features fitted.

    Each split makes its own shortlist, as the pooled one has seen its held-out rows.
    """
    bonus, work = _stability_bonus(agent.penalties, labels), 0
    for _ in range(trials):
        split, errors = splits.draw_classifier(), []
        order, fitted = narrow(np.arange(len(agent.names)), shortlisted, split, PENALTY, DEEP_CUT)
        work += fitted
        for penalty in agent.penalties:
            best, fitted = narrow(order[:shortlisted], wanted, split, penalty)
            errors.append(split.error(best[:wanted], JUDGE_PENALTY))
            work += fitted + wanted
        agent.learn_penalties(bonus - errors)
    return work


def _stability_bonus(penalties: list[float], labels: Ints) -> Floats:
    """What a heavier penalty is worth. With few rows in a class, a lighter one often wins by luck."""
    sizes = np.bincount(labels)
    effective_rows = len(sizes) ** 2 / (1 / sizes).sum()
    return np.asarray(STABILITY_PRICE * np.log(penalties) / np.sqrt(effective_rows))
