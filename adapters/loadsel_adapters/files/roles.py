"""Which column of a table holds the times, which the servers, and which the load."""

import re
from collections import Counter
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from loadsel.errors import InputError
from loadsel.telemetry.batch import CAPACITY, STATE
from loadsel.telemetry.rows import POOL, SERVER, TIMESTAMP, ZONE
from loadsel_adapters.files import names
from loadsel_adapters.files.cells import is_numeric
from loadsel_adapters.files.settings import FileSettings
from loadsel_adapters.files.tables import RawTable
from loadsel_adapters.files.text import is_text, note, tidy_names
from loadsel_adapters.files.timestamps import find_time, is_time_of_day, looks_like_time

METRIC, VALUE = "\0metric", "\0value"  # no header can be these


def with_usual_names(
    table: pa.Table, settings: FileSettings, unnamed: str
) -> tuple[pa.Table, dict[str, str]]:
    """The table with its columns named for their roles, and the header that each of those had."""
    is_headless = all(map(names.is_position, table.column_names[:2]))
    table = _with_date_and_time_joined(table) if not settings.time_column else table
    table = _with_server_named(table, settings.server_column) if settings.server_column else table
    free, renamed = table.column_names, {}

    def claim(role: str, usual: tuple[str, ...], given: str | None = None) -> bool:
        if header := given or (role if role in free else names.find(free, usual)):
            renamed[header] = role
            free.remove(header)
        return bool(header)

    claim(TIMESTAMP, (), _time_column(table, settings.time_column))
    for name in (*settings.pool_by, POOL, ZONE, STATE, CAPACITY, *sorted(settings.named_metrics())):
        if name != SERVER:
            claim(name, (names.plain(name),))
    words = [n for n in free if is_headless and n != SERVER and _holds_words(table[n])]
    if len(words) == 2 == len(free) - 1 and names.are_measures(_first_names(table[words[1]])):
        claim(METRIC, (), words.pop())
    if SERVER in free or not settings.columns:
        # A typed column of numbers called `world` or `node` is more likely a metric.
        could_name = [n for n in free if is_text(table[n]) or names.plain(n) in names.SERVER[:5]]
        claim(SERVER, (), names.find(could_name, names.SERVER) or next(iter(words), None))
    lone = free[0] if is_headless and len(free) == 1 else None
    if (lone or names.find(free, names.VALUE)) and unnamed not in renamed.values():
        is_long = METRIC in renamed.values() or claim(METRIC, names.METRIC)
        claim(VALUE if is_long else unnamed, names.VALUE, lone)
    if settings.load == "players" and "players" not in renamed.values():
        claim("players", (), names.find((n for n in free if not _is_switch(table[n])), names.PLAYERS))
    # A column that has lost its name to another, or that is pandas' index, is not data.
    taken = set(renamed.values())
    lost = {n for n in free if n in taken or (_is_index(n) and not is_headless)}
    kept = [name for name in table.column_names if name not in lost]
    titles = {role: header for header, role in renamed.items()}
    return table.select(kept).rename_columns([renamed.get(name, name) for name in kept]), titles


def with_repeats_apart(cells: RawTable, stem: str, settings: FileSettings) -> pa.Table:
    """Each repeat of a metric's name, as in `Time,Value,Value`, is another server's."""
    table, counts = cells.table, Counter(cells.headers)
    repeated = [name for name, count in counts.items() if name and count > 1]
    if not repeated:
        return table
    metrics = [name for name in counts if name != (settings.time_column or names.find(counts, names.TIME))]
    are_metrics = names.are_measures(metrics) or names.find(metrics, names.VALUE)
    servers = max(counts.values())
    is_named = settings.columns or settings.server_column
    if is_named or not are_metrics or any(counts[name] < servers for name in metrics):
        note("Several columns are named %r, so the second is %r, and so on.", repeated[0], f"{repeated[0]}.1")
        return table
    note("%d columns are named %r, so each is taken as a server, and numbered.", servers, metrics[0])
    places = [[at for at, header in enumerate(cells.headers) if header == name] for name in counts]
    parts = (
        table.select([own[n % len(own)] for own in places]).rename_columns([*counts]) for n in range(servers)
    )
    return pa.concat_tables(
        part
        if names.find(counts, names.SERVER)
        else part.append_column(SERVER, pa.repeat(f"{stem}-{n}", len(part)))
        for n, part in enumerate(parts, 1)
    )


def metric_spellings(metrics: list[str], settings: FileSettings) -> list[str]:
    """A long table's metrics, read as headers are: in any case, and the load by any usual name."""
    first = {names.loosely(name): name for name in (*reversed(metrics), *sorted(settings.named_metrics()))}
    if "players" not in map(names.loosely, metrics) and settings.load == "players":
        counts = [name for name in metrics if names.plain(name) != "online"]  # which may be a switch
        first |= {names.loosely(load): "players"} if (load := names.find(counts, names.PLAYERS)) else {}
    return [first[names.loosely(name)] for name in metrics]


def _time_column(table: pa.Table, given: str | None) -> str:
    headers = table.column_names
    if given:
        return names.require(headers, given, "--time-column")
    dated = next((field.name for field in table.schema if pa.types.is_timestamp(field.type)), None)
    if found := TIMESTAMP if TIMESTAMP in headers else names.find(headers, names.TIME) or dated:
        return found
    if not (found := find_time(table.slice(0, 1).to_pylist()[0])):
        raise InputError(
            f"no column of times was found; pick one of {names.choices(headers)} with --time-column"
        )
    if not names.is_position(found):
        note("The times are taken from %r; --time-column picks another.", found)
    return found


def _first_names(column: pa.ChunkedArray) -> list[str]:
    return tidy_names(column[:100]).drop_null().to_pylist() if is_text(column) else []


def _holds_words(column: pa.ChunkedArray) -> bool:
    return bool(first := _first_names(column)) and not any(map(is_numeric, first))


def _with_server_named(table: pa.Table, given: tuple[str, ...]) -> pa.Table:
    headers = [names.require(table.column_names, name, "--server-column") for name in given]
    server = pc.binary_join_element_wise(*(tidy_names(table[header]) for header in headers), "/")
    spent = {SERVER, *headers} if len(headers) == 1 else {SERVER}
    return table.select([name for name in table.column_names if name not in spent]).append_column(
        SERVER, server
    )


def _is_switch(column: pa.ChunkedArray) -> bool:
    """`online` may count players, or only say whether the server is up."""
    return str(column[0].as_py()).strip().casefold() in ("true", "false")


def _is_index(header: str) -> bool:
    return header in ("column 1", "Unnamed: 0", "__index_level_0__")


def _with_date_and_time_joined(table: pa.Table) -> pa.Table:
    if not (pair := _date_and_time(table)):
        return table
    joined = pc.binary_join_element_wise(*(table[name].cast(pa.string()) for name in pair), " ")
    return table.drop_columns(pair).append_column("time", joined)


def _date_and_time(table: pa.Table) -> list[str]:
    """Columns with those names; or else, where none is named for times, a date and then a time of day."""
    first = {name: str(cell) for name, cell in table.slice(0, 1).to_pylist()[0].items()}
    date, time = (names.find(first, [name]) for name in ("date", "time"))
    if date and time:
        return [date, time] if re.match(r"\s*\d\d?:\d\d", first[time]) else []
    for day, clock in pairwise(first):
        is_day = looks_like_time(first[day]) and ":" not in first[day] and not is_numeric(first[day])
        if is_day and is_time_of_day(first[clock]) and names.find(first, names.TIME) in (None, clock):
            return [day, clock]
    return []
