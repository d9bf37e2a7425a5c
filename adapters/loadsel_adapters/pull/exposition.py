"""Prometheus's text format, read by column. Labels are parsed only for series that are new."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Floats, Ints
from loadsel.times import SECOND
from loadsel_adapters.lines import content_lines, numbers_in, pieces
from loadsel_adapters.relabel.series import Series, histograms_among, prometheus_series

MALFORMED = "its line is malformed"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ANY_LINE = (
    rf'^(?P<key>[^\s{{]*(?:\s*\{{(?:[^"}}]|{_QUOTED})*\}})?)\s*(?P<value>[^\s{{]\S*)(?:\s+(?P<time>[^\s#]+))?'
    r"(?:\s+#.*)?$"
)
_KEY = re.compile(r"([a-zA-Z_:][\w:]*)?\s*(?:\{(.*)\})?", re.DOTALL)
_LABEL = re.compile(rf"\s*(?:([a-zA-Z_]\w*|{_QUOTED})\s*=\s*)?({_QUOTED})\s*(?:,\s*|$)|(.)", re.DOTALL)
_TYPE = re.compile(rb'^#\s+TYPE\s+"?([^\s"]+)"?\s+(\w+)', re.MULTILINE)
_ESCAPES = {"n": "\n", "\\": "\\", '"': '"'}


class Lines(NamedTuple):
    """The samples of some pages, in order."""

    page: Ints
    key: pa.Array  # the name and labels, as written
    value: Floats
    time: Ints  # 0 unless the line gives one
    malformed: Ints  # the page of each line that was left out


def parse_pages(pages: list[bytes]) -> Lines:
    lines, page = content_lines(pages)
    halves = pc.split_pattern(lines, b" ", max_splits=1, reverse=True)
    key, value, time = pieces(halves, 0), pieces(halves, 1), np.zeros(len(lines), np.int64)
    is_odd = np.asarray(pc.invert(pc.ends_with(key, b"}")))
    is_odd[is_odd] = pc.match_substring_regex(key.filter(is_odd), r"[\s{]")
    is_odd |= np.asarray(value.is_null())
    if any(b" # {" in text for text in pages):  # an exemplar
        is_odd |= np.asarray(pc.match_substring(key, b" # {"))
    is_bad = np.zeros(len(lines), bool)
    if is_odd.any():
        fields = pc.extract_regex(lines.filter(is_odd), _ANY_LINE).flatten()
        key, value = (
            pc.replace_with_mask(old, is_odd, new) for old, new in zip((key, value), fields, strict=False)
        )
        given, is_bad[is_odd] = numbers_in(
            pc.if_else(pc.equal(fields[2], b""), None, fields[2]), pa.float64()
        )
        given = np.clip(np.nan_to_num(given), -1e15, 1e15)
        time[is_odd] = np.round(np.where(given < 1e11, given * SECOND, given))  # OpenMetrics gives seconds
    values, is_no_number = numbers_in(value, pa.float64())
    is_bad |= is_no_number | np.asarray(key.is_null())
    return Lines(page[~is_bad], key.filter(~is_bad), values[~is_bad], time[~is_bad], page[is_bad])


def types_in(page: bytes) -> dict[str, str]:
    declared = {name.decode(errors="replace"): kind.decode() for name, kind in _TYPE.findall(page)}
    if declared:
        return {name: kind for name, kind in declared.items() if kind not in ("untyped", "unknown")}
    return histograms_among(name.decode() for name in set(re.findall(rb"^[\w:]+", page, re.MULTILINE)))


def parse_key(key: str) -> tuple[str, dict[str, str]] | None:
    """The name and labels of `name{label="value"}`. Either name may be quoted, as in Prometheus 3."""
    if not (match := _KEY.fullmatch(key)):
        return None
    if not (inner := _braced(match[2] or "")) or (match[1] and inner[0]):
        return None
    return match[1] or inner[0], inner[1]


@lru_cache(4096)  # many metrics have the same labels
def _braced(text: str) -> tuple[str, dict[str, str]] | None:
    labels = {}
    for label, value, stray in _LABEL.findall(text.strip()):
        if stray:
            return None
        labels[_unquoted(label) or "__name__"] = _unquoted(value)
    return labels.pop("__name__", ""), {label: value for label, value in labels.items() if value}


def series_of(key: bytes, target_labels: dict[str, str], types: dict[str, str]) -> Series | str:
    if not (parsed := parse_key(key.decode(errors="replace"))) or not parsed[0]:
        return MALFORMED
    name, labels = parsed
    return prometheus_series(name, target_labels | labels, types)


def _unquoted(text: str) -> str:
    text = text[1:-1] if text.startswith('"') else text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text) if "\\" in text else text
