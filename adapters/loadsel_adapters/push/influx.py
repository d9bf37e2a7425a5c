"""Influx line protocol, read by column. Tags are parsed only for series that are new."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints, Mask
from loadsel.errors import InputError
from loadsel.times import HOUR, MINUTE, SECOND, step_of
from loadsel_adapters.lines import content_lines, numbers_in, pieces
from loadsel_adapters.push import Push
from loadsel_adapters.relabel.series import Readings, Series

MALFORMED = "its tags are malformed"
_PER_MILLISECOND = {"": 10**6, "n": 10**6, "ns": 10**6, "u": 1000, "us": 1000, "ms": 1}
_MILLISECONDS = {"s": SECOND, "m": MINUTE, "h": HOUR}
# Escaped characters hide as bytes that UTF-8 never has, so that lines can be split without looking back.
_HIDDEN = {b"\\\\": b"\xf8", b"\\ ": b"\xf9", b"\\,": b"\xfa", b"\\=": b"\xfb"}
_REVEALED = bytes.maketrans(b"".join(_HIDDEN.values()), b"\\ ,=")
_HEAD_OR_STRING = re.compile(rb'(^[ \t]*(?:#.*|[^ \n]+ ))|="(?:[^"\\]|\\.)*"', re.MULTILINE)
_TRUE, _FALSE = (b"t", b"T", b"true", b"True", b"TRUE"), (b"f", b"F", b"false", b"False", b"FALSE")


def parse_lines(pushes: list[Push]) -> tuple[Readings, list[str]]:
    """The numeric fields of the sound lines, and the first few malformed lines. Strings are ignored."""
    lines, push_of = content_lines([_simplified(push.body) for push in pushes])
    words = pc.split_pattern(lines, b" ")
    time, is_bad = numbers_in(pieces(words, 2), pa.int64())
    lengths = np.asarray(pc.list_value_length(words))
    time = np.where(
        lengths > 2, _milliseconds(time, pushes[0].dialect), np.array([push.time for push in pushes])[push_of]
    )
    is_bad |= lengths > 3

    fields = pc.split_pattern(pieces(words, 1).fill_null(b""), b",")
    line = np.asarray(pc.list_parent_indices(fields))
    pairs = pc.split_pattern(fields.values, b"=", max_splits=1)
    name, cell = pieces(pairs, 0), pieces(pairs, 1).fill_null(b"")
    value, is_no_number = _values(cell)
    is_string = np.asarray(pc.equal(cell, b'""'))
    is_bad[line[(is_no_number & ~is_string) | np.asarray(pc.equal(name, b""))]] = True

    kept = ~is_bad[line] & ~is_string
    keys = pc.binary_join_element_wise(pieces(words, 0).take(line[kept]), name.filter(kept), b" ")
    faults = [_text(bad) for bad in lines.take(np.flatnonzero(is_bad)[:3]).to_pylist()]
    return Readings(keys, _series, time[line[kept]], value[kept]), faults


def _simplified(body: bytes) -> bytes:
    """The body with escapes hidden, strings emptied, and one space between words."""
    if b"\\" in body:
        for escape, hidden in _HIDDEN.items():
            body = body.replace(escape, hidden)
    if b'"' in body:
        body = _HEAD_OR_STRING.sub(lambda match: match[1] or b'=""', body)
    return re.sub(rb"  +", b" ", body) if b"  " in body else body


def _milliseconds(time: Ints, precision: str) -> Ints:
    if precision in _PER_MILLISECOND:
        return step_of(time, _PER_MILLISECOND[precision])
    if precision in _MILLISECONDS:
        return np.asarray(np.clip(time, -(10**12), 10**12) * _MILLISECONDS[precision])
    raise InputError(f"precision: give ns, us, ms or s, not {precision!r:.20}")


def _values(cells: pa.Array) -> tuple[Floats, Mask]:
    digits = pc.ascii_rtrim(cells.view(pa.string()), "iu").view(pa.binary())
    words = pc.index_in(cells, pa.array((*_TRUE, *_FALSE, b'""')))
    if words.null_count < len(words):
        digits = pc.coalesce(pa.array([b"1"] * len(_TRUE) + [b"0"] * (len(_FALSE) + 1)).take(words), digits)
    value, is_bad = numbers_in(digits, pa.float64())
    return value, is_bad | ~np.isfinite(value)


def _series(key: bytes, at: int) -> Series | str:
    head, _, field = key.partition(b" ")
    if not (parsed := _head(head)):
        return MALFORMED
    measurement, tags = parsed
    name = _text(field)
    return Series(measurement, tags) if name == "value" else Series(f"{measurement}_{name}", tags, alias=name)


def _head(head: bytes) -> tuple[str, dict[str, str]] | None:
    measurement, comma, rest = head.partition(b",")
    tags = _tags(rest) if comma else {}
    return (_text(measurement), tags) if measurement and tags is not None else None


@lru_cache(16_384)  # a server's series have the same
def _tags(written: bytes) -> dict[str, str] | None:
    tags: dict[str, str] = {}
    for pair in written.split(b","):
        tag, _, value = pair.partition(b"=")
        if tag and value:
            tags[_text(tag)] = _text(value)
        elif tags and list(tags)[-1] == "realm":  # AzerothCore escapes no commas in the realm's name
            tags["realm"] += f",{_text(pair)}"
        else:
            return None
    return tags


def _text(hidden: bytes) -> str:
    return hidden.translate(_REVEALED).decode(errors="replace")
