import json
import random
from contextlib import suppress

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.errors import InputError
from loadsel_adapters.push import Push
from loadsel_adapters.push import rows as pushed_rows
from loadsel_adapters.push.rows import read_rows, read_tables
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
    found = read_rows([Push(body, MONDAY)], SETTINGS).to_pylist()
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
    assert all(pushed_rows._FLAT_ROW.fullmatch(json.dumps(row)) for row in rows)


@pytest.mark.parametrize("spell", [SPELLINGS[0], *SPELLINGS[2:]])
def test_a_long_body_is_cut_between_its_rows_and_read_the_quick_way(monkeypatch, spell):
    rows = [
        {"server": f"s{n}", "map": "}},{" if n else "", "players": n or None, "cpu": 1} for n in range(300)
    ]
    monkeypatch.setattr(pushed_rows, "_PIECE", 50)
    monkeypatch.delattr(pushed_rows, "_objects")
    assert read_tables([Push(spell(rows).encode(), 0)])[0][0].to_pylist() == rows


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
        (b'[{"server": "a", "players": 1},]', "body"),
        (b'[{"server": "a", "players": 1}', "body"),
        (b'[] [{"server": "a", "players": 1} {"server": "b", "players": 1}]', "body"),
        (b"{}", "server"),
        (b'{"server": "a", "players": 1, "timestamp": true}', "timestamp"),
        (b'{"server": "a", "players": 1, "timestamp": true}{"server": "b", "timestamp": 5}', "timestamp"),
    ],
)
def test_a_bad_body_names_its_fault(body, field):
    with pytest.raises(InputError, match=f"^{field}: "):
        samples(body)


def test_a_row_whose_readings_are_all_null_is_taken():
    assert samples(b'{"server": "d", "players": null}') == []


SMALL_ROWS = st.fixed_dictionaries(
    {"server": st.sampled_from("ab"), "hard": st.sampled_from([True, False, 1, "yes", None])},
    optional={"players": st.sampled_from([1, 2.5, None]), "cpu": st.sampled_from([3, True, None])},
)


@given(st.lists(SMALL_ROWS, min_size=1, max_size=6))
def test_a_body_reads_the_same_alone_in_company_and_at_any_length(rows):
    def read(pushes):
        with suppress(InputError):
            return read_rows(pushes, settings(pool_by=["hard"])).to_pylist()

    def by_metric(found):
        return sorted(found, key=lambda sample: sample["metric"])

    pushes = [Push(json.dumps(row).encode(), MONDAY + n) for n, row in enumerate(rows)]
    alone = [read([push]) for push in pushes]
    assert alone == [read([Push(push.body.ljust(5000), push.time)]) for push in pushes]
    if None in alone:
        assert read(pushes) is None
    else:
        assert by_metric(read(pushes)) == by_metric(sample for each in alone for sample in each)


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
