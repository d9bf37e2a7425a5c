"""Recordings of any supported kind, as a trace: one row for each server and time."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import run_starts
from loadsel.errors import InputError
from loadsel.telemetry.batch import SCHEMA, Batch, name_codes
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME, ZONE
from loadsel_adapters.files import names
from loadsel_adapters.files.layouts import arrange, stem_of
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.files.tables import blaming, read_raw_table
from loadsel_adapters.files.text import is_text, note
from loadsel_adapters.pull.range_results import histories_in
from loadsel_adapters.relabel.mapper import COMPLETE, UNMARKED, Mapped, Mapper, Mapping
from loadsel_adapters.relabel.series import History, Series, readings_of

SUFFIXES = (".parquet", ".pq", ".arrow", ".arrows", ".feather", ".csv", ".tsv", ".json", ".jsonl", ".ndjson")
# Beside other recordings, these are more often a copy of them, or no recording at all.
CONTAINERS = (".xlsx", ".xlsm", ".xls", ".ods", ".db", ".sqlite", ".sqlite3")


def read_recording(paths: Sequence[Path], settings: FileSettings) -> pa.Table | Batch:
    """Tables give a trace. Labelled series go through the mapping, and give a batch."""
    files = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    tables, histories, patience, is_typed = [], list[History](), COMPLETE, True
    for file in files:
        stem = stem_of(file)
        is_named = len(files) > 1 and names.is_measure(stem) and settings.load not in stem.casefold()
        unnamed = stem if is_named else settings.load
        with blaming(file):
            raw = read_raw_table(file, settings.table, settings.load)
            if isinstance(raw, list):
                histories += histories_in(raw, unnamed, {})
                patience = UNMARKED if "timestamps" in raw[0] else patience  # raw samples, on no grid
            elif isinstance(found := arrange(raw, file, settings, unnamed), list):
                histories += found
            else:
                tables.append(found)
                is_typed &= raw.is_typed
    if not histories:
        trace = _joined(tables)
        trace = trace if is_typed and len(files) == 1 else _remarked_on(trace)
        return _merged(trace) if len({frozenset(table.column_names) for table in tables}) > 1 else trace
    mapping = Mapping(settings, keep_bookkeeping=True)
    readings = readings_of(histories if settings.every_rule else _with_servers(histories, mapping))
    mapper = Mapper(mapping, patience)
    mapped = mapper.map(readings, int(readings.time.max(initial=0)))
    if not len(mapped.batch) and mapper.catalog["is_counter"].any() and all(len(h[1]) < 2 for h in histories):
        raise InputError(
            "a counter needs two readings to give a rate, and each has one; export a range query"
        )
    batch = joined_batch([mapped])
    if tables:
        raise InputError(
            "some files hold tables and others labelled series; convert each kind by itself first"
        )
    return batch


def _with_servers(histories: list[History], mapping: Mapping) -> list[History]:
    """Sums such as `sum by (region)` name no server. If none does, each is named by its labels."""
    described = [(series, time, value) for series, time, value in histories if isinstance(series, Series)]
    if mapping.settings.server_label or any(mapping.router.server_of(each[0].labels) for each in described):
        return histories
    return [
        (own._replace(labels=own.labels | {SERVER: "/".join(own.labels.values()) or "total"}), time, value)
        for own, time, value in described
    ]


def joined_batch(parts: list[Mapped]) -> Batch:
    """All the samples, with a note on those that were dropped."""
    for reason, count in sum((part.dropped for part in parts), Counter[str]()).items():
        note("Dropped %d samples: %s.", count, reason)
    table = pa.Table.from_batches([part.batch for part in parts], SCHEMA).unify_dictionaries()
    if not table.num_rows:
        raise InputError("no samples were found; check the preset, the queries and the span of time")
    return table.combine_chunks().to_batches()[0]


def trace_of(batch: Batch) -> pa.Table:
    """A batch as a trace of whole servers."""
    if shared := batch["server"].null_count:
        note("Left out %d samples of proxies, as a trace holds only servers.", shared)
    batch = batch.filter(pc.and_not(batch["server"].is_valid(), batch["zone"].is_valid()))
    time, server = np.asarray(batch["time"]), name_codes(batch["server"])
    order = np.lexsort((server, time))
    starts = run_starts(time[order], server[order])
    row = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    used, metric = np.unique(name_codes(batch["metric"])[order], return_inverse=True)
    cells = np.full((len(used), len(starts)), np.nan)
    cells[metric, row] = np.asarray(batch["value"])[order]
    first = batch.take(order[starts])
    trace = {TIMESTAMP: first["time"].cast(UTC_TIME), SERVER: first["server"].cast(pa.string())}
    if first["pool"].null_count < len(first):
        trace[POOL] = first["pool"].cast(pa.string())
    metrics = batch["metric"].dictionary.take(used).to_pylist()
    return pa.table(
        trace | {name: pa.array(c, from_pandas=True) for name, c in zip(metrics, cells, strict=True)}
    )


def _files_in(folder: Path) -> list[Path]:
    found = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    visible = [
        file for file in found if not any(p.startswith((".", "_")) for p in file.relative_to(folder).parts)
    ]
    files = [file for file in visible if file.name.lower().removesuffix(".gz").endswith(SUFFIXES)]
    files = files or [file for file in visible if file.suffix.lower() in CONTAINERS and file.name[0] != "~"]
    if not files:
        raise InputError(f"{folder}: this folder has no file that ends in {', '.join(SUFFIXES + CONTAINERS)}")
    if others := sorted(set(visible) - set(files)):
        note("Skipped %d files that are not recordings, such as %s.", len(others), others[0].name)
    return files


def _joined(tables: list[pa.Table]) -> pa.Table:
    """One table, whose columns may be missing or empty in some of the files."""
    for at, table in enumerate(tables if len(tables) > 1 else ()):
        columns = [
            pa.nulls(len(c)) if c.null_count == len(c) else c.cast(pa.string()) if is_text(c) else c
            for c in table.columns
        ]
        tables[at] = pa.table(columns, names=table.column_names)
    try:
        trace = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files disagree ({error!s:.120}); give a column one type in all") from None
    first = [name for name in (TIMESTAMP, SERVER, POOL) if name in trace.column_names]
    return trace.select([*first, *(name for name in trace.column_names if name not in first)])


def _keys(trace: pa.Table) -> list[str]:
    return [name for name in (TIMESTAMP, SERVER, ZONE) if name in trace.column_names]


def _merged(trace: pa.Table) -> pa.Table:
    """One row for a server and time, from files that each had some of its metrics."""
    keys = _keys(trace)
    others = [field.name for field in trace.schema if field.name not in keys and field.type != pa.null()]
    merged = trace.group_by(keys, use_threads=False).aggregate([(name, "last") for name in others])
    return merged.rename_columns([*keys, *others])


def _remarked_on(trace: pa.Table) -> pa.Table:
    """Point out what may be slips of typing or of export."""
    keys = _keys(trace)
    for name in [field.name for field in trace.schema if pa.types.is_floating(field.type)][:1]:
        given = trace.select([*keys, name]).filter(trace[name].is_valid())
        if (rows := len(given.group_by(keys, use_threads=False).aggregate([]))) == len(given):
            continue
        values = len(given.group_by([*keys, name], use_threads=False).aggregate([]))
        if 10 * (values - rows) > max(10, len(given)):
            raise InputError(
                f"{name}: many rows give other values for the same server and time; "
                "give each server a name of its own, in a `server` column"
            )
        note("%d rows repeat the server and time of another; the last value is used.", len(given) - rows)
    for label in (name for name in (SERVER, POOL) if name in trace.column_names):
        spellings: dict[str, str] = {}
        for name in map(str, trace[label].unique().drop_null().to_pylist()):
            if (other := spellings.setdefault(names.loosely(name), name)) != name:
                note("%s: %r and %r count as two; spell them alike if they are one.", label, other, name)
    return trace
