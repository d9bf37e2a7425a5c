"""Prometheus remote write, 1.0 and 2.0.

In 1.0 nearly every time series is its labels and then one sample. The bytes of the labels are the
series' key, so the samples of known series are read by column, and protobuf reads only the rest.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import cramjam
import numpy as np
import pyarrow as pa
from google.protobuf.message import DecodeError

from loadsel.arrays import Floats, Ints
from loadsel.errors import InputError, TooLargeError
from loadsel.telemetry.series_index import NONE
from loadsel.telemetry.validation import MAX_BODY
from loadsel_adapters.push import Push
from loadsel_adapters.push.messages import MESSAGES
from loadsel_adapters.relabel.mapper import Mapper
from loadsel_adapters.relabel.series import COUNT, SUM, Readings, Series, histograms_among, prometheus_series

V1, V2 = "prometheus.WriteRequest", "io.prometheus.write.v2.Request"
MAX_TYPES, MAX_SAMPLES = 50_000, 500_000
_TYPES = {1: "counter", 2: "gauge", 3: "histogram", 5: "summary"}
_LONG, _SHORT = 18, 9  # the bytes of a sample of this century, with a value and without: zero is left out
# 12 10 09, the value, 10, the time; or 12 07 10, the time. The time is a varint of six bytes.
_TAIL = np.dtype(
    {
        "names": ["long", "value", "short", "time"],
        "formats": ["<u4", "<f8", "<u2", "<u8"],
        "offsets": [0, 3, 9, 10],
    }
)

_Described = tuple[str, dict[str, str]]  # a name, and the other labels


class _Rows:
    """Samples that are read one at a time."""

    def __init__(self) -> None:
        self.keys: list[Hashable] = []
        self.times: list[int] = []
        self.values: list[float] = []

    def add(self, key: Hashable, series: Any) -> None:
        _check_count(len(self.keys) + len(series.samples) + len(series.histograms))
        for sample in series.samples:
            self._add(key, sample.time, sample.value)
        for native in series.histograms:
            self._add(_Native(key, SUM), native.time, native.sum)
            self._add(_Native(key, COUNT), native.time, native.whole_count or native.float_count)

    def _add(self, key: Hashable, time: int, value: float) -> None:
        self.keys.append(key)
        self.times.append(time)
        self.values.append(value)


class _Native(NamedTuple):
    """The key of a native histogram's sum or count."""

    key: Hashable
    part: float


class RemoteWrite:
    """Reads one group of requests. It adds to `types`, those of the metric families, for those to come."""

    def __init__(self, mapper: Mapper, types: dict[str, str]) -> None:
        self._mapper, self._types = mapper, types
        self._rows = _Rows()
        self._new: dict[Hashable, _Described] = {}  # series that are not known

    def parse(self, pushes: list[Push]) -> Readings:
        version = pushes[0].dialect
        try:
            readings = (self._read_v1 if version == V1 else self._read_v2)(pushes)
        except (DecodeError, IndexError, cramjam.DecompressionError):
            raise InputError(f"body: this is not a snappy-compressed {version}; check Content-Type") from None
        guessed = histograms_among({name for name, _ in self._new.values()})
        self._learn({family: kind for family, kind in guessed.items() if family not in self._types})
        return readings

    def _read_v1(self, pushes: list[Push]) -> Readings:
        messages: list[bytes] = []
        for push in pushes:
            request = MESSAGES["WriteRequest"].FromString(_unpacked(push.body))
            self._learn({each.family: _TYPES[each.type] for each in request.metadata if each.type in _TYPES})
            _check_count(len(messages) + len(request.timeseries))
            messages += request.timeseries[:]
        column, time, value = _split_samples(messages)
        rows = self._mapper.catalog.rows.find(column)
        if (is_read := rows != NONE).all():
            return Readings(column, self._series, time, value, rows=rows)
        for at in np.flatnonzero(~is_read).tolist():
            series = MESSAGES["TimeSeries"].FromString(messages[at])
            # An empty key would become known, and so let any message pass for a sample of it.
            key = MESSAGES["TimeSeries"](labels=series.labels).SerializeToString()
            self._add(key or "unlabelled", series)
        return self._with_rows(column.filter(is_read).to_pylist(), time[is_read], value[is_read])

    def _read_v2(self, pushes: list[Push]) -> Readings:
        declared = {}
        for push in pushes:
            request = MESSAGES["RequestV2"].FromString(_unpacked(push.body))
            _check_count(len(request.timeseries))
            symbol, push.samples, push.histograms = request.symbols[:].__getitem__, 0, 0
            for series in request.timeseries:
                self._add(key := "\0".join(map(symbol, series.refs[:])), series)
                push.samples += len(series.samples)
                push.histograms += len(series.histograms)
                if key in self._new and (kind := _TYPES.get(series.metadata.type)) in ("counter", "gauge"):
                    declared[self._new[key][0]] = kind
        self._learn(declared)
        return self._with_rows([], np.empty(0, np.int64), np.empty(0))

    def _add(self, key: Hashable, series: Any) -> None:
        self._rows.add(key, series)
        if key not in self._mapper.catalog.rows:
            self._new[key] = _described(key)

    def _with_rows(self, keys: list[Hashable], time: Ints, value: Floats) -> Readings:
        rows = self._rows
        time, value = np.append(time, np.array(rows.times, np.int64)), np.append(value, rows.values)
        return Readings(keys + rows.keys, self._series, time, value)

    def _learn(self, types: dict[str, str]) -> None:
        news = {family: kind for family, kind in types.items() if self._types.get(family) != kind}
        if news and len(self._types) < MAX_TYPES:
            before = self._types.copy()
            self._types.update(news)
            self._mapper.forget(lambda name: _reading_of(name, before) != _reading_of(name, self._types))

    def _series(self, key: Hashable, at: int) -> Series | str:
        own = key.key if isinstance(key, _Native) else key
        name, labels = self._new.get(own) or _described(own)
        if not name:
            return "it has no name"
        if isinstance(key, _Native):
            return Series(name, labels, is_counter=True, part=key.part)
        return prometheus_series(name, labels, self._types)


