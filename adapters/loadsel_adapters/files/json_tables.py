"""Every table in a JSON document: the entries at one path are its rows, however they are written.

Rows may be objects, lists of cells, values under keys that are times, or a list for each column.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from loadsel_adapters.files import names
from loadsel_adapters.files.cells import Columns, first_cells, is_nested, is_numeric
from loadsel_adapters.files.text import note
from loadsel_adapters.files.timestamps import find_time, is_time_of_day, looks_like_time

TIME, VALUE = "time", "value"  # for cells that the document gives no name
_AXIS = "\0axis"  # a list of times, which the lists of numbers further in may share
_ZIPPED = "columns"
AROUND = "\0around"  # the objects and lists that hold a row, from the outermost
_TYPE_TAG = re.compile(r"\$\w+|[A-Z]")  # as in {"$date": ...} and {"N": "41"}
_STARTS, _STEPS = (
    ("start", "start_time", "point_start", "from"),
    ("step", "interval", "point_interval", "period"),
)


class Found(NamedTuple):
    path: tuple[str, ...]  # the keys that lead to it
    lists: int  # how many lists it lies in
    rows: list[dict[str, Any]]
    columns: Columns
    outer: Columns  # for each row, the names and the time that the objects around it give
    is_series: bool = False  # each row is a series, as Prometheus and VictoriaMetrics write them


def tables_in(nodes: list[Any], outer: Columns, path: tuple[str, ...], lists: int) -> Iterator[Found]:
    """`nodes` are all the values at one path, and `outer` has a cell for each."""
    objects = _objects(nodes)
    if objects:
        is_all = len(objects) == len(nodes)
        rows = nodes if is_all else [nodes[at] for at in objects]
        yield from _with_inner(rows, outer if is_all else _take(outer, objects), path, lists)
    if len(objects) < len(nodes):
        axes = outer.get(_AXIS) or [None] * len(nodes)
        entries = list(map(_entries, nodes, axes))
        if any(
            axis and not own and _is_numbers(n) for n, own, axis in zip(nodes, entries, axes, strict=True)
        ):
            note("Left out numbers in %r, as their list is not as long as that of the times.", ".".join(path))
        if owners := [at for at, own in enumerate(entries) for _ in own]:
            outer = _take(_within(outer, nodes), owners)
            yield from tables_in(list(chain.from_iterable(entries)), outer, path, lists + 1)


def _within(outer: Columns, nodes: list[Any]) -> Columns:
    around = outer.get(AROUND) or repeat(())
    return outer | {AROUND: [(*up, node) for up, node in zip(around, nodes, strict=False)]}


def _objects(nodes: list[Any]) -> Sequence[int]:
    """Which nodes are rows. If all are plain objects, one look at their distinct keys settles it."""
    if set(map(type, nodes)) == {dict} and all(nodes) and not _starts_with_digit(set().union(*nodes)):
        return range(len(nodes))
    return [at for at, node in enumerate(nodes) if type(node) is dict and node and not _is_keyed(node)]


def _with_inner(
    rows: list[dict[str, Any]], outer: Columns, path: tuple[str, ...], lists: int
) -> Iterator[Found]:
    """The table that these objects make, and then those inside them."""
    if all(map(_is_series, rows)):
        yield Found(path, lists, rows, {}, {}, is_series=True)
        return
    own = _transposed(rows)
    inner = {key: cells for key, cells in own.items() if is_nested(cells)}
    columns = _flat(own) if inner else own
    inner = {key: cells for key, cells in inner.items() if not _is_wrapped(key, cells)}
    yield Found(path, lists, rows, columns, {name: cells for name, cells in outer.items() if name != _AXIS})
    if not inner:
        return
    first = first_cells(columns)
    time = find_time({name: cell for name, cell in first.items() if not isinstance(cell, list | dict)})
    naming = {
        name: columns[name]
        for name, cell in first.items()
        if name != time and isinstance(cell, str | int) and _names_rows(name, columns[name], lists)
    }
    outer = _within(outer, rows) | naming | ({TIME: columns[time]} if time else {})
    if any(type(cell) is list or _is_keyed(cell) for cell in first_cells(inner).values()):
        own = _transposed([_zipped(row, is_alone=len(rows) == 1 and _AXIS not in outer) for row in rows])
        inner = {key: cells for key, cells in own.items() if key in inner or key == _ZIPPED}
        outer |= {_AXIS: own[_AXIS]} if _AXIS in own else {}
    for key, cells in inner.items():
        given = [at for at, cell in enumerate(cells) if cell]
        yield from tables_in([cells[at] for at in given], _take(outer, given), (*path, key), lists)


def _is_series(row: dict[str, Any]) -> bool:
    return type(row.get("metric")) is dict and type(row.get("values", row.get("value"))) is list


def _names_rows(name: str, cells: list[Any], lists: int) -> bool:
    """Whether a field names the server or metric of the readings inside, unlike a status or a count."""
    if names.find([name], (*names.SERVER, *names.METRIC, *names.LEGEND[: None if lists else -1], "pool")):
        return not is_nested(cells)
    is_text = all(isinstance(cell, str) for cell in cells)
    return is_text and not looks_like_time(cells[0]) and len(set(cells)) > 1


def _entries(node: Any, axis: list[Any] | None = None) -> list[Any]:
    """What a collection holds, with each row as an object."""
    if _is_keyed(node):
        if "0" in node:
            return list(node.values())
        return [_row([time, *entry] if _is_cells(entry) else [time, entry]) for time, entry in _timed(node)]
    if type(node) is not list or not node:
        return []
    if _is_cells(node):
        is_series = axis and len(axis) == len(node) and _is_numbers(node)
        return list(map(_row, zip(axis or (), node, strict=True))) if is_series else []
    if type(node[0]) is not list or not all(_is_cells(entry) for entry in node if entry):
        return node
    if axis and len(node) != len(axis) and all(len(entry) == len(axis) for entry in node):
        return node
    node = [entry for entry in node if entry]
    if node and _is_times(node[0]) and len(node[0]) > 2 and len(set(map(len, node))) == 1:
        return list(map(_row, zip(*node, strict=True)))
    if len(node) > 1 and _header(node[0], len(node[1])):
        return [dict(zip(node[0], cells, strict=False)) for cells in node[1:]]
    return list(map(_row, node))


def _timed(node: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The entries under keys that are times, or under days and then times of day."""
    for key, entry in node.items():
        if not looks_like_time(key):
            continue
        if type(entry) is dict and entry and all(map(is_time_of_day, entry)):
            yield from ((f"{key} {clock}", inner) for clock, inner in entry.items())
        else:
            yield key, entry


