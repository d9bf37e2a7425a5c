"""The experiments of the source papers."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.cluster import contingency_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from loadsel import selection
from loadsel.validation.comparison import GENES, best_genes, classifier, folds, scaled
from loadsel.validation.gene_set import GeneSet
from loadsel.validation.measures import Row, accuracies, is_healthy, stability

# The genes that the TD paper finds among its best 25 on Golub's data.
NINE_GENES = (
    "M27891_at", "Y00787_s_at", "M63138_at", "M92287_at", "X17042_at",
    "M28130_rna1_s_at", "X95735_at", "M69043_at", "M96326_rna1_at",
)  # fmt: skip
TOP = 25
SCALINGS = {"z-score": 1.0, "root of deviation": 0.5, "centred only": 0.0}  # powers of the deviation
CLUSTERED = ("brunet_leukemia", "brunet_medulloblastoma", "brunet_cns")
GENE_CHOICES = ("all", "selected", "shuffled")
RANGES = {"brunet_cns": (20, 16_000)}  # the other two sets come clipped
PC_LR_SETS = ("colon_notterman", "colon_alon", "lung_bhattacharjee")
PC_LR_FORMS = {"published": {"groupings": 1, "balanced": False}, "default": {}}


def golub_split(data: GeneSet, method: str, scaling: str, seed: int) -> Row:
    """Select on the 38 training samples, and classify the 34 others."""
    assert data.training is not None
    train, y = data.training, data.labels
    genes = best_genes(method, scaled(data.values, train, SCALINGS[scaling])[train], y[train], TOP, seed)
    x = scaled(data.values[:, genes], train)
    right = classifier().fit(x[train], y[train]).predict(x[~train]) == y[~train]
    names = data.genes[genes].tolist()
    return {
        "method": method,
        "scaling": scaling,
        "correct": int(right.sum()),
        "tested": len(right),
        "found": [gene for gene in NINE_GENES if gene in names],
        "genes": names,
    }


def clustering(data: GeneSet, genes: str, restarts: int, seed: int) -> Row:
    """Selection sees the labels that clusters are judged by, so it is also tried with shuffled ones.

    Those clusters are judged by the shuffled labels, which shows how much selection alone can fake.
    """
    x, y = np.clip(data.values, *RANGES.get(data.name, (-np.inf, np.inf))), data.labels
    if genes == "shuffled":
        y = np.random.default_rng(seed).permutation(y)
    if genes != "all":
        x = selection.DifferenceThreshold().fit_transform(x, y)
    model = selection.ConsensusNMF(len(np.unique(y)), restarts=restarts, random_state=seed).fit(x)
    table = contingency_matrix(y, model.labels_)
    return {
        "set": data.name,
        "genes": genes,
        "gene_count": x.shape[1],
        "correct": int(table[linear_sum_assignment(table, maximize=True)].sum()),
        "cophenetic": model.cophenetic_,
        "labels": y[model.leaves_].tolist(),
        "consensus": model.consensus_[np.ix_(model.leaves_, model.leaves_)].round(3).tolist(),
    }


def pc_lr(data: GeneSet, form: str, seeds: range) -> Row:
    """Tumour against normal, by PCA and logistic regression on the genes that PC-LR picks in each fold."""
    x, y = data.values, np.where([*map(is_healthy, data.labels)], "normal", "tumour")
    truth, predicted, selections, claims = [], [], [], []
    for seed in seeds:
        for train, test in folds(data, seed):
            selector = selection.PCALogistic(GENES, random_state=seed).set_params(**PC_LR_FORMS[form])
            model = make_pipeline(selector, StandardScaler(), PCA(0.95), LogisticRegression())
            predicted.append(model.fit(x[train], y[train]).predict(x[test]))
            truth.append(y[test])
            selections.append(selector.get_support(indices=True))
            claims.append(selector.scores_[selections[-1]].mean())
    return {
        "set": data.name,
        "form": form,
        "claimed_accuracy": float(np.mean(claims)),
        **accuracies(np.concatenate(truth), np.concatenate(predicted)),
        "stability": stability(selections, x.shape[1]),
    }
