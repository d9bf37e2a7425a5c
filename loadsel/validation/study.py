"""The whole validation, as independent jobs that may run anywhere, in any order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from loadsel.errors import InputError
from loadsel.validation import ablation, comparison, papers
from loadsel.validation.ablation import Telemetry
from loadsel.validation.design import PARTS, Study
from loadsel.validation.gene_set import FOLDS, GeneSet
from loadsel.validation.measures import Row, interval

CONTROL_SETS = 2
MEASURES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "stability", "seconds")


@dataclass(frozen=True)
class Job:
    """It can be pickled, and holds all that it needs. Only its timings depend on where it runs."""

    part: str
    function: Callable[..., Row | list[Row]]
    arguments: tuple[Any, ...]


Map: TypeAlias = Callable[[Callable[[Job], list[Row]], list[Job]], Iterable[list[Row]]]


def run_job(job: Job) -> list[Row]:
    with threadpool_limits(1):
        result = job.function(*job.arguments)
    return result if isinstance(result, list) else [result]


def validate(
    study: Study,
    sets: Sequence[GeneSet],
    traces: Sequence[Telemetry] = (),
    map: Map = map,
    progress: Callable[[float], None] = lambda _: None,
) -> dict[str, Any]:
    """The results, as JSON values. `map` must give each job's result in the jobs' order."""
    jobs = [job for job in _jobs(study, sets, traces) if job.part in study.parts]
    if not jobs:
        raise InputError(
            f"none of these sets is used by {' or '.join(study.parts)}; give other sets or parts"
        )
    rows: dict[str, list[Row]] = {part: [] for part in PARTS}
    for done, (job, result) in enumerate(zip(jobs, map(run_job, jobs), strict=True), 1):
        rows[job.part] += result
        progress(done / len(jobs))
    return {
        "settings": {**vars(study), "folds": FOLDS, "genes": comparison.GENES},
        "sets": [_describe(data) for data in sets],
        "methods": _by_method(rows["comparison"]),
        **rows,
        "control": _against_chance(rows["control"]),
        "ablation": ablation.summarise(rows["ablation"]),
        "ablation_sets": list(dict.fromkeys(row["set"] for row in rows["ablation"])),
    }


def _jobs(study: Study, sets: Sequence[GeneSet], traces: Sequence[Telemetry]) -> Iterator[Job]:
    repeats, seeds = (range(study.seed, study.seed + count) for count in (study.repeats, study.seeds))
    folded = [data.for_folds() for data in sets]
    for data, method in product(folded, study.methods):
        yield Job("comparison", comparison.cross_validate, (data, method, repeats))
    for data in sets:
        if data.name == "golub" and data.training is not None:
            for method, scaling in product(study.methods, papers.SCALINGS):
                yield Job("golub", papers.golub_split, (data, method, scaling, study.seed))
        if data.name in papers.CLUSTERED:
            for genes in papers.GENE_CHOICES:
                yield Job("clustering", papers.clustering, (data, genes, study.restarts, study.seed))
        if data.name in papers.PC_LR_SETS:
            for form in papers.PC_LR_FORMS:
                yield Job("pc_lr", papers.pc_lr, (data, form, repeats))
    smallest = sorted(folded, key=lambda data: data.values.size)[:CONTROL_SETS]
    for data, method, seed in product(smallest, (*study.methods, comparison.LEAKY), seeds):
        yield Job("control", comparison.on_shuffled_labels, (data, method, seed))
    for seed in seeds:
        yield from (Job("ablation", ablation.on_genes, (data, seed)) for data in folded)
        yield from (Job("ablation", ablation.on_telemetry, (trace, seed)) for trace in (None, *traces))


def _describe(data: GeneSet) -> Row:
    classes, sizes = np.unique(data.labels, return_counts=True)
    return {
        "set": data.name,
        "samples": len(data.labels),
        "genes": len(data.genes),
        "classes": dict(zip(classes.tolist(), sizes.tolist(), strict=True)),
    }


def _grouped(rows: list[Row]) -> dict[str, list[Row]]:
    return {row["method"]: [other for other in rows if other["method"] == row["method"]] for row in rows}


def _by_method(rows: list[Row]) -> list[Row]:
    means: list[Row] = [
        {"method": method, **{name: float(np.mean([row[name] for row in own])) for name in MEASURES}}
        for method, own in _grouped(rows).items()
    ]
    return sorted(means, key=lambda row: -row["balanced_accuracy"])


def _against_chance(rows: list[Row]) -> list[Row]:
    return [
        {
            "method": method,
            "sets": sorted({row["set"] for row in own}),
            "above_chance": interval([row["balanced_accuracy"] - row["chance"] for row in own]),
        }
        for method, own in _grouped(rows).items()
    ]
