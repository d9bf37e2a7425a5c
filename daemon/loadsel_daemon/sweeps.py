"""The runs that one `loadsel replay` asks for: each combination of swept settings, by pool or whole."""

import re
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple, get_origin

import click

from loadsel.errors import InputError
from loadsel.replay.driver import check_metrics
from loadsel.replay.runs import Run, pool_traces
from loadsel.replay.spacing import SPARSE, spacings, step_for
from loadsel.settings import Settings
from loadsel.telemetry.batch import Batch
from loadsel.times import format_duration
from loadsel_daemon.config import Config, load_config
from loadsel_daemon.recordings import load_recording

# A recording may be read differently under these, so it is read again for each of their values.
SHAPE_READING = ("load", "queue", "kind", "totals", "step", "pool_by", "counter", "timezone", "retention")
LONGEST_FOLDER = 80


class Planned(NamedTuple):
    pool: str | None  # None for the whole fleet
    swept: dict[str, str]
    run: Run

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.pool, *map("=".join, self.swept.items())]))

    def folder(self, number: int) -> str:
        """Whatever a pool is called, this is one plain name, and the number keeps it apart from the rest."""
        return re.sub(r"[^A-Za-z0-9_.]+", "-", f"{number:03} {self.label}")[:LONGEST_FOLDER].rstrip(".-")


def plan_runs(
    options: dict[str, Any], sweeps: tuple[str, ...], each_pool: bool, followed: float | None
) -> list[Planned]:
    """Every run is checked before any starts. `options` are those of `load_recording`."""
    variants = _variants(sweeps)
    given = {name: value for name, value in options.items() if name not in ("trace", "since", "until")}
    configs = [load_config(given | _as_options(variant)) for variant in variants]
    traces: dict[tuple[str | None, ...], tuple[Batch, list[tuple[str | None, Batch]]]] = {}
    planned = []
    notes: dict[str, None] = {}
    for variant, config in zip(variants, configs, strict=True):
        if (reading := tuple(map(variant.get, SHAPE_READING))) not in traces:
            whole, _ = load_recording(options | _as_options(variant))
            check_metrics(whole, config)
            traces[reading] = whole, _by_pool(whole, config) if each_pool else [(None, whole)]
        whole, parts = traces[reading]
        if "limit" in variant:
            check_metrics(whole, config)
        settings, remarks = _with_step_for(whole, config, given | _as_options(variant))
        notes |= dict.fromkeys(remarks)
        planned += [Planned(pool, variant, Run(trace, settings, followed)) for pool, trace in parts]
    for note in notes:
        click.echo(note, err=True)
    return sorted(planned, key=lambda each: each.pool or "")


def _with_step_for(trace: Batch, config: Config, options: dict[str, Any]) -> tuple[Settings, list[str]]:
    """The settings, with a longer step if none was given and the readings need one; and what to tell."""
    apart, notes = spacings(trace, config), []
    closest = min(apart.values(), default=0)
    if "step" not in config.model_fields_set and closest >= SPARSE * config.step:
        step = format_duration(step_for(closest))
        with suppress(InputError):  # a given horizon, say, that does not fit such a step
            config = load_config(options, {"step": step})
            notes.append(f"The step is {step}, to suit the readings. Give `loadsel run` the same --step.")
    if apart and apart[pool := max(apart, key=apart.__getitem__)] >= SPARSE * config.step:
        notes.append(
            f"Readings in pool {pool!r} are {format_duration(apart[pool])} apart, but the step is "
            f'{format_duration(config.step)}, so its size may never leave "learning". '
            f"Give --step {format_duration(step_for(apart[pool]))}, and horizons that are multiples of it."
        )
    return _engine_settings(config), notes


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


def _as_options(variant: dict[str, str]) -> dict[str, Any]:
    return {
        name: (value,) if get_origin(Settings.model_fields[name].annotation) is tuple else value
        for name, value in variant.items()
    }


def _by_pool(trace: Batch, settings: Settings) -> list[tuple[str | None, Batch]]:
    parts: list[tuple[str | None, Batch]] = [*pool_traces(trace, settings)]
    if not parts:
        raise InputError("--each-pool: no pool has readings of its own load; check --load and the pools")
    for name in sorted(set(trace["pool"].unique().to_pylist()) - {None, *dict(parts)}):
        click.echo(f"Leaving out pool {name}, which has no readings of its load.", err=True)
    return parts


def _engine_settings(config: Config) -> Settings:
    """The rest holds secrets, which have no business on a cluster."""
    fields = Settings.model_fields.keys()
    return Settings.model_construct(
        config.model_fields_set & fields, **{name: getattr(config, name) for name in fields}
    )
