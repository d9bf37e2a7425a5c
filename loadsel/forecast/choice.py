"""Asking a selector which candidate features foretell load."""

from dataclasses import dataclass

import numpy as np

from loadsel.arrays import Floats, Ints, State

SELECTORS = ("td-svm-rfe",)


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
    from loadsel.selection import TDSVMRFE

    scales = memory.get("scales", {})
    start = {**memory, "scales": np.array([scales.get(name, 1.0) for name in names])}
    fitted = TDSVMRFE(gap=gap, random_state=seed).fit(x, y, start)
    learned = {**fitted.memory_, "scales": dict(zip(names, fitted.memory_["scales"].tolist(), strict=True))}
    return Choice(fitted.order_, fitted.n_features_, fitted.scores_, learned)
