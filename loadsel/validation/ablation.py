"""What temporal-difference learning adds: the same code, splits and episodes, with parts switched off."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score

from loadsel import selection
from loadsel.arrays import Array, Floats, Ints
from loadsel.validation.comparison import GENES, folds
from loadsel.validation.contenders import classifier, scaled
from loadsel.validation.gene_set import GeneSet
from loadsel.validation.measures import Row, interval
from loadsel.validation.telemetry import Telemetry

FULL = "learning on"
ARMS: dict[str, dict[str, Any]] = {
    FULL: {},
    "learning off": {"learn": False},
    "learning off, always halving": {"learn": False, "cuts": (0.5,)},
    "learning and shortlist off": {"learn": False, "shortlist": False},
}
ROWS, SIGNALS = 12_000, 8


def on_genes(data: GeneSet, seed: int) -> list[Row]:
    """The loss is the balanced error of the chosen genes, over one pass of cross-validation."""
    rows, y = [], data.labels
    for train, test in folds(data, seed):
        x = scaled(data.values, train)
        for arm in ARMS:
            genes, cost = _select(x[train], y[train], GENES, seed, task="classification", **ARMS[arm])
            predicted = classifier().fit(x[:, genes][train], y[train]).predict(x[:, genes][test])
            loss = 1 - balanced_accuracy_score(y[test], predicted)
            rows.append(
                {"domain": "genomics", "set": data.name, "seed": seed, "arm": arm, "loss": loss, **cost}
            )
    return rows


def on_telemetry(data: Telemetry | None, seed: int) -> list[Row]:
    """The loss is the share of variance left unexplained in the last third, which selection never sees."""
    data = data or Telemetry.simulated(seed)
    sample = np.sort(np.random.default_rng(seed).permutation(len(data.y))[:ROWS])
    cut, gap = 2 * len(sample) // 3, int(np.ceil(data.overlap * len(sample)))
    train, test = np.arange(cut), np.arange(cut + gap, len(sample))
    x, y, rows = scaled(data.x[sample], train), data.y[sample], []
    for arm in ARMS:
        kept, cost = _select(
            x[train], y[train], SIGNALS, seed, task="regression", time_ordered=True, gap=gap, **ARMS[arm]
        )
        predicted = Ridge().fit(x[:, kept][train], y[train]).predict(x[:, kept][test])
        loss = float(np.mean((predicted - y[test]) ** 2) / (y[test].var() or 1))
        rows.append({"domain": "telemetry", "set": data.name, "seed": seed, "arm": arm, "loss": loss, **cost})
    return rows


def _select(x: Floats, y: Array, count: int, seed: int, **options: Any) -> tuple[Ints, Row]:
    began = time.thread_time()
    fitted = selection.TDSVMRFE(min(count, x.shape[1]), random_state=seed, **options).fit(x, y)
    return fitted.get_support(indices=True), {"work": fitted.work_, "seconds": time.thread_time() - began}


def summarise(rows: list[Row]) -> list[Row]:
    """Each arm's means, and how the full method differs from it, with intervals over the seeds."""
    runs: defaultdict[tuple[str, str], defaultdict[int, list[list[float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in rows:
        runs[row["domain"], row["arm"]][row["seed"]].append([row["loss"], row["work"], row["seconds"]])
    means = {
        key: np.array([np.mean(seeds[seed], axis=0) for seed in sorted(seeds)]).T
        for key, seeds in runs.items()
    }
    summary = []
    for (domain, arm), (loss, work, seconds) in means.items():
        full_loss, full_work, _ = means[domain, FULL]
        summary.append(
            {
                "domain": domain,
                "arm": arm,
                "loss": float(loss.mean()),
                "work": float(work.mean()),
                "seconds": float(seconds.mean()),
                "loss_change": None if arm == FULL else interval(full_loss - loss),
                "work_ratio": None if arm == FULL else interval(full_work / work),
            }
        )
    return summary
