"""The selectors compared under cross-validation, with one classifier to judge their genes."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.feature_selection import f_classif
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.svm import SVC

from loadsel.arrays import Array, Floats, Ints
from loadsel.selection._arrays import best_first, varying
from loadsel.selection.methods import SELECTION_METHODS
from loadsel.validation.gene_set import FOLDS, GeneSet
from loadsel.validation.measures import Row, accuracies, stability

# Where the comparison departs from the defaults: Guyon's schedule, and the binning of IG-RFE's paper.
WISHES: dict[str, dict[str, Any]] = {"svm-rfe": {"step": 0.2, "shrink": True}, "ig-rfe": {"binning": "mdl"}}


def best_genes(method: str, x: Floats, y: Array, count: int, seed: int) -> Ints:
    count = min(count, x.shape[1])
    if method == "f-test":
        useful = np.flatnonzero(varying(x))
        with np.errstate(divide="ignore"):
            return useful[best_first(f_classif(x[:, useful], y)[0])[:count]]
    wishes = {"n_features_to_select": count, "task": "classification", "random_state": seed}
    return np.asarray(
        SELECTION_METHODS[method].build(**wishes, **WISHES.get(method, {})).fit(x, y).order_[:count]
    )


def classifier() -> SVC:
    return SVC(kernel="linear", C=0.1, class_weight="balanced")


def scaled(x: Floats, train: Array, power: float = 1.0) -> Floats:
    """Centred, and divided by a power of the deviation, both as the training rows have them."""
    seen = x[train]
    return np.asarray((x - seen.mean(axis=0)) / np.where(varying(seen), seen.std(axis=0), 1) ** power)


GENES = 16
PAIRED = {"colon_notterman"}  # whose samples are named like Tumor.27, by patient
LEAKY = "f-test-outside"  # the classic mistake: genes chosen before the folds are drawn


def folds(data: GeneSet, seed: int) -> Iterator[tuple[Ints, Ints]]:
    if data.name in PAIRED:
        patients = [sample.rpartition(".")[2] for sample in data.samples]
        yield from StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed).split(
            data.values, data.labels, patients
        )
    else:
        yield from StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(data.values, data.labels)


def cross_validate(data: GeneSet, method: str, seeds: range) -> Row:
    """One pass over the folds for each seed."""
    y, truth, predicted, selections, seconds = data.labels, [], [], [], []
    for seed in seeds:
        for train, test in folds(data, seed):
            x, began = scaled(data.values, train), time.thread_time()
            if method == LEAKY:
                genes = best_genes("f-test", x, y, GENES, seed)
            else:
                genes = best_genes(method, x[train], y[train], GENES, seed)
            seconds.append(time.thread_time() - began)
            selections.append(genes)
            truth.append(y[test])
            predicted.append(classifier().fit(x[:, genes][train], y[train]).predict(x[:, genes][test]))
    return {
        "set": data.name,
        "method": method,
        **accuracies(np.concatenate(truth), np.concatenate(predicted)),
        "stability": stability(selections, len(data.genes)),
        "seconds": float(np.median(seconds)),
    }


def on_shuffled_labels(data: GeneSet, method: str, seed: int) -> Row:
    shuffled = replace(data, labels=np.random.default_rng(seed).permutation(data.labels))
    result = cross_validate(shuffled, method, range(seed, seed + 1))
    chance = 1 / len(np.unique(data.labels))
    return {
        "set": data.name,
        "method": method,
        "balanced_accuracy": result["balanced_accuracy"],
        "chance": chance,
    }
