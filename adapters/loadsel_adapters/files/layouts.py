"""A table in any usual layout, as a trace or as labelled series.

| Layout | Columns |
|---|---|
| Wide | time, server, and one for each metric |
| Long | time, server, metric, value |
| By server | time, and one for each server; or for each series, as `name{label="value"}` |
| One server | time, and one for each metric |
"""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Ints
from loadsel.errors import InputError
from loadsel.tables import split_by
from loadsel.telemetry.batch import CAPACITY, STATE, as_names, name_codes
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, UTC_TIME, ZONE
from loadsel_adapters.files import names
from loadsel_adapters.files.by_server import server_legends, stacked
from loadsel_adapters.files.roles import METRIC, VALUE, metric_spellings, with_repeats_apart, with_usual_names
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.files.tables import RawTable, with_numbers
from loadsel_adapters.files.text import cell_error, is_text, note
from loadsel_adapters.files.timestamps import in_utc, stamps_under
from loadsel_adapters.pull.exposition import parse_key
from loadsel_adapters.relabel.routing import Router
from loadsel_adapters.relabel.series import History, Series, prometheus_series

_MAX_CELLS_A_ROW = 4
_DATE = re.compile(r"[-_ .]*20\d\d[-_.]?\d\d[-_.]?\d\d.*")


def arrange(cells: RawTable, path: Path, settings: FileSettings, unnamed: str) -> pa.Table | list[History]:
    """`unnamed` is the metric of values that the file gives no name."""
    if not cells.table.num_rows:
        raise InputError("this has no rows of data; export it again")
    own_name = _DATE.sub("", stem_of(path)) or path.resolve().parent.name
    table = with_repeats_apart(cells, own_name, settings)
    for name, _, value in (folder.partition("=") for folder in path.parent.parts):
        if value and name not in table.column_names:  # a partition, as in server=eu-1/part-0.parquet
            table = table.append_column(name, pa.repeat(unquote(value), table.num_rows))
    table, titles = with_usual_names(table, settings, unnamed)
    labels = {TIMESTAMP, SERVER, POOL, ZONE, STATE, METRIC, *settings.pool_by}
    required = {VALUE, CAPACITY, *settings.named_metrics()}
    table = with_numbers(cells._replace(table=table), labels, required, settings.decimal, titles)
    for name in (SERVER, METRIC):
        if name in table.column_names and table[name].null_count:
            raise cell_error(titles[name], table[name], None, "needs a name; fill it in, or remove the row")
    if METRIC in table.column_names:
        metrics = as_names(table[METRIC], table.num_rows)
        spellings = pa.array(metric_spellings(metrics.dictionary.to_pylist(), settings))
        table = table.set_column(table.column_names.index(METRIC), METRIC, spellings.take(metrics.indices))
    table = _with_times(table, _times(table, titles[TIMESTAMP], settings))
    if not cells.is_typed or SERVER not in cells.table.column_names:
        _check_rows_differ(table)
        _check_servers_stay_put(table)
    table = _pivoted(table) if METRIC in table.column_names else table
    measured = [n for n in table.column_names if n not in labels and not is_text(table[n])]
    if SERVER in table.column_names:
        return _series_in_rows(table, measured, unnamed) or table
    if not measured:
        raise InputError("no column holds numbers; check the separator and the header")
    if any(map(_label_set, measured)):
        return _series_in_columns(table, measured, settings, unnamed)
    if legends := server_legends(measured, path, settings, unnamed):
        return stacked(table, legends, labels)
    return table.append_column(SERVER, pa.repeat(own_name, table.num_rows))


def stem_of(path: Path) -> str:
    return Path(re.sub(r"(?i)\.gz$", "", path.name)).stem


def _check_rows_differ(table: pa.Table, clocks_may_repeat: bool = False) -> None:
    """A few repeated rows are resends. Many are several servers that the chosen column cannot tell apart."""
    keys = [TIMESTAMP, SERVER, POOL, ZONE, METRIC]
    distinct = _groups(table, keys).max() + 1
    if 10 * (table.num_rows - distinct) <= table.num_rows:
        return
    others = [name for name in table.column_names if name not in keys]
    if clocks_may_repeat and 2 * distinct > table.num_rows:  # then any measurement differs as well
        others = [name for name in others if is_text(table[name])]
    for name in sorted(others, key=lambda name: not is_text(table[name])):
        could_name = is_text(table[name]) or SERVER not in table.column_names or names.plain(name) == "port"
        if could_name and 10 * (_groups(table, [*keys, name]).max() + 1 - distinct) > table.num_rows:
            raise InputError(
                f"rows with the same time and server differ in {name.lstrip(VALUE[0])!r}; "
                "name the columns that tell servers apart with --server-column, "
                "or call a column of a server's parts `zone`"
            )


