"""How good, how stable and how certain a result is."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import stats
from sklearn.metrics import confusion_matrix

from loadsel.arrays import Array, Floats, Ints

Row: TypeAlias = dict[str, Any]  # JSON values


def accuracies(truth: Array, predicted: Array) -> Row:
    """Of two classes the positive one is the diseased, or else the rarer. More are each positive in turn."""
    classes, sizes = np.unique(truth, return_counts=True)
    table = confusion_matrix(truth, predicted, labels=np.union1d(classes, predicted))
    known = table.sum(axis=1) > 0
    right = table.diagonal()[known]
    recall = right / sizes
    specificity = 1 - (table.sum(axis=0)[known] - right) / (len(truth) - sizes)
    positive = [np.argmin(np.where(classes == "normal", np.inf, sizes))] if len(classes) == 2 else slice(None)
    return {
        "accuracy": float(right.sum() / len(truth)),
        "balanced_accuracy": float(recall.mean()),
        "sensitivity": float(recall[positive].mean()),
        "specificity": float(specificity[positive].mean()),
    }


def stability(selections: Sequence[Ints], features: int) -> float:
    """Nogueira's index: 1 if the selections are all the same, and about 0 if they are random."""
    chosen = np.array([np.isin(np.arange(features), selection) for selection in selections])
    share = chosen.mean()
    return 1.0 if share == 1 else float(1 - chosen.var(axis=0, ddof=1).mean() / (share * (1 - share)))


def interval(values: Floats | Sequence[float]) -> Row:
    """The mean, and Student's 95% interval for it."""
    mean = float(np.mean(values))
    margin = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return {"mean": mean, "low": mean - margin, "high": mean + margin}
