"""ReliefF, the difference threshold, consensus NMF and PC-LR, against direct calculations."""

import numpy as np
import pytest
from scipy.special import kl_div
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from loadsel.selection import ConsensusNMF, DifferenceThreshold, ReliefF, pca_logistic
from loadsel.selection.consensus_nmf import lower_divergence


def expression(sizes=(12, 9, 4), genes=41):
    """Class c raises genes 4c to 4c + 3."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).gamma(4, size=(len(y), genes))
    return x + 30 * (np.arange(genes) // 4 == y[:, None]), y


@pytest.mark.parametrize("batch", [2**22, 100])
def test_relieff_weights(batch, monkeypatch):
    monkeypatch.setattr("loadsel.selection.relieff.MAX_DISTANCES", batch)
    x, y = expression()
    x[:, 20] = np.arange(len(y)) % 3
    differences = np.abs(x[:, None] - x) / np.ptp(x, axis=0)
    differences[..., 20] = differences[..., 20] > 0
    expected, prior = 0, np.bincount(y) / len(y)
    for row, label in np.ndindex(len(y), 3):
        near = [other for other in np.argsort(differences[row].sum(axis=1))[1:] if y[other] == label][:5]
        weight = -1 if label == y[row] else prior[label] / (1 - prior[y[row]])
        expected += weight * differences[row, near].mean(axis=0) / len(y)
    assert ReliefF(n_neighbors=5).fit(x, y).scores_ == pytest.approx(expected, abs=1e-6)


def test_difference_threshold_marks():
    x, y = expression()
    expected = np.zeros((3, 41))
    for i, j in np.argwhere(~np.eye(len(y), dtype=bool)):
        d = np.abs(x[i] - x[j])
        marked = d <= np.quantile(d, 0.25) if y[i] == y[j] else d >= np.quantile(d, 0.75)
        expected[y[i]] += marked / (y == y[i]).sum() / (len(y) - 1)
    assert DifferenceThreshold().fit(x, y).marks_ == pytest.approx(expected)


def test_difference_threshold_serves_every_class():
    assert sorted(DifferenceThreshold(3).fit(*expression()).get_support(indices=True) // 4) == [0, 1, 2]


def test_nmf_makes_lee_and_seungs_updates():
    random = np.random.default_rng(0)
    x, w, h = (random.uniform(size=shape).astype(np.float32) for shape in [(9, 30), (3, 30), (9, 3)])
    before = kl_div(x, h @ w).sum()
    new_h = h * (x / (h @ w) @ w.T) / w.sum(axis=1)
    new_w = w * (new_h.T @ (x / (new_h @ w))) / new_h.sum(axis=0)[:, None]
    lower_divergence(x, w, h, 1)
    assert h == pytest.approx(new_h, rel=1e-4) and w == pytest.approx(new_w, rel=1e-4)
    assert kl_div(x, h @ w).sum() < before


@pytest.mark.parametrize("offset", [0, -10])
def test_consensus_finds_the_classes(offset):
    x, y = expression((8, 8, 8))
    model = ConsensusNMF(3, restarts=5, random_state=0).fit(x + offset)
    assert adjusted_rand_score(y, model.labels_) == 1 and model.cophenetic_ > 0.95


def test_pc_lr_fits_each_group_as_scikit_learn_would():
    x, y = expression((20, 20))
    train, groups = np.arange(3, 36), np.array([[0, 1, 2, 30, 31], [20, 21, 22, 23, 24]])
    design = pca_logistic._components(x.T[groups], train, 0.95)
    odds = pca_logistic._logistic(design[..., train], 2 * y[train] - 1, np.ones(len(train))) @ design
    for group, found in zip(groups, odds[:, 0], strict=True):
        model = make_pipeline(StandardScaler(), PCA(0.95), LogisticRegression(tol=1e-10))
        assert found == pytest.approx(
            model.fit(x[train][:, group], y[train]).decision_function(x[:, group]), abs=1e-2
        )