def _check_servers_stay_put(table: pa.Table) -> None:
    """One name that keeps changing its port or pool is several servers, polled one after another."""
    if SERVER not in table.column_names:
        return
    for name in filter(None, (names.find(table.column_names, [usual]) for usual in ("port", POOL))):
        server, place = _groups(table, [SERVER, ZONE]), _groups(table, [name])
        order = np.lexsort((np.asarray(table[TIMESTAMP].cast(pa.int64())), server))
        is_given = np.asarray(table[name].is_valid())
        order = order[is_given[order]]
        moves = np.count_nonzero((np.diff(server[order]) == 0) & (np.diff(place[order]) != 0))
        if 10 * moves > max(10, table.num_rows):
            raise InputError(
                f"rows of one server keep changing their {name!r}; "
                "name each column that tells servers apart with --server-column"
            )


def _times(table: pa.Table, header: str, settings: FileSettings) -> Ints:
    stamps = stamps_under(header, table[TIMESTAMP], settings.dates, bool(settings.file_timezone))
    if settings.file_timezone and getattr(table[TIMESTAMP].type, "tz", "") is None:
        stamps.is_local[:] = True  # otherwise they are UTC, by the custom of data frames
    if not stamps.is_local.any():
        return stamps.time
    try:
        return in_utc(header, stamps, _groups(table, [SERVER, ZONE, METRIC]), settings.zone_of_files)
    except InputError:
        # Servers that nothing tells apart repeat each time, and so look like a change of the clocks.
        _check_rows_differ(_with_times(table, stamps.time), clocks_may_repeat=True)
        raise


def _with_times(table: pa.Table, times: Ints) -> pa.Table:
    return table.set_column(table.column_names.index(TIMESTAMP), TIMESTAMP, pa.array(times, UTC_TIME))


def _groups(table: pa.Table, columns: list[str]) -> Ints:
    """A number for each row, equal where the rows agree in those of the columns that the table has."""
    groups, count = np.zeros(table.num_rows, np.int64), 1
    for name in (name for name in columns if name in table.column_names):
        encoded = pc.dictionary_encode(table[name], null_encoding="encode").combine_chunks()
        groups *= len(encoded.dictionary)
        groups += np.asarray(encoded.indices)
        if (count := count * len(encoded.dictionary)) > _MAX_CELLS_A_ROW * len(groups):
            distinct = pc.dictionary_encode(groups)
            groups, count = np.asarray(distinct.indices).astype(np.int64), len(distinct.dictionary)
    # Numbered by first appearance. A table of every combination is far quicker than hashing them.
    rows, first = np.arange(len(groups)), np.full(count, len(groups))
    np.minimum.at(first, groups, rows)
    first = first[groups]
    return np.asarray(np.cumsum(first == rows)[first] - 1)


def _pivoted(table: pa.Table) -> pa.Table:
    """A long table as a wide one."""
    rows = _groups(table, [TIMESTAMP, SERVER, POOL, ZONE])
    metrics = as_names(table[METRIC], table.num_rows)
    cells = np.full((len(metrics.dictionary), rows.max() + 1), np.nan)
    values = np.asarray(table[VALUE].cast(pa.float64(), safe=False))
    cells[name_codes(metrics), rows] = values
    if (others := np.flatnonzero(~np.isclose(cells[name_codes(metrics), rows], values, equal_nan=True))).size:
        note("%d rows repeat the time, server and metric of a later row, whose value is used.", len(others))
    wide = table.drop_columns([METRIC, VALUE]).take(np.unique(rows, return_index=True)[1])
    for name, column in zip(metrics.dictionary.to_pylist(), cells, strict=True):
        wide = wide.append_column(name, pa.array(column, from_pandas=True))
    return wide


def _label_set(text: str) -> tuple[str, dict[str, str]] | None:
    return parse_key(text) if text.endswith("}") and "=" in text else None


def _labelled(name: str, labels: dict[str, str], unnamed: str) -> Series | str:
    return prometheus_series(name, labels, {}) if name else Series(unnamed, labels)


def _history(series: Series | str, table: pa.Table, column: str) -> History:
    values = np.asarray(table[column].cast(pa.float64(), safe=False))
    return series, np.asarray(table[TIMESTAMP].cast(pa.int64())), values


def _series_in_rows(table: pa.Table, measured: list[str], unnamed: str) -> list[History]:
    """Old Grafana's long form, whose Series column may hold label sets."""
    if len(measured) != 1 or not _label_set(str(table[SERVER][0].as_py())):
        return []
    histories = []
    for legend, rows in split_by(table, SERVER):
        series = _labelled(*(_label_set(legend) or ("", {SERVER: legend})), unnamed)
        histories.append(_history(series, rows, measured[0]))
    return histories


def _series_in_columns(
    table: pa.Table, measured: list[str], settings: FileSettings, unnamed: str
) -> list[History]:
    parsed = {header: found for header in measured if (found := _label_set(header))}
    series = {header: _labelled(*found, unnamed) for header, found in parsed.items()}
    if bare := [header for header in measured if header not in parsed]:
        router = Router(settings)
        if len({router.server_of(labels) for _, labels in parsed.values()}) > 1:
            raise InputError(
                f"{bare[0]}: other columns name several servers, so give this one its labels too"
            )
        series |= {header: Series(header, next(iter(parsed.values()))[1]) for header in bare}
    return [_history(each, table, header) for header, each in series.items()]
