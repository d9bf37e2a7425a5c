"""The runs of one `loadsel replay`: planned for each swept setting and pool, carried out, and written."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
from rich.console import Console
from rich.table import Table

from loadsel.errors import InputError
from loadsel.replay.backtest import Backtest, Run, carry_out
from loadsel.replay.traces import pool_traces, with_load_for, with_step_for
from loadsel.report.comparisons import Comparison, comparisons
from loadsel.report.sweep import Outcome, side_by_side, sweep_report
from loadsel.settings import Settings
from loadsel.simulation.scenario import Scenario
from loadsel.telemetry.batch import Batch
from loadsel.telemetry.validation import check_metrics, check_pools
from loadsel_adapters.export.replay_files import replacing, write_index, write_replay
from loadsel_daemon.cli._cluster import job_map
from loadsel_daemon.cli._progress import progress, tracked
from loadsel_daemon.cli._recordings import load_recording, recording_name
from loadsel_daemon.config import load_config

# A recording may be read differently under these, so it is read again for each of their values.
SHAPE_READING = ("load", "queue", "kind", "totals", "step", "pool_by", "counter", "timezone", "retention")
MAX_FOLDER = 80


class Planned(NamedTuple):
    pool: str | None  # None for the whole fleet
    swept: dict[str, str]
    run: Run

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.pool, *map("=".join, self.swept.items())]))

    def folder(self, number: int) -> str:
        """Whatever a pool is called, this is one plain name, and the number keeps it apart from the rest."""
        return re.sub(r"[^A-Za-z0-9_.]+", "-", f"{number:03} {self.label}")[:MAX_FOLDER].rstrip(".-")


def plan_runs(
    options: dict[str, Any], sweeps: tuple[str, ...], each_pool: bool, scenario: Scenario | None
) -> list[Planned]:
    """Every run is checked before any starts. `options` are those of `load_recording`."""
    variants = _variants(sweeps)
    given = {name: value for name, value in options.items() if name not in ("trace", "since", "until")}
    configs = [load_config(given | variant) for variant in variants]
    traces: dict[tuple[str | None, ...], tuple[Batch, list[tuple[str | None, Batch]]]] = {}
    planned = []
    notes: dict[str, None] = {}
    for variant, config in zip(variants, configs, strict=True):
        reading = tuple(map(variant.get, SHAPE_READING))
        whole, parts = traces.get(reading) or (load_recording(options | variant)[0], [])
        settings, remarks = settings_for(whole, config)
        parts = parts or (_by_pool(whole, settings) if each_pool else [(None, whole)])
        traces[reading] = whole, parts
        notes |= dict.fromkeys(remarks)
        planned += [Planned(pool, variant, Run(trace, settings, scenario)) for pool, trace in parts]
    for note in notes:
        click.echo(note, err=True)
    return sorted(planned, key=lambda each: each.pool or "")


def settings_for(trace: Batch, config: Settings) -> tuple[Settings, list[str]]:
    """The settings, fitted to the trace and checked against it; and what to tell of that."""
    # A copy, which leaves secrets out of a cluster's jobs.
    settings, about_load = with_load_for(trace, config.changed())
    check_metrics(trace["metric"].unique().to_pylist(), settings)
    check_pools(trace, settings)
    settings, about_step = with_step_for(trace, settings)
    return settings, about_load + about_step


def _variants(sweeps: tuple[str, ...]) -> list[dict[str, str]]:
    choices: dict[str, list[str]] = {}
    for sweep in sweeps:
        flag, _, listed = sweep.partition("=")
        name, values = flag.strip().replace("-", "_"), [value.strip() for value in listed.split(",")]
        if name not in Settings.model_fields or not Settings.model_fields[name].description:
            raise InputError(f"--sweep: {flag!r} is not a setting of the engine; give one such as shortage")
        if not all(values):
            raise InputError(f"--sweep: give {name} its values, as in shortage=0.001,0.01")
        choices[name] = list(dict.fromkeys([*choices.get(name, []), *values]))
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _by_pool(trace: Batch, settings: Settings) -> list[tuple[str | None, Batch]]:
    parts: list[tuple[str | None, Batch]] = [*pool_traces(trace, settings)]
    if not parts:
        raise InputError("--each-pool: no pool has readings of its own load; check --load and the pools")
    for name in sorted(set(trace["pool"].unique().to_pylist()) - {None, *dict(parts)}):
        click.echo(f"Leaving out pool {name}, which has no readings of its load.", err=True)
    return parts


def run_replays(
    options: dict[str, Any],
    sweep: tuple[str, ...],
    each_pool: bool,
    scenario: Scenario | None,
    cluster: str | None,
    out: Path,
) -> None:
    with job_map(cluster) as map_jobs:
        planned = plan_runs(options, sweep, each_pool, scenario)
        runs, source = [each.run for each in planned], recording_name(options)
        with progress() as stage, replacing(out) as draft:
            if each_pool or sweep:
                results = tracked(map_jobs(carry_out, runs), len(runs), stage("Replaying"))
                tables = _write_many(draft, planned, results, source)
            else:
                [result] = map_jobs(carry_out if cluster else partial(carry_out, stage=stage), runs)
                write_replay(draft, result, source)
                tables = [*comparisons(result).items()]
    for _, each in tables:
        show_table(each.title, each.headings, each.rows, f"{each.conclusion} {each.verdict}")
    if "errors" not in dict(tables):
        click.echo("The trace is too short to check any server's forecast.")
    click.echo(f"Results are in {out}; open {out / 'report.html'}")


def _write_many(
    out: Path, planned: list[Planned], results: Iterable[Backtest], source: str
) -> list[tuple[str, Comparison]]:
    outcomes, summaries = [], []
    for number, (each, result) in enumerate(zip(planned, results, strict=True), 1):
        folder = each.folder(number)
        (out / folder).mkdir()
        write_replay(out / folder, result, source, each.label)
        outcomes.append(Outcome(each.label, folder, result.settings, comparisons(result)))
        summaries.append({"folder": folder, "pool": each.pool, "swept": each.swept} | result.summary)
    write_index(out, {"runs": summaries}, sweep_report(outcomes, source))
    return side_by_side(outcomes)


def show_table(title: str, headings: list[str], rows: list[list[str]], verdict: str) -> None:
    table = Table(title=title, title_justify="left", box=None, pad_edge=False)
    table.add_column(headings[0], overflow="fold")
    for heading, *cells in [*zip(headings, *rows, strict=True)][1:]:
        # Only names and headings may wrap, so that no figure is cut short.
        table.add_column(heading, justify="right", width=max(map(len, [*heading.split(), *cells])))
    for row in rows:
        table.add_row(*row)
    Console(highlight=False, markup=False, emoji=False).print(table, f"{verdict}\n")