def _row(cells: Any) -> dict[str, Any]:
    if len(cells) != 2:
        return dict(zip(names.by_position(len(cells)), cells, strict=True))
    time, value = cells if looks_like_time(cells[0]) or not looks_like_time(cells[1]) else cells[::-1]
    if not looks_like_time(time):
        return dict(zip(names.by_position(2), cells, strict=True))
    return (
        {TIME: time} | value if type(value) is dict and not _is_keyed(value) else {TIME: time, VALUE: value}
    )


def _zipped(row: dict[str, Any], is_alone: bool) -> dict[str, Any]:
    """An object whose lists belong together: a header with its rows, or columns of one length."""
    lists = {
        key: _entries(cell) if type(cell) is dict else cell
        for key, cell in row.items()
        if (type(cell) is list and cell) or (_is_keyed(cell) and "0" in cell)
    }
    for key, rows in lists.items():
        if _is_cells(rows[0]):
            headers = (_header(other, len(rows[0])) for other in lists.values() if other is not rows)
            if (header := next(filter(None, headers), None)) and all(type(cells) is list for cells in rows):
                lists[key] = [dict(zip(header, cells, strict=False)) for cells in rows]
                kept = {k: v for k, v in lists.items() if k == key or (_is_times(v) and len(v) == len(rows))}
                return {_ZIPPED: _rows_of(kept)}
    if axis := next((cells for key, cells in lists.items() if _is_times(cells, key)), None):
        same = {key: cells for key, cells in lists.items() if len(cells) == len(axis) and _is_cells(cells)}
        return {key: cell for key, cell in row.items() if key not in same} | {
            _ZIPPED: _rows_of(same),
            _AXIS: axis,
        }
    if axis := _even_times(row, lists):
        return row | {_AXIS: axis}
    if is_alone and len(lists) == len(row) > 1 and len(set(map(len, lists.values()))) == 1:
        return {_ZIPPED: _rows_of(lists)} if all(map(_is_cells, lists.values())) else row
    return row


