"""Brunet, Tamayo, Golub and Mesirov's clustering by the consensus of many factorisations."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from loadsel.arrays import Floats, Ints
from loadsel.compiled import compiled
from loadsel.errors import InputError
from loadsel.selection._base import COUNT, SEED, Constraints

CHECK_EVERY, STEADY_CHECKS = 10, 40
FLOOR = np.float32(1e-12)  # keeps products clear of zero and of slow subnormal numbers


class ConsensusNMF(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Cluster samples by how often they share their strongest metagene, over random restarts.

    A column with negative values counts as two: its positive part and its negative part.

    Attributes
    ----------
    labels_ : by sample, its cluster.
    consensus_ : by pair of samples, the share of restarts that put them together.
    cophenetic_ : how well a tree fits the consensus; 1 means that the restarts agree.
    leaves_ : the samples in the tree's order, for plotting the consensus.
    n_iter_ : the iterations of the longest restart.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **SEED,
        **{name: [COUNT] for name in ("n_clusters", "restarts", "max_iter")},
    }

    def __init__(
        self, n_clusters: int = 2, *, restarts: int = 20, max_iter: int = 2000, random_state: Any = None
    ) -> None:
        self.n_clusters = n_clusters
        self.restarts = restarts
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, of shape (samples, genes)."""
        self._validate_params()
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=max(2, self.n_clusters))
        if (x == x[0]).all():
            raise InputError("every column is constant, so there is nothing to cluster by")
        parts = np.hstack([np.maximum(x, 0), np.maximum(-x, 0)])
        parts = np.ascontiguousarray(parts[:, parts.any(axis=0)] / np.abs(x).mean(), np.float32)
        random = check_random_state(self.random_state)
        runs = [self._restart(parts, random) for _ in range(self.restarts)]
        self.consensus_ = np.asarray(sum(leaders == leaders[:, None] for leaders, _ in runs)) / len(runs)
        self.n_iter_ = max(iterations for _, iterations in runs)

        distances = squareform(1 - self.consensus_)
        tree = hierarchy.linkage(distances, "average")
        self.labels_ = hierarchy.fcluster(tree, self.n_clusters, "maxclust") - 1
        self.leaves_ = hierarchy.leaves_list(tree)
        self.cophenetic_ = float(hierarchy.cophenet(tree, distances)[0]) if np.ptp(distances) else 1.0
        return self

    def _restart(self, x: Floats, random: np.random.RandomState) -> tuple[Ints, int]:
        """The first sample of each sample's cluster, once one factorisation has stopped changing that."""
        metagenes = random.uniform(size=(self.n_clusters, x.shape[1])).astype(np.float32)
        loadings = random.uniform(size=(len(x), self.n_clusters)).astype(np.float32)
        leaders, steady, done = np.arange(len(x)), 0, 0
        while done < self.max_iter and steady <= STEADY_CHECKS:
            iterations = min(CHECK_EVERY, self.max_iter - done)
            lower_divergence(x, metagenes, loadings, iterations)
            _, firsts, cluster = np.unique(loadings.argmax(axis=1), return_index=True, return_inverse=True)
            before, leaders = leaders, firsts[cluster]
            steady, done = steady + 1 if np.array_equal(leaders, before) else 0, done + iterations
        return leaders, done


@compiled
def lower_divergence(x: Floats, metagenes: Floats, loadings: Floats, iterations: int) -> None:
    """Lee and Seung's multiplicative updates, in place, in one pass over the samples each."""
    rank, genes = metagenes.shape
    ratio = np.empty(genes, np.float32)
    for _ in range(iterations):
        totals, pull = metagenes.sum(axis=1), np.zeros_like(metagenes)
        for sample in range(len(x)):
            _misfit(x[sample], metagenes, loadings[sample], ratio)
            for part in range(rank):
                total = np.float32(0)
                for gene in range(genes):
                    total += metagenes[part, gene] * ratio[gene]
                loadings[sample, part] = max(FLOOR, loadings[sample, part] * total / totals[part])
            _misfit(x[sample], metagenes, loadings[sample], ratio)
            for part in range(rank):
                loading = loadings[sample, part]
                for gene in range(genes):
                    pull[part, gene] += loading * ratio[gene]
        for part in range(rank):
            total = loadings[:, part].sum()
            for gene in range(genes):
                metagenes[part, gene] = max(FLOOR, metagenes[part, gene] * pull[part, gene] / total)


@compiled
def _misfit(sample: Floats, metagenes: Floats, loadings: Floats, ratio: Floats) -> None:
    """Fill `ratio` with the sample over its reconstruction."""
    ratio[:] = 0
    for part in range(len(metagenes)):
        loading = loadings[part]
        for gene in range(len(ratio)):
            ratio[gene] += loading * metagenes[part, gene]
    for gene in range(len(ratio)):
        ratio[gene] = sample[gene] / ratio[gene]
