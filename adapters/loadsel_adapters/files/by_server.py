"""Tables that have a column for each server, or for each metric of each server."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from loadsel.errors import InputError
from loadsel.telemetry.rows import SERVER
from loadsel_adapters.files import names
from loadsel_adapters.files.numbers import NumberReader, is_number
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.files.text import is_text, note, tidy

_BETWEEN_WORDS = r"[\s:._-]"
_COUNTER_PATH = re.compile(r"\\\\([^\\]+)\\(.+)")  # Windows writes \\host\object\counter


class Legend(NamedTuple):
    server: str
    metric: str


def server_legends(headers: list[str], path: Path, settings: FileSettings, unnamed: str) -> dict[str, Legend]:
    """What each column of numbers holds. Empty if they are the metrics of one server."""
    paths = [found for header in headers if (found := _COUNTER_PATH.fullmatch(header))]
    if len(paths) == len(headers) and not settings.columns:
        return {found[0]: Legend(found[1], found[2]) for found in paths}
    legends = named_legends(headers, unnamed)
    are_servers = settings.columns == "servers"
    if not settings.columns and settings.named_metrics().isdisjoint(headers):
        are_servers = bool(legends) or not names.are_measures(headers)
        guess, other = ("servers", "metrics") if are_servers else ("the metrics of one server", "servers")
        note("%s: the columns are taken as %s; if they are not, give --columns %s.", path.name, guess, other)
    if not are_servers:
        return {}
    return legends or {header: Legend(_without(header, unnamed), unnamed) for header in headers}


def stacked(table: pa.Table, legends: dict[str, Legend], labels: Collection[str]) -> pa.Table:
    """A column for each server, as a row for each server."""
    shared = table.select([name for name in table.column_names if name not in legends])
    for name in set(shared.column_names) - set(labels):
        _check_is_label(name, shared[name])
    columns: dict[Legend, pa.ChunkedArray] = {}
    for header, legend in legends.items():
        if legend in columns:
            raise InputError(f"{header}: another column also holds this server's {legend.metric}; remove one")
        columns[legend] = table[header].cast(pa.float64(), safe=False)
    servers = _without_totals(list(dict.fromkeys(server for server, _ in columns)))
    rows = shared.take(np.tile(np.arange(len(table)), len(servers)))
    rows = rows.append_column(SERVER, pa.array(servers).take(np.repeat(np.arange(len(servers)), len(table))))
    absent, has_value = pa.chunked_array([pa.nulls(len(table), pa.float64())]), np.zeros(len(rows), bool)
    for metric in dict.fromkeys(metric for _, metric in columns):
        parts = (columns.get(Legend(server, metric), absent) for server in servers)
        values = pa.concat_arrays([part.combine_chunks() for part in parts])
        rows = rows.append_column(metric, values)
        has_value |= np.asarray(values.is_valid())
    return rows.filter(has_value) if len(servers) > 1 else rows


def named_legends(headers: list[str], load: str) -> dict[str, Legend]:
    """Find servers in headers such as `eu-1 players`, then split `eu-1 cpu` too. Empty unless all split."""
    legends = {
        header: Legend(server, load) for header in headers if (server := _without(header, load)) != header
    }
    servers = {server.lower(): server for server, _ in reversed(legends.values())}
    for header in headers:
        if header not in legends:
            cuts = [mark.start() for mark in re.finditer(_BETWEEN_WORDS, header)]
            ends = (end.lower() for at in cuts for end in (header[:at], header[at + 1 :]))
            if not (server := max((servers.get(end, "") for end in ends), key=len, default="")):
                return {}
            legends[header] = Legend(server, _without(header, server))
    return legends


def _without(header: str, word: str) -> str:
    """`eu-1 players` and `players: eu-1` are both `eu-1`."""
    word = re.escape(word)
    return tidy(re.sub(rf"(?i)^{word}{_BETWEEN_WORDS}+|{_BETWEEN_WORDS}+{word}$", "", header))


def _without_totals(servers: list[str]) -> list[str]:
    """Beside its parts, a total would count every player twice."""
    parts = [server for server in servers if names.plain(server) not in names.TOTALS] or servers
    for total in sorted(set(servers) - set(parts)):
        note("Left out %r as the total of the other columns; if it is a server, rename it.", total)
    return parts


def _check_is_label(name: str, column: pa.ChunkedArray) -> None:
    """A server whose cells often say `offline` looks like a label, and would be lost."""
    cells = column.unique().drop_null().to_pylist() if is_text(column) else []
    if any(map(is_number, cells)):
        NumberReader([column], "", None).read(name, column.cast(pa.string()), required=True)
