"""Cross-validation with scaling and selection inside each fold, on true and on shuffled labels."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from loadsel.arrays import Ints
from loadsel.validation.contenders import best_genes, classifier, scaled
from loadsel.validation.gene_set import FOLDS, GeneSet
from loadsel.validation.measures import Row, accuracies, stability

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
