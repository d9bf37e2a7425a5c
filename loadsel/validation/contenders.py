"""The selectors as they are compared, and the one classifier that judges their genes."""

from typing import Any

import numpy as np
from sklearn.feature_selection import f_classif
from sklearn.svm import SVC

from loadsel.arrays import Array, Floats, Ints
from loadsel.selection.columns import best_first, varying
from loadsel.selection.methods import METHODS

# Where the comparison departs from the defaults: Guyon's schedule, and the binning of IG-RFE's paper.
WISHES: dict[str, dict[str, Any]] = {"svm-rfe": {"step": 0.2, "shrink": True}, "ig-rfe": {"binning": "mdl"}}


def best_genes(method: str, x: Floats, y: Array, count: int, seed: int) -> Ints:
    count = min(count, x.shape[1])
    if method == "f-test":
        useful = np.flatnonzero(varying(x))
        with np.errstate(divide="ignore"):
            return useful[best_first(f_classif(x[:, useful], y)[0])[:count]]
    wishes = {"n_features_to_select": count, "task": "classification", "random_state": seed}
    return np.asarray(METHODS[method].build(**wishes, **WISHES.get(method, {})).fit(x, y).order_[:count])


def classifier() -> SVC:
    return SVC(kernel="linear", C=0.1, class_weight="balanced")


def scaled(x: Floats, train: Array, power: float = 1.0) -> Floats:
    """Centred, and divided by a power of the deviation, both as the training rows have them."""
    seen = x[train]
    return np.asarray((x - seen.mean(axis=0)) / np.where(varying(seen), seen.std(axis=0), 1) ** power)
