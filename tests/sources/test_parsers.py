"""The three parsers that read by column, against the libraries that read the same formats."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_protocol_parser import parse_line
from prometheus_client.parser import text_string_to_metric_families

from loadsel.errors import InputError, TooLargeError
from loadsel_adapters.pull.exposition import parse_key, parse_pages
from loadsel_adapters.push import Push, influx, otlp
from loadsel_adapters.push.messages import MESSAGES
from loadsel_adapters.push.remote_write import V1, V2
from loadsel_adapters.relabel.catalog import KeyRows
from tests.sources import senders
from tests.sources.senders import (
    Sample,
    Source,
    escaped,
    field,
    snappy,
    tick,
    varint,
    wire_labels,
    wire_sample,
)

words = st.from_regex(r"[a-z][a-z_]{0,6}", fullmatch=True)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-5, 5).map(float)
label_values = st.text('ab {}=,"\\#é表\n1', min_size=1, max_size=8)
influx_names = st.text("ab ,=é表1", min_size=1, max_size=6).map("x".__add__)


@given(
    st.lists(
        st.tuples(
            words, st.dictionaries(words, label_values, max_size=3), numbers, st.none() | st.just(tick(3))
        ),
        max_size=8,
    ),
    st.sampled_from([" ", "  ", "\t"]),
)
def test_pages_read_as_prometheus_client_reads_them(rows, gap):
    text = "# HELP x y\n\n"
    for name, labels, value, time in rows:
        key = senders.page([Sample(name, labels, 0, 0)]).decode().removesuffix(" 0\n").removesuffix("{}")
        text += gap.join([key, repr(value), *([str(time)] if time else [])]) + "\n"
    lines = parse_pages([text.encode()])
    ours = [
        (*parse_key(key.decode()), value, time / 1000 or None)
        for key, value, time in zip(lines.key.to_pylist(), lines.value, lines.time, strict=True)
    ]
    assert ours == [
        sample[:4] for family in text_string_to_metric_families(text) for sample in family.samples
    ]


def test_one_bad_line_spoils_no_other_and_the_last_needs_no_end():
    first = b'a 1\nb{x="1" 2\nc\nd 1e\n{"e.f",g="h"} +Inf\r\ni 3 # {id="7"} 9\nj 12'
    lines = parse_pages([first, b"", b"k{} 4 1767571200.5\n"])
    assert [parse_key(key.decode())[0] for key in lines.key.to_pylist()] == ["a", "e.f", "i", "j", "k"]
    assert lines.value.tolist() == [1, math.inf, 3, 12, 4]
    assert lines.time.tolist() == [0, 0, 0, 0, 1_767_571_200_500]
    assert (lines.page.tolist(), lines.malformed.tolist()) == ([0, 0, 0, 0, 2], [0, 0, 0])


field_values = (
    numbers.map(repr)
    | st.integers(-(2**50), 2**50).map("{}i".format)
    | st.integers(0, 2**50).map("{}u".format)
    | st.sampled_from(["t", "F", "true", "False"])
    | st.text('a ,="\\', max_size=5).map(lambda text: '"' + escaped(text, '"\\') + '"')
)


@given(
    st.lists(
        st.tuples(
            words,
            st.dictionaries(influx_names, influx_names, max_size=3),
            st.dictionaries(influx_names, field_values, min_size=1, max_size=3),
            st.integers(1, 2 * 10**12),
        ),
        max_size=6,
    )
)
def test_influx_lines_read_as_the_library_reads_them(points):
    lines = [
        ",".join([name, *(f"{escaped(k, ' ,=')}={escaped(v, ' ,=')}" for k, v in tags.items())])
        + f" {','.join(escaped(k, ' ,=') + '=' + v for k, v in fields.items())} {time * 10**6}"
        for name, tags, fields, time in points
    ]
    readings, faults = influx.parse_lines([Push("\n".join(lines).encode(), 0, "ns")])
    ours = [
        (*readings.describe(readings.keys[at].as_py(), at)[:2], readings.time[at], readings.value[at])
        for at in range(len(readings.keys))
    ]
    assert not faults
    theirs = [
        (f"{point['measurement']}_{name}", point["tags"], point["time"] // 10**6, value)
        for point in map(parse_line, lines)
        for name, value in point["fields"].items()
        if not isinstance(value, str)
    ]
    assert len(ours) == len(theirs)
    assert all(sample in theirs for sample in ours)  # the library puts fields in another order


def test_bad_influx_lines_are_named_and_the_rest_kept():
    body = b'# a "comment\r\nm,realm=A,\\ B=C text="x\ny",value=1i 5\n'
    body += b"m\nm a=1,b=no\nm a=1 soon\nm a=nan\n m  b=2\r\n"
    readings, faults = influx.parse_lines([Push(body, 77, "s")])
    assert faults == ["m", "m a=1,b=no", "m a=1 soon"]
    assert (readings.time.tolist(), readings.value.tolist()) == ([5000, 77], [1, 2])
    readings, _ = influx.parse_lines([Push(b"online_players,realm=Fire,\\ Ice value=3i", 0, "")])
    assert readings.describe(readings.keys[0].as_py(), 0).labels == {"realm": "Fire, Ice"}


times = st.integers(tick(0), tick(9)) | st.integers(0, 10**6)
servers = label_values | st.just("\x12\x07\x10\U0001f600\xe9")  # the last begins as a sample does


@given(st.lists(st.tuples(servers, st.lists(st.tuples(times, numbers), max_size=3)), max_size=8))
def test_remote_write_reads_as_protobuf_reads_it(series):
    messages = [
        wire_labels("players", {"server": server}) + b"".join(wire_sample(*sample) for sample in samples)
        for server, samples in series
    ]
    expected = sorted(
        (parsed.labels[1].value, sample.time, sample.value)
        for parsed in map(MESSAGES["TimeSeries"].FromString, messages)
        for sample in parsed.samples
    )
    source = Source("remote write 1.0")
    for _ in ("by protobuf", "by column"):
        batch = source.write(snappy(b"".join(field(1, message) for message in messages)), tick(9)).batch
        assert sorted((row["server"], row["time"], row["value"]) for row in batch.to_pylist()) == expected


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 90)), min_size=1, max_size=6))
def test_guessed_rows_are_those_that_a_dictionary_gives(runs):
    rows = KeyRows()
    for _ in range(2):
        for cut in range(len(runs)):
            keys = [b"%d" % number for first, size in runs[cut:] for number in range(first, first + size)]
            assert rows.find(pa.array(keys)).tolist() == [rows.get(key, -1) for key in keys]
            for key in [*keys[: runs[cut][1]], f"not bytes {cut}"]:
                rows.setdefault(key, len(rows))


def test_a_native_histogram_gives_its_mean():
    source = Source("remote write 1.0")
    for number in (1, 2):
        native = (
            b"\x08"
            + varint(10 * number)
            + b"\x19"
            + np.float64(number).tobytes()
            + b"\x78"
            + varint(tick(number))
        )
        source.write(snappy(field(1, wire_labels("tick", {"server": "a"}) + field(4, native))), tick(2))
    assert source.latest("a") == pytest.approx({"tick_mean": 0.1})


def test_a_declared_size_is_checked_before_unpacking():
    with pytest.raises(TooLargeError):
        Source("remote write 1.0").write(varint(1 << 31) + b"\x00a", 0)


@given(st.data())
def test_damaged_bodies_are_refused_or_read_but_never_crash(data):
    samples = [
        Sample(n, {"server": "a", "le": "1"}, tick(0), 2.0) for n in ("players", "x_total", "y_bucket")
    ]

    def damaged(content):
        at, cut = data.draw(st.integers(0, len(content))), data.draw(st.integers(0, 3))
        return content[:at] + data.draw(st.binary(max_size=3)) + content[at + cut :]

    def unpacked(body):
        return bytes(senders.cramjam.snappy.decompress_raw(body))

    source = Source("scrape")
    for read in (
        lambda: source.write(snappy(damaged(unpacked(senders.write_v1(samples)))), tick(0), V1),
        lambda: source.write(snappy(damaged(unpacked(senders.write_v2(samples)))), tick(0), V2),
        lambda: source.write(damaged(senders.write_v1(samples)), tick(0), V1),
        lambda: source.lines(damaged(senders.influx_lines(samples)), tick(0)),
        lambda: source.scrape(damaged(senders.page(samples)), tick(0)),
        lambda: source.mapper.map(
            otlp.parse_metrics([Push(damaged(senders.otlp_request(samples)), 0)]), tick(0)
        ),
    ):
        try:
            assert np.isfinite(read().batch["value"]).all()
        except InputError as error:
            assert "\n" not in str(error)
