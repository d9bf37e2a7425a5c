"""Judge the feature selectors on gene-expression data, and write a report."""

import json
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from loadsel.errors import InputError
from loadsel.validation.design import PARTS, TITLES, Study
from loadsel.validation.gene_set import GeneSet
from loadsel_adapters.datasets import PUBLIC_ROOT, Readers, public_sets, sets_in
from loadsel_adapters.files.tables import read_table
from loadsel_daemon.cli._cluster import cluster_option, job_map

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--out", required=True, type=FOLDER, help="A folder for report.html and validation.json.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of gene sets. Without it, twelve public sets are downloaded once.",
)
@click.option("--cache", type=FOLDER, help="Where downloads are kept. [default: your cache folder]")
@click.option("--mirror", default=PUBLIC_ROOT, metavar="URL", help="Where downloads come from.")
@click.option("--set", "names", multiple=True, metavar="NAME", help="Only this set. Repeatable.")
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(list(TITLES)),
    help="Only this method. Repeatable.",
)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), help="Only this part. Repeatable.")
@click.option(
    "--trace",
    "traces",
    multiple=True,
    type=(click.Path(exists=True, dir_okay=False, path_type=Path), str),
    metavar="FILE METRIC",
    help="A trace and its load metric, for the ablation to use beside simulated telemetry. Repeatable.",
)
@click.option("--repeats", type=click.IntRange(1), default=Study.repeats, help="Passes of cross-validation.")
@click.option("--seeds", type=click.IntRange(2), default=Study.seeds, help="Runs behind each interval.")
@click.option("--restarts", type=click.IntRange(1), default=Study.restarts, help="Restarts of NMF.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=Study.seed, help="The first seed.")
@cluster_option
def command(
    out: Path,
    data: Path | None,
    cache: Path | None,
    mirror: str,
    names: tuple[str, ...],
    traces: tuple[tuple[Path, str], ...],
    cluster: str | None,
    **options: Any,
) -> None:
    # Imported late, so that help is quick.
    from loadsel.report.validation import render_validation
    from loadsel.validation.ablation import Telemetry
    from loadsel.validation.study import validate

    for plural in ("methods", "parts"):
        options[plural] = tuple(dict.fromkeys(options[plural] or getattr(Study, plural)))
    telemetry = [Telemetry.from_trace(path.stem, read_table(path), load) for path, load in traces]
    sets, left_out = _read(sets_in(data) if data else public_sets(mirror, cache), names)
    out.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with job_map(cluster) as map_jobs, bar:
        task = bar.add_task("Validating", total=1)
        results = validate(
            Study(**options),
            sets,
            telemetry,
            map_jobs,
            progress=lambda share: bar.update(task, completed=share),
        )
    results["left_out"] = left_out
    (out / "validation.json").write_text(json.dumps(results, allow_nan=False))
    (out / "report.html").write_text(render_validation(results), "utf-8")
    if results["methods"]:
        Console().print(_table(results["methods"]))
    click.echo(f"The report is {out / 'report.html'}")


def _read(readers: Readers, names: tuple[str, ...]) -> tuple[list[GeneSet], dict[str, str]]:
    """The sets, and why any is missing. One public copy going away should not stop the rest."""
    if unknown := set(names) - set(readers):
        raise InputError(f"--set: there is no {min(unknown)!r}; give one of {', '.join(readers)}")
    sets, left_out = [], {}
    for name in dict.fromkeys(names or readers):
        try:
            data = readers[name]()
            data.for_folds()
            sets.append(data)
        except InputError as error:
            left_out[name] = str(error)
    if left_out and (names or not sets):
        raise InputError(next(iter(left_out.values())))
    for name, reason in left_out.items():
        click.echo(f"Leaving out {name}: {reason}", err=True)
    return sets, left_out


def _table(methods: list[dict[str, Any]]) -> Table:
    table = Table("Method", title="Means over the sets", box=None)
    for heading in ("Balanced accuracy", "Stability", "CPU s a fit"):
        table.add_column(heading, justify="right")
    for row in methods:
        figures = (f"{row[name]:.3f}" for name in ("balanced_accuracy", "stability", "seconds"))
        table.add_row(TITLES[row["method"]], *figures)
    return table