def _reading_of(name: str, types: dict[str, str]) -> str:
    return repr(prometheus_series(name, {}, types))


def _described(key: Hashable) -> _Described:
    if isinstance(key, str):
        words = key.split("\0")
        labels = dict(zip(words[::2], words[1::2], strict=False))
    else:
        labels = {label.name: label.value for label in MESSAGES["TimeSeries"].FromString(key).labels}
    return labels.pop("__name__", ""), labels


def _check_count(samples: int) -> None:
    if samples > MAX_SAMPLES:
        raise TooLargeError(f"body: the limit is {MAX_SAMPLES:,} samples; lower max_samples_per_send")


def _unpacked(body: bytes) -> memoryview:
    if cramjam.snappy.decompress_raw_len(body) > MAX_BODY:
        raise TooLargeError(f"body: the limit is {MAX_BODY >> 20} MiB, unpacked; lower max_samples_per_send")
    return memoryview(cramjam.snappy.decompress_raw(body))


def _split_samples(messages: list[bytes]) -> tuple[pa.Array, Ints, Floats]:
    """Each message's key, and the time and value of the sample that ends it. With none, the key is empty."""
    joined = pa.array([bytes(_LONG), *messages], pa.binary())  # so that even the first has a whole tail
    _, offsets, content = joined.buffers()
    edges = np.frombuffer(offsets, np.int32, len(joined) + 1)
    starts, ends = edges[1:-1], edges[2:]
    every_tail = np.ndarray(edges[-1] - _LONG + 1, f"V{_LONG}", content, strides=(1,))
    tails, sizes = every_tail[ends - _LONG].view(_TAIL), ends - starts
    time = tails["time"].copy()
    has_time = time & 0x8080_8080_8080_FF00 == 0x0080_8080_8080_1000
    is_long = has_time & (tails["long"] & 0xFF_FFFF == 0x09_1012) & (sizes > _LONG)
    is_short = has_time & (tails["short"] == 0x0712) & (sizes > _SHORT)

    cuts = edges[1:].repeat(2)[1:]
    cuts[1::2] -= np.where(is_long, _LONG, np.where(is_short, _SHORT, sizes))
    pieces = pa.Array.from_buffers(pa.binary(), len(cuts) - 1, [None, pa.py_buffer(cuts), content])
    keys = pieces.take(np.arange(0, len(pieces), 2))
    return keys, _varints(time.view(np.int64) >> 16), np.where(is_long, tails["value"], 0)


def _varints(words: Ints) -> Ints:
    """Varints of six bytes: seven bits from each, joined in pairs first."""
    words = words & 0x007F_007F_007F | (words & 0x7F00_7F00_7F00) >> 1
    return words & 0x3FFF | (words & 0x3FFF_0000) >> 2 | (words & 0x3FFF_0000_0000) >> 4
