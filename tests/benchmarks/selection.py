"""Each selector beside its fastest peer: CPU time on one thread, and whether they agree.

It uses Golub's data if LOADSEL_TEST_DATA holds it, and otherwise random data of the same shape.
`fstoolbox` and `fast-select` are the peers of the filters; a missing one is left out.
"""

import time
import tracemalloc
import warnings
from importlib.util import find_spec

import numpy as np
from sklearn.decomposition import NMF
from sklearn.feature_selection import RFE
from sklearn.svm import SVC, LinearSVR
from threadpoolctl import threadpool_limits

from loadsel.forecast.choice.selector import select_features
from loadsel.selection import CMIM, FCBF, IGRFE, MIFS, MRMR, PGVNS, SVMRFE, TDSVMRFE, ReliefF
from loadsel.selection._arrays import standardised
from loadsel.selection._information.binning import quantile_levels
from loadsel.selection.consensus_nmf import lower_divergence
from loadsel_adapters.datasets import read_gene_table
from tests.conftest import DATA

K = 25


def timed(function):
    """The result, and the least CPU time of as many runs as fit in a second."""
    seconds = []
    while sum(seconds) < 1 and len(seconds) < 20:
        began = time.process_time()
        result = function()
        seconds.append(time.process_time() - began)
    return result, min(seconds)


def race(name, ours, theirs=None):
    ours()  # imports and compiles
    result, seconds = timed(ours)
    line = f"{name:34}{seconds:9.4f}"
    if theirs:
        expected, peer_seconds = timed(theirs)
        same = "" if result is None else f"{np.sum(np.equal(result, expected))} of {len(result)}"
        line += f"{peer_seconds:10.4f}{peer_seconds / seconds:9.1f}x  {same}"
    print(line, flush=True)


def filters(shape, x, y):
    if find_spec("fstoolbox"):
        import fstoolbox

        levels = quantile_levels(x, 3).astype(np.uint32)
        for selector, peer, options in [
            (MIFS, fstoolbox.BetaGamma, (1, 0)),
            (MRMR, fstoolbox.mRMR_D, ()),
            (CMIM, fstoolbox.CMIM, ()),
        ]:
            race(
                f"{selector.__name__}, {shape}",
                lambda selector=selector: selector(K).fit(levels, y).order_[:K],
                lambda peer=peer, options=options: peer(levels, y, K, *options)[0],
            )
    if find_spec("fast_select"):
        import fast_select

        peer, x, y = fast_select.ReliefF(K, n_neighbors=10, backend="cpu", n_jobs=1), x[:2000], y[:2000]
        peer.fit(x[:, :50], y)
        race(
            f"ReliefF, {len(x)} x {x.shape[1]}",
            lambda: ReliefF(K).fit(x, y).order_[:K],
            lambda: peer.fit(x, y).top_features_,
        )


def factorisation(x):
    def ours():
        random = np.random.default_rng(0)
        lower_divergence(
            x, random.random((3, x.shape[1]), np.float32), random.random((len(x), 3), np.float32), 200
        )

    def theirs():
        with warnings.catch_warnings(action="ignore"):
            NMF(3, init="random", solver="mu", beta_loss="kullback-leibler", max_iter=200, tol=0).fit(x)

    race("NMF, wide, 200 iterations", ours, theirs)


def main():
    random = np.random.default_rng(0)
    if (golub := DATA / "genomics" / "golub.parquet").exists():
        data = read_gene_table(golub)
        wide, labels = np.ascontiguousarray(standardised(data.values)), (data.labels == "AML").astype(int)
    else:
        wide, labels = random.normal(size=(72, 7129)), np.arange(72) % 2
    tall = standardised(
        random.normal(size=(20_000, 30)) @ random.normal(size=(30, 140)) / 5
        + random.normal(size=(20_000, 140))
    )
    load = tall[:, :30] @ random.normal(size=30) + 8 * random.normal(size=len(tall))

    print("wide is 72 x 7129 and tall is 20,000 x 140")
    print(f"{'':34}{'CPU s':>9}{'peer':>10}{'speed-up':>10}  same picks")
    for shape, x, y, machine in [
        ("wide", wide, labels, SVC(kernel="linear", tol=1e-8)),
        ("tall", tall, load, LinearSVR(loss="squared_epsilon_insensitive", dual=False, tol=1e-8)),
    ]:
        race(
            f"SVM-RFE, {shape}",
            lambda x=x, y=y: SVMRFE(1, tol=1e-8).fit(x, y).order_[:100],
            lambda x=x, y=y, machine=machine: (
                RFE(machine, n_features_to_select=1).fit(x, y).ranking_.argsort()[:100]
            ),
        )
    filters("wide", wide, labels)
    filters("tall", tall, (load > 0).astype(int))
    factorisation(np.abs(wide).astype(np.float32))
    for selector in (TDSVMRFE(16, random_state=0), FCBF(), PGVNS(random_state=0), IGRFE(K)):
        race(f"{type(selector).__name__}, wide", lambda selector=selector: selector.fit(wide, labels))
    narrow = tall.astype(np.float32)
    race(
        "A refit's selection, tall",
        lambda: select_features("td-svm-rfe", narrow, load, gap=50, memory={}, seed=0),
    )
    tracemalloc.start()
    IGRFE(K).fit(wide, labels)
    print(f"IG-RFE allocates at most {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB on the wide table")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
