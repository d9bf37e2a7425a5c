"""Large bodies of Influx lines, cut so that other senders get their turns between the pieces."""

import re
from collections.abc import Iterator
from dataclasses import replace

from loadsel.errors import TooLargeError
from loadsel_adapters.push import Push

PIECE = 1 << 18  # bytes
_MAX_LINES = 4 << 20  # bytes in the lines of one match

# A line break within a field's string does not end the line.
_INFLUX_LINES = re.compile(
    rb'(?:[ \t]*+(?:#[^\n]*+|(?:[^ \\\n]++|\\.?)*+(?:[^=\n]++|="(?:[^"\\]++|\\.)*+"|=)*+)(?:\n|\Z)){1,64}'
)


def pieces_of(source: str, push: Push) -> Iterator[Push]:
    if source == "influx" and len(push.body) > PIECE:
        yield from (replace(push, body=body) for body in _influx_pieces(push.body))
    else:
        yield push


def _influx_pieces(body: bytes) -> Iterator[bytes]:
    start = end = 0
    while end < len(body):
        lines = _INFLUX_LINES.match(body, end, limit := end + _MAX_LINES)
        if not lines or (end := lines.end()) == limit:
            raise TooLargeError(f"body: the limit is {_MAX_LINES >> 20} MiB in 64 lines; send shorter lines")
        if end - start >= PIECE or end == len(body):
            yield body[start:end]
            start = end
