"""Large bodies of the formats that are slow to read, cut so that other senders get their turns between."""

import re
from collections.abc import Callable, Iterator

PIECE = 1 << 18  # bytes

# A line break within a field's string does not end the line.
_INFLUX_LINES = re.compile(
    rb'(?:[ \t]*+(?:#[^\n]*+|(?:[^ \\\n]++|\\.?)*+(?:[^=\n]++|="(?:[^"\\]++|\\.)*+"|=)*+)(?:\n|\Z)){1,64}'
)


def _influx_pieces(body: bytes) -> Iterator[bytes]:
    start = end = 0
    while end < len(body):
        lines = _INFLUX_LINES.match(body, end)
        end = lines.end() if lines else len(body)
        if end - start >= PIECE or end == len(body):
            yield body[start:end]
            start = end


CUTTERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {"influx": _influx_pieces}  # by source