def _even_times(row: dict[str, Any], lists: Columns) -> list[Any]:
    """The times that a start and a step, in one unit, give to the longest list of numbers."""
    start, step = (row.get(names.find(row, usual) or "") for usual in (_STARTS, _STEPS))
    if not (isinstance(start, int | float) and looks_like_time(start) and isinstance(step, int | float)):
        return []
    if step < start / 4e8:  # a few seconds at most, so perhaps the step is in some larger unit
        return []
    count = max((len(cells) for cells in lists.values() if _is_cells(cells)), default=0)
    return [start + at * step for at in range(count)]


def _header(cells: list[Any], width: int) -> list[str]:
    """The names in a list such as ["time", "players"] or [{"name": "time"}, ...], if it is one."""
    if len(cells) != width:
        return []
    found: list[Any] = [
        cell.get(names.find(cell, (*names.LEGEND, "text"))) if type(cell) is dict else cell for cell in cells
    ]
    are_names = all(
        type(name) is str and not is_numeric(name) and not looks_like_time(name) for name in found
    )
    return found if are_names and len(set(found)) == width else []


def _is_keyed(node: Any) -> bool:
    """Whether an object serves as a list, because its keys are row numbers or mostly times."""
    if type(node) is not dict or not _starts_with_digit(node):
        return False
    if "0" in node:
        return list(node) == list(map(str, range(len(node))))
    keys = list(islice(node, 15))
    return 2 * sum(map(looks_like_time, keys)) > len(keys)


def _starts_with_digit(keys: Iterable[str]) -> bool:
    return any(key[:1].isdigit() for key in keys)


def _is_cells(node: Any) -> bool:
    return type(node) is list and bool(node) and not is_nested(node)


def _is_numbers(node: Any) -> bool:
    return _is_cells(node) and any(map(is_numeric, node))


def _is_times(cells: list[Any], key: str = "") -> bool:
    return _is_cells(cells) and (bool(names.find([key], names.TIME)) or all(map(looks_like_time, cells[:9])))


def _rows_of(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _transposed(rows: list[dict[str, Any]]) -> Columns:
    return {key: list(map(dict.get, rows, repeat(key))) for key in dict.fromkeys(chain.from_iterable(rows))}


def _flat(columns: Columns) -> Columns:
    """Inner objects, such as `tags` and `fields`, give their keys to the row."""
    flat, inner = {}, {}
    for key, cells in columns.items():
        if dict not in map(type, cells) or any(map(_is_keyed, cells)):
            flat[key] = cells
            continue
        if _is_wrapped(key, cells):
            flat[key] = [next(iter(cell.values()), None) if type(cell) is dict else cell for cell in cells]
            continue
        inner[key] = _flat(_transposed([cell if type(cell) is dict else {} for cell in cells]))
        others = [None if type(cell) is dict else cell for cell in cells]
        flat |= {key: others} if others.count(None) < len(others) else {}
    for outer, found in inner.items():
        flat |= {f"{outer}.{key}" if key in flat else key: cells for key, cells in found.items()}
    return flat


def _is_wrapped(key: str, cells: list[Any]) -> bool:
    """Whether objects only wrap a value that their own key names, as in {"cpu": {"value": 3}}."""
    objects = [cell for cell in cells if type(cell) is dict]
    if len(keys := set[str]().union(*objects)) != 1:
        return False
    [inner] = keys
    is_named = names.is_measure(key) or bool(names.find([key], (*names.PLAYERS, *names.VALUE)))
    says_nothing = _TYPE_TAG.fullmatch(inner) or (is_named and inner.casefold().endswith("value"))
    return bool(says_nothing) and not is_nested([cell.get(inner) for cell in objects])


def _take(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [cells[at] for at in rows] for name, cells in columns.items()}
