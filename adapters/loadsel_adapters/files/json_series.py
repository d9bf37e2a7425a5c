"""Names for lists of readings that lie side by side, from whatever text around them differs."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from loadsel_adapters.files import names
from loadsel_adapters.files.cells import is_numeric
from loadsel_adapters.files.timestamps import looks_like_time

_SEARCHED_ENTRIES = 20


def series_names(holders: list[tuple[Any, ...]]) -> tuple[list[str], bool]:
    """For each row, given what holds it, the name of its list; and whether the names are only numbers."""
    lists = {id(around[-1]): around for around in holders}
    # Skip the ancestors that all the lists share, as those cannot tell them apart.
    depth = next(
        at for at, nodes in enumerate(zip(*lists.values(), strict=False)) if len({*map(id, nodes)}) > 1
    )
    texts = [dict(_texts(list(around[depth:]), ())) for around in lists.values()]
    fields = {path: [own[path] for own in texts] for path in texts[0] if all(path in own for own in texts)}
    telling = [path for path, cells in fields.items() if len(set(cells)) == len(lists)]
    usual = (*names.SERVER, *names.LEGEND)
    best = max(telling, key=lambda path: bool(names.find(map(str, path), usual)), default=None)
    named = dict(
        zip(lists, fields[best] if best else [f"series {n + 1}" for n in range(len(lists))], strict=True)
    )
    return [named[id(around[-1])] for around in holders], best is None


def _texts(node: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(node, dict | list):
        for key, inner in islice(
            node.items() if isinstance(node, dict) else enumerate(node), _SEARCHED_ENTRIES
        ):
            yield from _texts(inner, (*path, key))
    elif isinstance(node, str) and node and not is_numeric(node) and not looks_like_time(node):
        yield path, node
