"""Asking a selector which candidate features foretell load."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, State
from loadsel.selection.columns import positions, standardised, varying
from loadsel.selection.methods import METHODS
from loadsel.selection.td.agent import Agent
from loadsel.selection.td.search import search

SELECTORS = (*(name for name, method in METHODS.items() if method.continuous), "all")
MOST_KEPT = 16  # by the selectors that cannot tell how many features are worth keeping
RELIEF_ROWS = 500


@dataclass(frozen=True)
class Choice:
    order: Ints  # every candidate's column, best first
    kept: int  # how many of the best are worth their cost
    importance: Floats  # by column: not negative, and larger is better
    memory: State  # what the next run should start from


def choose(
    selector: str, names: list[str], x: Floats, y: Floats, *, gap: int, memory: State, seed: int
) -> Choice:
    """Rank the columns of `x`, whose rows are in time order. Rows within `gap` share a future."""
    count = len(names)
    if selector == "all":
        return Choice(np.arange(count), count, np.ones(count), {})
    useful = varying(x)
    if not useful.any() or not varying(y):
        return Choice(np.arange(count), 1, np.ones(count), memory)  # an idle fleet teaches nothing
    if selector != "td-svm-rfe":
        return _ask_estimator(selector, x, y, seed)

    columns = np.flatnonzero(useful)
    agent = Agent([names[column] for column in columns], memory)
    # A young history may be little longer than the gap, and still needs a choice.
    ranking = search(x[:, columns], y, agent, seed, gap=min(gap, len(y) // 4))
    importance = np.zeros(count)
    importance[columns] = ranking.scores
    order = np.concatenate([columns[ranking.order], np.flatnonzero(~useful)])
    return Choice(order, ranking.kept, importance, agent.memory())


def _ask_estimator(selector: str, x: Floats, y: Floats, seed: int) -> Choice:
    wanted = None if METHODS[selector].sizes_itself else min(MOST_KEPT, int(varying(x).sum()))
    estimator = METHODS[selector].build(
        n_features_to_select=wanted, task="regression", random_state=seed, n_references=RELIEF_ROWS
    )
    estimator.fit(standardised(x), y)
    return Choice(estimator.order_, estimator.n_features_, 1 / (1 + positions(estimator.order_)), {})
