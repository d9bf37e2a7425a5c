"""JSON and JSON Lines, as a table or as labelled series.

Of a document's tables, one with the load is preferred, and then the one with the most readings.
"""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from loadsel.errors import InputError
from loadsel_adapters.files import names
from loadsel_adapters.files.by_server import Legend, named_legends
from loadsel_adapters.files.cells import Columns, first_cells, is_nested, is_numeric, table_of
from loadsel_adapters.files.json_series import series_names
from loadsel_adapters.files.json_tables import AROUND, TIME, VALUE, Found, tables_in
from loadsel_adapters.files.json_values import json_values
from loadsel_adapters.files.text import note
from loadsel_adapters.files.timestamps import find_time


class Candidate(NamedTuple):
    name: str  # its path, with * for keys that differ
    lists: int
    columns: Columns
    time: str | None
    has_own_time: bool
    is_numbered: bool  # its series have no names but their places

    def has_load(self, load: str) -> bool:
        first = first_cells(self.columns)
        return bool(names.find_load((n for n in first if not is_nested([first[n]])), load))

    def merit(self, load: str) -> tuple[int, ...]:
        first = first_cells(self.columns)
        numbers = [name for name, cell in first.items() if name != self.time and is_numeric(cell)]
        has_load = self.has_load(load)
        times = _hashable(self.columns[self.time]) if self.time else []
        whose = names.find(self.columns, names.SERVER)
        readings = set(zip(times, _hashable(self.columns[whose]), strict=False) if whose else times)
        is_timed = has_load or (self.has_own_time and self.lists > 0)
        place = self.lists > 0, -self.lists, len(next(iter(self.columns.values())))
        return bool(numbers) or has_load, len(set(times)) > 1, is_timed, has_load, len(readings) or 1, *place


def read_json(text: str, wanted: str | None, load: str) -> pa.Table | list[dict[str, Any]]:
    """A table of rows, or the series of a Prometheus result or a VictoriaMetrics export."""
    values, found = _values(text), []
    for table in tables_in(values, {}, (), int(len(values) > 1)):
        if "errorType" in table.columns and "error" in table.columns.get("status", ()):
            reason = first_cells(table.columns).get("error")
            raise InputError(f"this is a failed query ({reason!s:.120}); export it again")
        found += [table] if table.columns or table.is_series else []
    if results := [table for table in found if table.is_series]:
        return _series_in(results, wanted)
    if not found:
        return pa.table({})
    chosen = _chosen(found, wanted, load)
    if chosen.is_numbered:
        note("The lists in %r have no names, so each is taken as a server, and numbered.", chosen.name)
    return table_of(chosen.columns)


def _values(text: str) -> list[Any]:
    values = json_values(text)
    kinds = set(map(type, values))
    if not kinds <= {dict, list}:
        raise InputError('give rows as objects, such as {"timestamp": 1772388000, "server": "eu-1", ...}')
    are_rows = kinds == {list} and all(row and not isinstance(row[0], list | dict) for row in values)
    return [values] if are_rows else values


def _series_in(results: list[Found], wanted: str | None) -> list[dict[str, Any]]:
    """The series of all the results. If their names and labels do not differ, the user must pick one."""
    by_name = {".".join(result.path) or ".": result.rows for result in results}
    if wanted and len(results) > 1:
        return by_name[names.require(by_name, wanted, "--table", "table")]
    labels = [own for result in results for own in {repr(sorted(r["metric"].items())) for r in result.rows}]
    series = [row for result in results for row in result.rows]
    is_told_apart = len(set(labels)) == len(labels) and all("__name__" in row["metric"] for row in series)
    if len(results) > 1 and not is_told_apart:
        raise InputError(
            f"the series of {len(results)} queries have no names, or the same ones; "
            f"pick one of {names.choices(by_name)} with --table"
        )
    return series


def _chosen(found: list[Found], wanted: str | None, load: str) -> Candidate:
    alike: dict[tuple[Any, ...], list[Found]] = {}
    for table in found:
        alike.setdefault(_shape(table, load), []).append(table)
    candidates = [_joined(parts, load) for parts in alike.values()]
    if wanted:
        by_name = {each.name: each for each in (*(_joined([table], load) for table in found), *candidates)}
        return by_name[names.require(by_name, wanted, "--table", "table")]
    if len(found) == 1:
        best, others = candidates[0], []
    else:
        ranked = sorted(((each.merit(load), each) for each in candidates), key=lambda m: m[0], reverse=True)
        best = ranked[0][1]
        others = [each.name for merit, each in ranked[1:] if all(merit[:3]) and _is_apart(each, best)]
    is_envelope = not best.lists and any(type(cells[0]) is list for cells in best.columns.values())
    if is_envelope and not best.has_load(load):
        raise InputError("no list in this JSON has both times and numbers; export it again, with its times")
    if others:
        note("Read %r, and left out %s; --table picks another.", best.name, names.choices(others))
    return best


def _is_apart(table: Candidate, chosen: Candidate) -> bool:
    """Whether a table is neither around the chosen one nor flattened into it."""
    outer, inner = sorted((table.name.strip("."), chosen.name.strip(".")), key=len)
    is_nearby = not outer or inner.startswith(f"{outer}.")
    return table.lists > chosen.lists or (
        table.lists == chosen.lists and table.has_own_time and not is_nearby
    )


def _shape(table: Found, load: str) -> tuple[Any, ...]:
    """Tables at one depth are parts of one if they have the same load, or else the same fields."""
    first = first_cells(table.columns)
    is_leaf = not is_nested(table.rows[0].values())
    own_load = names.find_load((name for name in first if is_numeric(first[name])), load)
    fields = (find_time(first), own_load, is_leaf) if own_load else frozenset(first)
    return len(table.path), table.lists, fields, *filter(names.is_view, table.path)


