"""What temporal-difference learning adds: the same code and folds, with parts switched off or held fixed."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score

from loadsel import selection
from loadsel.arrays import Array, Floats, Ints, carried_forward
from loadsel.errors import InputError
from loadsel.selection._td.agent import PENALTIES
from loadsel.selection.table import numeric_columns
from loadsel.simulation.fleet import SimulatedFleet
from loadsel.times import DAY, MINUTE
from loadsel.validation.comparison import GENES, classifier, folds, scaled
from loadsel.validation.gene_set import GeneSet
from loadsel.validation.measures import Row, interval, stability

AHEAD = 5  # readings
LAGS, WINDOWS = (1, AHEAD), (12, 72)
MAX_ROWS, MIN_ROWS = 60_000, 1000


@dataclass(frozen=True)
class Telemetry:
    name: str
    x: Floats  # rows in time order
    y: Floats
    overlap: float  # the share of the rows that one horizon spans

    @classmethod
    def simulated(cls, seed: int) -> Self:
        return cls.from_trace("simulated", SimulatedFleet(0, seed=seed).run(7 * DAY, 3 * MINUTE), "players")

    @classmethod
    def from_trace(cls, name: str, trace: pa.Table, load: str) -> Self:
        if not {"timestamp", "server"} <= set(trace.column_names):
            raise InputError(f"{name}: a trace needs the columns timestamp and server; use `loadsel convert`")
        trace = trace.sort_by("timestamp")
        metrics, values = numeric_columns(trace.drop_columns(["timestamp", "server"]))
        if load not in metrics:
            raise InputError(f"{name}: there is no metric {load!r}; give one of {', '.join(metrics[:8])}")
        servers = np.asarray(
            trace["server"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode().indices
        )
        sampled = np.random.default_rng(0).random(len(servers)) * len(servers) < MAX_ROWS
        places, examples, longest = [], [], 1
        for server in np.unique(servers):
            rows = np.flatnonzero(servers == server)
            usable = max(WINDOWS) + np.flatnonzero(sampled[rows[max(WINDOWS) : -AHEAD]])
            places.append(rows[usable])
            examples.append(_examples(values[rows].T, metrics.index(load), usable))
            longest = max(longest, len(rows))
        if sum(map(len, places)) < MIN_ROWS:
            raise InputError(f"{name}: give at least {MIN_ROWS} rows past each server's first {max(WINDOWS)}")
        table = np.concatenate(examples)[np.argsort(np.concatenate(places))]
        return cls(name, table[:, :-1], table[:, -1], AHEAD / longest)


def _examples(series: Floats, load: int, origins: Ints) -> Floats:
    """A row for each origin: changes and departures from recent means, then the load's coming change."""
    series = np.nan_to_num(carried_forward(series), posinf=0, neginf=0)
    series = series / (np.abs(series).mean(axis=1, keepdims=True) + 1e-12)
    now, sums = series[:, origins], series.cumsum(axis=1)
    columns = [
        *(now - series[:, origins - lag] for lag in LAGS),
        *(now - (sums[:, origins] - sums[:, origins - window]) / window for window in WINDOWS),
        series[load, origins + AHEAD] - now[load],
    ]
    # The arcsinh tames changes of more than a fifth of the mean.
    return np.asarray(np.arcsinh(5 * np.vstack(columns).T), np.float32)


FULL, RANDOM_PENALTY = "learning on", "random penalty"
EQUAL_WORK_EPISODES = 200  # a single penalty needs no trials, so it spends their work on episodes
SINGLE_PENALTIES = {
    f"always penalty {penalty:g}": {"penalties": (penalty,), "episodes": EQUAL_WORK_EPISODES}
    for penalty in PENALTIES
}
GENE_ARMS: dict[str, dict[str, Any]] = {FULL: {}, **SINGLE_PENALTIES}
TELEMETRY_ARMS: dict[str, dict[str, Any]] = {
    FULL: {},
    "learning off": {"learn": False},
    "learning off, always halving": {"learn": False, "cuts": (0.5,)},
    "learning and shortlist off": {"learn": False, "shortlist": False},
}
ROWS, SIGNALS = 12_000, 8


def on_genes(data: GeneSet, seed: int) -> list[Row]:
    """The loss is the balanced error of the chosen genes, over one pass of cross-validation."""
    runs: defaultdict[str, list[tuple[Ints, Row]]] = defaultdict(list)
    y, random = data.labels, np.random.default_rng([seed, *data.name.encode()])
    for train, test in folds(data, seed):
        x = scaled(data.values, train)
        for arm, options in GENE_ARMS.items():
            genes, cost = _select(x[train], y[train], GENES, seed, task="classification", **options)
            predicted = classifier().fit(x[:, genes][train], y[train]).predict(x[:, genes][test])
            runs[arm].append((genes, {"loss": 1 - balanced_accuracy_score(y[test], predicted), **cost}))
        runs[RANDOM_PENALTY].append(runs[random.choice(list(SINGLE_PENALTIES))][-1])
    rows = []
    for arm, results in runs.items():
        about = {"domain": "genomics", "set": data.name, "seed": seed, "arm": arm}
        steadiness = stability([genes for genes, _ in results], len(data.genes))
        rows += [{**about, **measures, "stability": steadiness} for _, measures in results]
    return rows


def on_telemetry(data: Telemetry | None, seed: int) -> list[Row]:
    """The loss is the share of variance left unexplained in the last third, which selection never sees."""
    data = data or Telemetry.simulated(seed)
    sample = np.sort(np.random.default_rng(seed).permutation(len(data.y))[:ROWS])
    cut, gap = 2 * len(sample) // 3, int(np.ceil(data.overlap * len(sample)))
    train, test = np.arange(cut), np.arange(cut + gap, len(sample))
    x, y, rows = scaled(data.x[sample], train), data.y[sample], []
    for arm, options in TELEMETRY_ARMS.items():
        kept, cost = _select(
            x[train], y[train], SIGNALS, seed, task="regression", time_ordered=True, gap=gap, **options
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
    summary = []
    for domain, arm in dict.fromkeys((row["domain"], row["arm"]) for row in rows):
        own, full = _by_seed(rows, domain, arm), _by_seed(rows, domain, FULL)
        means = {measure: float(values.mean()) for measure, values in own.items()}
        contrasts = {
            "loss_change": full["loss"] - own["loss"],
            "work_ratio": full["work"] / own["work"],
        }
        if "stability" in own:
            contrasts["stability_change"] = full["stability"] - own["stability"]
        intervals = {name: None if arm == FULL else interval(values) for name, values in contrasts.items()}
        summary.append({"domain": domain, "arm": arm, **means, **intervals})
    return summary


def _by_seed(rows: list[Row], domain: str, arm: str) -> dict[str, Floats]:
    """Each measure's mean for each seed."""
    rows = [row for row in rows if (row["domain"], row["arm"]) == (domain, arm)]
    seeds = np.unique([row["seed"] for row in rows], return_inverse=True)[1]
    return {
        measure: np.bincount(seeds, [row[measure] for row in rows]) / np.bincount(seeds)
        for measure in ("loss", "stability", "work", "seconds")
        if measure in rows[0]
    }
