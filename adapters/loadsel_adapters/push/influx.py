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
from loadsel_adapters.relabel.identity import page_label
from loadsel_adapters.relabel.series import Readings, Series, histograms_among, prometheus_series

MALFORMED = "its tags are malformed"
_PER_MILLISECOND = {"": 10**6, "n": 10**6, "ns": 10**6, "u": 1000, "us": 1000, "ms": 1}
_MILLISECONDS = {"s": SECOND, "m": MINUTE, "h": HOUR}
# Escaped characters hide as bytes that UTF-8 never has, so that lines can be split without looking back.
_HIDDEN = {b"\\\\": b"\xf8", b"\\ ": b"\xf9", b"\\,": b"\xfa", b"\\=": b"\xfb"}
_REVEALED = bytes.maketrans(b"".join(_HIDDEN.values()), b"\\ ,=")
_HEAD_OR_STRING = re.compile(rb'(^[ \t]*(?:#.*|[^ \n]+ ))|="(?:[^"\\]|\\.)*"', re.MULTILINE)
_BOUND = re.compile(r"[-+]?(\d+(\.\d+)?([eE][-+]?\d+)?|Inf)")
_URL = re.compile(r"https?://(?:[^/?#]*@)?(\[[^]]+\]|[^:/?#]+)(:\d+)?([^?#]*)\??([^#]*)")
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
    line = line[kept]

    def describe(key: bytes, at: int) -> Series | str:
        return _series(key, fields_of(int(line[at])))

    @lru_cache(1)
    def fields_of(number: int) -> frozenset[str]:
        return frozenset(_text(pair.partition(b"=")[0]) for pair in fields[number].as_py())

    return Readings(keys, describe, time[line], value[kept]), faults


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


def _series(key: bytes, fields: frozenset[str]) -> Series | str:
    head, _, field = key.partition(b" ")
    if not (parsed := _head(head)):
        return MALFORMED
    measurement, tags = parsed
    name = _text(field)
    if name == "value":
        return Series(measurement, tags)
    full_name = f"{measurement}_{name}"
    if (series := _from_prometheus(measurement, tags, name, fields)) is None:
        return Series(full_name, tags, alias=name)
    return series._replace(alias=series.alias or full_name) if isinstance(series, Series) else series


def _from_prometheus(
    measurement: str, tags: dict[str, str], field: str, fields: frozenset[str]
) -> Series | str | None:
    """The series, if its line has one of the forms that Telegraf gives to Prometheus's metrics."""
    if measurement == "prometheus":  # metric_version = 2
        return prometheus_series(field, tags, histograms_among(fields))
    if fields in ({"gauge"}, {"counter"}):
        return prometheus_series(measurement, tags, {measurement: field})
    bounds = fields - {"sum", "count"}
    if (
        len(bounds) + 2 > len(fields)
        or not (bounds or "url" in tags)
        or not all(map(_BOUND.fullmatch, bounds))
    ):
        return None
    if field not in bounds:
        return prometheus_series(f"{measurement}_{field}", tags, {measurement: "histogram"})
    if all(0 <= float(bound) <= 1 for bound in bounds):
        return prometheus_series(measurement, tags | {"quantile": field}, {})
    return prometheus_series(f"{measurement}_bucket", tags | {"le": field}, {})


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
    return _instance_in(tags) | tags


def _instance_in(tags: dict[str, str]) -> dict[str, str]:
    """Telegraf names its target in `url`, and in `address` too if that name stands for several."""
    if not (url := _URL.match(tags.get("url", ""))):
        return {}
    path = url[3].removesuffix("/").removesuffix("/metrics")
    instance = {"instance": f"{tags.get('address', url[1])}{url[2] or ''}{path}"}
    return instance | page_label("", url[4]) if url[4] else instance


def _text(hidden: bytes) -> str:
    return hidden.translate(_REVEALED).decode(errors="replace")
