"""Large bodies of the formats that are slow to read, cut so that other senders get their turns between."""

import re
from collections.abc import Iterator
from dataclasses import replace

from loadsel_adapters.push import Push

PIECE = 1 << 18  # bytes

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
        lines = _INFLUX_LINES.match(body, end)
        end = lines.end() if lines else len(body)
        if end - start >= PIECE or end == len(body):
            yield body[start:end]
            start = end
