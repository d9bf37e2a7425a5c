"""How good, how stable and how certain a result is."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import stats
from sklearn.metrics import confusion_matrix

from loadsel.arrays import Array, Floats, Ints

Row: TypeAlias = dict[str, Any]  # JSON values

_HEALTHY = re.compile(
    r"\b(normals?|norm|healthy?|controls?|ctrl|ctl|hc|benign|negative|neg|adjacent|wild ?type|wt|mock|sham"
    r"|baseline|reference)\b|^(n|no|false|0|0 0|-1|-1 0)$"
)
_DISEASED = re.compile(
    r"\b(tumou?r\w*|cancer\w*|\w+oma|malignant|disease\w*|cases?|patients?|sick|ill|affected|infected|lesion\w*"
    r"|abnormal|positive|pos|mutant|treated)\b|^(t|yes|true)$"
)
_NEGATION = re.compile(r"\b(non ?|not |no |without |un(?=health|affected|infected|treated))(?=\w)| free\b")


def positive_class(classes: Array, sizes: Ints) -> int:
    """Of two classes, the one whose name says more of disease and less of health; or else the rarer."""
    return min(range(2), key=lambda at: (-_sickness(str(classes[at])), sizes[at]))


def is_healthy(label: str) -> bool:
    return _sickness(label) < 0


def _sickness(label: str) -> int:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", label).casefold()
    words = re.sub(r"(?!^-)[\W_]+", " ", spaced).strip()
    bare, negations = _NEGATION.subn("", words)
    sickness = -1 if _HEALTHY.search(bare) else 1 if _DISEASED.search(bare) else 0
    # What a label denies is a disease, unless it is known to be health.
    return -(sickness or 1) if negations else sickness


def accuracies(truth: Array, predicted: Array) -> Row:
    """Of two classes the positive one is the diseased, or else the rarer. More are each positive in turn."""
    classes, sizes = np.unique(truth, return_counts=True)
    table = confusion_matrix(truth, predicted, labels=np.union1d(classes, predicted))
    known = table.sum(axis=1) > 0
    right = table.diagonal()[known]
    recall = right / sizes
    specificity = 1 - (table.sum(axis=0)[known] - right) / (len(truth) - sizes)
    positive = [positive_class(classes, sizes)] if len(classes) == 2 else list(range(len(classes)))
    return {
        "positive": str(classes[positive[0]]) if len(positive) == 1 else None,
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
