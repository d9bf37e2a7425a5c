import json
import random
from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.errors import InputError
from loadsel.telemetry.rows import batch_from_rows
from loadsel_adapters.push import Push
from loadsel_adapters.push import rows as pushed_rows
from loadsel_adapters.push.rows import read_rows
from tests.support import MONDAY, arrow_stream, settings

SETTINGS = settings()
TIMES = st.sampled_from([MONDAY // 1000, MONDAY / 1000, "2026-01-05T01:00:00+01:00", None])
NUMBERS = st.integers(0, 10**6) | st.floats(0, 1e9)
ROWS = st.fixed_dictionaries(
    {
        "server": st.text(min_size=1)
        | st.sampled_from(["{}", "},{", '},{"a', "} {", "null", 12345678901234567890]),
        "players": NUMBERS,
    },
    optional={"timestamp": TIMES, "cpu": NUMBERS | st.none() | st.booleans(), "map": st.text()},
)
SPELLINGS = [
    json.dumps,
    lambda rows: "\ufeff" + json.dumps(rows, indent=2, ensure_ascii=False),
    lambda rows: "\r\n".join(map(json.dumps, rows)) + "\r\n\r\n",
    lambda rows: "".join(json.dumps(row, indent=1) for row in rows),
]


def samples(body):
    tables = read_rows([Push(body, MONDAY)])
    found = [s for rows, times in tables for s in batch_from_rows(rows, SETTINGS, times).to_pylist()]
    return sorted((sample["server"], sample["metric"], sample["time"], sample["value"]) for sample in found)


@given(st.lists(ROWS, min_size=1, max_size=5), st.sampled_from(SPELLINGS))
def test_every_spelling_of_json_gives_the_rows_samples(rows, spell):
    pairs = ((row, metric) for row in rows for metric in ("players", "cpu") if row.get(metric) is not None)
    expected = sorted((str(row["server"]), m, MONDAY, row[m]) for row, m in pairs)
    assert samples(spell(rows).encode()) == expected
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pushed_rows, "_PIECE", 1)
        patch.setattr(pushed_rows, "_SHORT", 0)
        assert samples(spell(rows).encode()) == expected


@pytest.mark.parametrize("spell", [SPELLINGS[0], *SPELLINGS[2:]])
def test_a_long_body_is_cut_between_its_rows_and_read_the_quick_way(monkeypatch, spell):
    rows = [
        {"server": f"s{n}", "map": "}},{" if n else "", "players": n or None, "cpu": 1} for n in range(300)
    ]
    monkeypatch.setattr(pushed_rows, "_PIECE", 50)
    monkeypatch.delattr(pushed_rows, "_objects")
    assert read_rows([Push(spell(rows).encode(), 0)])[0][0].to_pylist() == rows


def test_a_field_that_only_one_row_of_many_has_is_kept():
    rows = [{"server": f"s{n}", "players": 1} | ({"cpu": 2} if n == 777 else {}) for n in range(5000)]
    assert ("s777", "cpu", MONDAY, 2) in samples(json.dumps(rows).encode())


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())])
@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_needs_no_content_type(kind, writer):
    table, sink = pa.table({"server": pa.array(["a"], kind), "players": [3]}), pa.BufferOutputStream()
    with writer(sink, table.schema) as stream:
        stream.write_table(table)
    assert samples(sink.getvalue().to_pybytes()) == [("a", "players", MONDAY, 3)]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b'[{"server": "a", "players": 1}, {"server": "b", "players": "full"}]', "players"),
        (b'[{"server": "a", "players": 1}, null]', "body"),
        (b'[{"server": "a", "players": 1}]} {"rows": []', "body"),
        (b'{"server": "\xff", "players": 1}', "body"),
        (b'{"server": "\\ud800", "players": 1}', "body"),
        (b'{"server": "a", "players": 1}\n{"server": "b", "pla', "body"),
        (b"{}", "server"),
    ],
)
def test_a_bad_body_names_its_fault(body, field):
    with pytest.raises(InputError, match=f"^{field}: "):
        samples(body)


WHOLE = [
    b'[{"timestamp": 1767571200, "server": "a", "state": "ready", "players": 3}]',
    arrow_stream(pa.table({"server": pa.array(["a", "b"]).dictionary_encode(), "players": [3, 4]})),
]


@given(st.sampled_from(WHOLE), st.integers())
def test_a_mangled_body_is_read_or_refused_with_a_message(whole, seed):
    chance = random.Random(seed)
    for _ in range(20):
        body = bytearray(whole)
        body[chance.randrange(len(body))] = chance.randrange(256)
        with suppress(InputError):
            assert len(samples(bytes(body))) <= 3