def _joined(parts: list[Found], load: str) -> Candidate:
    """One table, with the time and the names that its rows have from the objects and keys around them."""
    sizes = [len(part.rows) for part in parts]
    columns, outer = _stacked([p.columns for p in parts], sizes), _stacked([p.outer for p in parts], sizes)
    levels = list(zip(*(part.path for part in parts), strict=True))
    path = ".".join(keys[0] if len(set(keys)) == 1 else "*" for keys in levels) or "."
    holders = outer.pop(AROUND, [])
    time, around = find_time(first_cells(columns)), outer.pop(TIME, None)
    # A row's own date may be only when its server started.
    is_own = bool(time) and (not around or _variety(columns[time or ""]) >= _variety(around))
    if around and not is_own and (_variety(around) > 1 or "*" in path or names.find(columns, names.SERVER)):
        columns, time = {TIME: around} | {name: columns[name] for name in columns if name != TIME}, TIME
    keys = [[key for key, size in zip(level, sizes, strict=True) for _ in range(size)] for level in levels]
    if time and max(sizes) == 1 < len(parts) == _variety(columns[time]):
        keys = []  # each reading has a key of its own, which names nothing
    outer = {name: cells for name, cells in outer.items() if name not in columns}
    is_numbered = False
    if time and holders and _lists_clash(columns, time, [*outer.values(), *keys], holders):
        series, is_numbered = series_names(holders)
        keys.append(series)
    columns = _named(columns, time, outer, keys, load) if time else columns
    return Candidate(path, parts[0].lists, columns, time, is_own, is_numbered)


def _lists_clash(
    columns: Columns, time: str, labels: list[list[Any]], holders: list[tuple[Any, ...]]
) -> bool:
    """Whether unnamed lists disagree about the same times, and so are separate series rather than pages."""
    lists = [id(around[-1]) for around in holders]
    sizes = Counter(lists)
    if len(sizes) == 1 or _variety(columns[time]) > 2 * max(sizes.values()):  # as in polls of a moving window
        return False
    own = filter(None, (names.find(columns, usual) for usual in (names.SERVER, names.METRIC)))
    key = [*map(_hashable, (columns[time], *labels, *map(columns.__getitem__, own)))]
    values = [_hashable(columns[name]) for name, cell in first_cells(columns).items() if is_numeric(cell)]
    distinct, by_list, by_value = (len(set(zip(*key, *more, strict=True))) for more in ([], [lists], values))
    return 10 * (min(by_list, by_value) - distinct) > len(lists)


def _named(columns: Columns, time: str, outer: Columns, keys: list[list[Any]], load: str) -> Columns:
    """Where rows hold one value, keys and legends name its metric if they sound like one, else its series."""
    varying = [name for name, cells in outer.items() if _variety(cells) > 1]
    has_server = names.find([*columns, *outer], names.SERVER[:-1])
    legend = names.find(varying, names.LEGEND) or names.find(outer, names.LEGEND)
    if not has_server and not names.find(varying, (*names.LEGEND, *names.METRIC)):
        legend = next(iter(varying), legend)
    legends = [outer.pop(legend)] if legend else []
    outer = {name: cells for name, cells in outer.items() if name != "name" or cells not in legends}
    numbers = [name for name, cell in first_cells(columns).items() if name != time and is_numeric(cell)]
    has_metric = names.find_load(numbers, load) or names.find([*columns, *outer], names.METRIC[:-1])
    is_lone = len(numbers) == 1 and not has_metric
    series = []
    for cells in (*legends, *reversed(keys)):
        distinct = set(map(str, cells))
        is_open = is_lone and (len(distinct) > 1 or names.find(numbers, names.VALUE))
        if is_open and (names.are_measures(distinct) or (has_server and len(distinct) > 1 and cells in keys)):
            columns = {VALUE if name == numbers[0] else name: own for name, own in columns.items()}
            outer["metric"], is_lone = cells, False
            if not has_server and (both := _paths(sorted(distinct), load)):
                series.append([both[str(cell)].server for cell in cells])
                outer["metric"] = [both[str(cell)].metric for cell in cells]
        elif len(distinct) > 1 or (cells in legends and not names.find(columns, names.SERVER)):
            series.append(cells)
    if series := [cells for cells in series if _variety(cells) > 1] or series:
        outer["series"] = ["/".join(map(str, reversed(parts))) for parts in zip(*series, strict=True)]
    return columns | {name: cells for name, cells in outer.items() if name not in columns}


def _paths(legends: list[str], load: str) -> dict[str, Legend]:
    """Dotted paths, such as `eu-1.players` and `eu-2.cpu`, name both. `max.players` names no server."""
    found = named_legends(legends, load) if len(legends) > 1 and all("." in each for each in legends) else {}
    return {} if any(names.is_view(server) for server, _ in found.values()) else found


def _stacked(parts: list[Columns], sizes: list[int]) -> Columns:
    if len(parts) == 1:
        return dict(parts[0])
    return {
        name: [
            cell for part, size in zip(parts, sizes, strict=True) for cell in part.get(name) or [None] * size
        ]
        for name in dict.fromkeys(chain.from_iterable(parts))
    }


def _hashable(cells: list[Any]) -> list[Any]:
    return list(map(str, cells)) if is_nested(cells) else cells


def _variety(cells: list[Any]) -> int:
    return len(set(_hashable(cells)))
