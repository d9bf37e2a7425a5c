"""Recordings in each format and layout, as people save them, with the right values."""

import gzip
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadsel.errors import InputError
from loadsel_adapters.files.numbers import NumberReader
from loadsel_adapters.files.tables import read_table
from tests.sources.recordings import T, trace
from tests.support import arrow_stream, loadsel

ROWS = [(T, "007", 1200.5), (T, "NA", 3), (T + 300, "007", 1300), (T + 300, "NA", 0)]
CLEAN = "timestamp,server,players\n" + "".join(f"{t},{s},{p}\n" for t, s, p in ROWS)
OBJECTS = [dict(zip(("timestamp", "server", "players"), row, strict=True)) for row in ROWS]
LINES = "".join(f"{json.dumps(row)}\n" for row in OBJECTS)
SERIES = [
    {"metric": {"instance": server}, "values": [[t, str(p)] for t, s, p in ROWS if s == server]}
    for server in ("007", "NA")
]
EXPORT = [
    {"metric": {"__name__": "players", "instance": s}, "values": [p], "timestamps": [t * 1000]}
    for t, s, p in ROWS
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="load.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return trace(tmp_path / name, **settings)

    return read


def stamped(first, second):
    return CLEAN.replace(str(T), first).replace(str(T + 300), second)


SAME = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolon and tab": CLEAN.replace(",", ";\t"),
    "European": CLEAN.replace(",", ";").replace("1200.5", "1.200,5").replace("1300", "1.300"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("1300", "1.3 K"),
    "spaces before quotes": CLEAN.replace(",007,", ', "007", '),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "titles": "Load report,,\nExported,today,by ops\n\n" + CLEAN,
    "blank rows and columns": CLEAN.replace("\n", ",\n") + ",,,\n   \n",
    "fence": f"```csv\n{CLEAN}```\n",
    "other names": CLEAN.replace("timestamp,server,players", "Time (UTC), Host ,Player Count"),
    "index": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "milliseconds and nanoseconds": stamped(f"{T}000", f"{T + 300}000000000"),
    "offsets": stamped("2026-03-13T23:30:00+05:30", "2026-03-13 13:05:00-0500"),
    "no offset": stamped("2026-03-13 18:00", "2026-03-13 18:05"),
    "day first": stamped("13/03/2026 18:00", "13/03/2026 18:05"),
    "month first": stamped("3/13/26 6:00 PM", "3/13/26 6:05 PM"),
    "words": stamped("13 March 2026 18:00 UTC", "Fri Mar 13 2026 19:05:00 GMT+0100 (CET)"),
    "month first with dots": stamped("03.13.2026 18:00", "03.13.2026 18:05"),
    "compact numbers": LINES.replace(str(T), "20260313180000").replace(str(T + 300), "20260313180500"),
    "compact": stamped("20260313180000", "20260313180500"),
    "spreadsheet days": stamped("46094.75", "46094.7534722"),
    "date and time": stamped("2026-03-13,18:00", "2026-03-13,18:05").replace("timestamp", "Date,Time"),
    "long": "time,server,metric,value\n" + "".join(f"{t},{s},players,{p}\n" for t, s, p in ROWS),
    "old Grafana": "Series;Time;Value\n" + "".join(f"{s};{t};{p}\n" for t, s, p in ROWS),
    "by server": f"time,007,NA\n{T},1200.5,3\n{T + 300},1300,0\n",
    "by legend": f"time,007 players,NA players\n{T},1200.5,3\n{T + 300},1300,0\n",
    "by labels": f'Time,"{{instance=""007""}}","players{{server=""NA""}}"\n{T},1200.5,3\n{T + 300},1300,0',
    "JSON Lines": LINES,
    "numbers as text": LINES.replace("1300", '"1300"'),
    "envelope": json.dumps({"data": OBJECTS}, indent=2),
    "nested": json.dumps([{"ts": t, "tags": {"host": s}, "fields": {"players": p}} for t, s, p in ROWS]),
    "range result": json.dumps({"status": "success", "data": {"resultType": "matrix", "result": SERIES}}),
    "no usual name for times": stamped("2026-03-13 18:00", "2026-03-13 18:05").replace("timestamp", "Zeit"),
    "offset in the header": stamped("2026-03-13 23:30", "2026-03-13 23:35").replace(
        "timestamp", "Time (UTC+5:30)"
    ),
    "several headers": "Id,m1,m2\nStatusCode,Complete,Complete\nMessages,,\n"
    "Full label,a 007,a NA\nLabel,007,NA\n"
    "2026/03/13 18:00:00,1200.5,3\n2026/03/13 18:05:00,1300,0\n",
    "several headers, times last": "m1,m2,Id\n007,NA,Label\n"
    "1200.5,3,2026-03-13 18:00\n1300,0,2026-03-13 18:05\n",
    "servers above the header": f",007,NA\ntime,players,players\n{T},1200.5,3\n{T + 300},1300,0\n",
    "a row of units": CLEAN.replace("\n", "\nUTC,,count\n", 1),
    "joined files": CLEAN.replace(f"{T + 300},007", f"timestamp,server,players\n{T + 300},007"),
    "a day and an hour": "Datum;Uhrzeit;server;players\n"
    + "".join(f"13.03.2026;18:0{(t - T) // 60};{s};{p}\n" for t, s, p in ROWS),
    "Julian days": stamped("2461113.25", "2461113.2534722"),
    "long, in any case": "time,server,metric,value\n"
    + "".join(f"{t},{s},{'Player Count' if t == T else 'player count'},{p}\n" for t, s, p in ROWS),
    "sums with no server": json.dumps(SERIES).replace("instance", "region"),
    "VictoriaMetrics": "\n".join(map(json.dumps, EXPORT)),
    "Arrow stream": arrow_stream(pa.Table.from_pylist(OBJECTS)),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_trace(read, form):
    assert read(SAME[form]) == OBJECTS


def test_a_folder_of_several_formats(tmp_path, caplog):
    tables = [pa.Table.from_pylist([row]) for row in OBJECTS]
    pq.write_table(tables[0], tmp_path / "a.parquet")
    pyarrow.feather.write_feather(tables[1], tmp_path / "b.arrow")
    (tmp_path / "c.JSONL.gz").write_bytes(gzip.compress(json.dumps(OBJECTS[2]).encode()))
    (tmp_path / "NA-2026-03-13.tsv").write_text(f"time\tplayers\n{T + 300}\t0\n")
    (tmp_path / "notes.docx").touch()
    assert trace(tmp_path) == OBJECTS
    assert "notes.docx" in caplog.text


def test_a_file_for_each_metric_or_a_folder_for_each_server(tmp_path):
    for name in ("players", "cpu"):
        (tmp_path / f"{name}.csv").write_text(SAME["by server"])
    assert trace(tmp_path) == [row | {"cpu": row["players"]} for row in OBJECTS]
    pq.write_to_dataset(pa.Table.from_pylist(OBJECTS), tmp_path / "parts", ["server"])
    assert trace(tmp_path / "parts") == OBJECTS


def test_servers_whose_files_have_one_name_are_not_merged(tmp_path):
    for players, folder in enumerate((tmp_path / "a", tmp_path / "b")):
        folder.mkdir()
        (folder / "data.csv").write_text("time,players\n" + "".join(f"{T + n},{players}\n" for n in range(9)))
    with pytest.raises(InputError, match="a name of its own"):
        trace(tmp_path)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[("0.190%", 0.0019), ("401 MiB", 401 * 2**20), ("7.34 GiB", 7.34 * 2**30), ("1.23 K", 1230)],
        *[
            ("500 µs", 0.0005),
            ("1.50 mins", 90),
            ("2 Mb/s", 250_000),
            ("1.50K req/s", 1500),
            ("1.25 Mil", 1.25e6),
        ],
        *[
            ("1\xa0234.5", 1234.5),
            ("\uff11\uff12", 12),
            ("TRUE", 1),
            ("n/a", None),
            ("#DIV/0!", None),
            ("∞", None),
        ],
    ],
)
def test_cells_with_units(read, cell, value):
    assert read(f"time,server,players\n{T},a,{cell}\n{T},b,0\n")[0]["players"] == pytest.approx(value)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", ".."]))
def test_numbers_survive_each_countrys_marks(hundredths, marks):
    grouping = "" if marks == ".." else marks[0]
    cells = [f"{n / 100:,.2f}".translate({ord(","): grouping, ord("."): marks[1]}) for n in hundredths]
    column = pa.chunked_array([cells])
    assert NumberReader([column], ";", None).read("x", column).to_pylist() == [n / 100 for n in hundredths]


@pytest.mark.parametrize(
    ("content", "cause", "settings", "right"),
    [
        (
            "time,host,players\n01/02/2026,a,1",
            "--dates day-first",
            {"dates": "day-first"},
            (1_769_904_000, 1),
        ),
        ("time,host,players\n26-03-13 18:00,a,1", "--dates year-first", {"dates": "year-first"}, (T, 1)),
        ("time,host,players\n13-03-26 18:00,a,1", "--dates year-first", {"dates": "day-first"}, (T, 1)),
        (f'time,host,players\n{T},a,"1,234"', "--decimal", {"decimal": "point"}, (T, 1234)),
        (f"time;host;players\n{T};a;1.234", "--decimal", {"decimal": "comma"}, (T, 1234)),
        (f"host,seen,players\na,{T},1", "--time-column", {"time_column": "Seen"}, (T, 1)),
        (f"time,box,players\n{T},a,1\n{T},b,1", "--server-column", {"server_column": ["box"]}, (T, 1)),
        (
            f"time,host,port,players\n{T},a,1,5\n{T},a,2,6",
            "'port'",
            {"server_column": ["host", "port"]},
            (T, 5),
        ),
        *(
            (
                f"time,host,{column},players\n" + "".join(f"{T + n},a,{n % 2},{5 + n}\n" for n in range(4)),
                f"keep changing their '{column}'",
                {"server_column": ["host", column]},
                (T, 5),
            )
            for column in ("port", "pool")
        ),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(read, content, cause, settings, right):
    with pytest.raises(InputError, match=cause):
        read(content)
    row = read(content, **settings)[0]
    assert (row["timestamp"], row["players"]) == right


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1300", "about 1300"), "players: 'about 1300' in data row 3"),
        (CLEAN.replace("1300", "13%"), "has no unit, but '13%' has"),
        (f"time,host,tick\n{T},a,48 ms\n{T},b,50\n", "'50' in data row 2 has no unit"),
        (f"time,host,heap\n{T},a,512\n{T},b,2 GiB\n", "'512' in data row 1 has no unit"),
        (f"time,a,b\n{T},1,offline\n{T + 1},1,down\n{T + 2},1,5\n", "b: 'offline' in data row 1"),
        (f"time,a players,players: a\n{T},1,2\n", "also holds"),
        (CLEAN + "Total,,2503.5\n", "data row 5"),
        (CLEAN + f"{T},a\n", "line 6 has 2 cells"),
        (CLEAN.replace("NA,0", 'NA,"0'), "quote"),
        (CLEAN.replace("NA", "Café").encode("cp1252"), "line 3 is not UTF-8"),
        (stamped("18:00", "18:05"), "is not a time"),
        (stamped("2026-03-13 12:00 CST", "2026-03-13 12:05 CST"), "is not a time"),
        (LINES + '{"timestamp": 1', "line 5 is not valid JSON"),
        (f"time,server,metric,Value\n{T},a,players,about 41\n", "csv: Value: 'about 41'"),
        (
            "time,mode,players\n" + "".join(f"2025-04-06 0{n // 2}:10,{'ab'[n % 2]},{n}\n" for n in range(8)),
            "differ in 'mode'.*--server-column",
        ),
        (
            json.dumps([{"metric": {"__name__": "cpu_total", "instance": "a"}, "value": [T, "4"]}]),
            "two readings",
        ),
        (f"{'long name ' * 9},b\n1,2\n", f"'{'long name ' * 8}long name', b with --time-column"),
        (f"time,metric,value\n{T},cpu,1\n{T},cpu,2\n", "differ in 'value'"),
        (LINES + '{"a": ' + "[" * 5000, "line 5 is not valid JSON"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"SQLite format 3\0 cut short", "database cannot be read"),
        (b"PAR1 cut short", "cut short"),
        ("timestamp,server,players\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named_not_skipped(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0], [0, 1, 3, 2, 4, 5]])
def test_the_hour_that_comes_twice(read, order):
    shown = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    content = "time,host,players\n" + "".join(f"2025-10-26 {shown[n]},{s},{n}\n" for n in order for s in "ab")
    with pytest.raises(InputError, match="--timezone"):
        read(content)
    first = datetime(2025, 10, 25, 23, 30, tzinfo=UTC).timestamp()
    rows = read(content, timezone="Europe/Berlin")
    assert [(row["timestamp"], row["players"]) for row in rows] == [
        (first + 1800 * n, n) for n in range(6) for _ in "ab"
    ]


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y %H:%M:%S.%f", "%m/%d/%y %I:%M:%S %p", "%H:%M:%S %d %b %Y", "%d %B %Y %H:%M:%S +00:00"]
)
def test_text_times_within_one_hour_keep_their_minutes_and_seconds(read, form):
    times = [T + seconds + 0.25 * ("%f" in form) for seconds in (61, 7, 3599, 3600, 43_261, 86_461)]
    content = "".join(f"{datetime.fromtimestamp(time, UTC):{form}},a,1\n" for time in times)
    assert [row["timestamp"] for row in read("time,server,players\n" + content)] == sorted(times)


def test_a_column_for_each_metric_of_each_server(read):
    rows = read(f"time,eu players,eu cpu,eu-2 players,eu-2 cpu,us players\n{T},1,2,3,4,5\n")
    assert [tuple(row.values())[1:] for row in rows] == [("eu", 1, 2), ("eu-2", 3, 4), ("us", 5, None)]


def cells(rows):
    return [tuple(row.values()) for row in rows]


def test_a_file_with_no_header_keeps_its_first_row(read, caplog):
    assert cells(read(f"{T},41,17\n{T + 1},44,19\n"))[:2] == [(T, "column 2", 41), (T, "column 3", 17)]
    assert "no header" in caplog.text
    assert cells(read(f"amber,{T},41\ncinder,{T},17\n")) == [(T, "amber", 41), (T, "cinder", 17)]
    assert read(f"{T},41,\n") == [{"timestamp": T, "server": "load", "players": 41}]


def test_a_long_file_needs_no_header(read):
    assert cells(read("2026-03-13,18:00,a,players,4\n2026-03-13,18:00,a,cpu,5\n")) == [(T, "a", 4, 5)]


def test_a_servers_name_may_span_the_metrics_below_it(read):
    rows = read(f"time,eu,,us,\n,players,cpu,players,cpu\n{T},1,2,3,4\n")
    assert cells(rows) == [(T, "eu", 1, 2), (T, "us", 3, 4)]


@pytest.mark.parametrize("mark", ",\t")
@pytest.mark.parametrize(
    ("cell", "name"),
    [
        *[('"Big" Realm', "Big Realm"), ('"eu-1" ', "eu-1"), ('"Hi" all', "Hi all"), ('5" disk', '5" disk')],
        *[(' "a,b"', "a,b"), ('"a,\t\nb" ', "a,\t\nb")],
    ],
)
def test_text_may_stand_beside_quotes(read, mark, cell, name):
    rows = read(f"time{mark}server{mark}players\n{T}{mark}{cell}{mark}5\n{T}{mark}z{mark}6")
    assert cells(rows) == [(T, name, 5), (T, "z", 6)]


@pytest.mark.parametrize(
    "rest", ['"a,5\n{T},b,6\n', '"a,5\n{T},"b",6\n', '"a,5\n{T},"b,6\n', 'a,"5', 'a,"5\n{T},b,6\n']
)
def test_a_quote_that_is_never_closed_swallows_no_rows(read, rest):
    with pytest.raises(InputError, match="line 3 has a quote that is never closed"):
        read(f"time,server,players\n{T},z,1\n{T}," + rest.format(T=T))


def test_columns_of_one_name_are_separate_servers(read, caplog):
    assert cells(read(f"Time,Value,Value\n{T},41,17\n")) == [(T, "load-1", 41), (T, "load-2", 17)]
    assert "2 columns are named 'Value'" in caplog.text
    rows = read(f"time,players,cpu,time,players,cpu\n{T},1,2,{T + 1},3,4\n")
    assert cells(rows) == [(T, "load-1", 1, 2), (T + 1, "load-2", 3, 4)]


def test_perfmon_gives_its_offset_and_hosts(read):
    header = r'"(PDH-CSV 4.0) (Central Europe Standard Time)(-60)","\\A\Memory\Pages","\\B\Memory\Pages"'
    rows = read(header + '\n"03/12/2026 19:00:00.000","1","2"\n', timezone="Asia/Tokyo")
    assert rows == [{"timestamp": T - 86_400, "server": s, "Memory\\Pages": n} for n, s in enumerate("AB", 1)]


def test_a_total_beside_its_servers_is_not_one_more(read, caplog):
    assert read(f"time,007,NA,Total\n{T},1200.5,3,1203.5\n{T + 300},1300,0,1300\n") == OBJECTS
    assert "'Total'" in caplog.text
    assert read(f"time,total\n{T},9\n") == [{"timestamp": T, "server": "total", "players": 9}]


def test_a_spreadsheets_whole_days_are_not_seconds(read):
    assert read("date,host,players\n46094,a,1\n")[0]["timestamp"] == T - 18 * 3600


def test_whether_a_server_is_online_is_not_its_load(read):
    [row] = read(f"time,host,online,population\n{T},a,true,20\n")
    assert (row["players"], row["online"]) == (20, 1)


def test_repeated_rows_and_near_twins_are_pointed_out(read, caplog):
    assert len(read(CLEAN + f"{T},NA,4\n{T},na,4\n")) == 6
    assert "1 rows repeat" in caplog.text
    assert "'NA' and 'na'" in caplog.text


def test_any_table_keeps_codes_as_text(tmp_path):
    (tmp_path / "t.csv").write_text('"code","region","g","g"\nr1,007,NA,1.5,NA\nr2,012,EU,2,4\n')
    assert read_table(tmp_path / "t.csv").to_pydict() == {
        "column 1": ["r1", "r2"],
        "code": ["007", "012"],
        "region": ["NA", "EU"],
        "g": [1.5, 2],
        "g.1": [None, 4],
    }


def test_convert_writes_a_trace_and_never_over_a_recording(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(SAME["by server"])
    assert loadsel("convert", "a.csv", "b.csv", cwd=tmp_path).returncode == 2
    assert (tmp_path / "b.csv").read_text() == SAME["by server"]
    loadsel("convert", "a.csv", "t.parquet", cwd=tmp_path, check=True)
    assert trace(tmp_path / "t.parquet") == OBJECTS


def test_real_exports(real_data):
    exports = real_data / "exports"
    for name, moment, metric, value in [
        ("grafana_cpu_formatted", datetime(2024, 3, 4, 18, 29), "Busy System", 0.0019),
        ("grafana_cpu_raw", datetime(2024, 9, 5, 18, 43), "Busy System", 0.0034),
        ("bitbrains_vm", datetime(2013, 7, 31, 22, 2, 56), "CPU cores", 1),
    ]:
        rows = trace(exports / f"{name}.csv")
        assert {row["server"] for row in rows} == {name}
        assert rows[0]["timestamp"] == moment.replace(tzinfo=UTC).timestamp()
        assert rows[0][metric] == pytest.approx(value)
    assert len({row["server"] for row in trace(exports / "prometheus_result_array_up.json")}) == 9
    raw = trace(exports / "grafana_clock_change" / "raw.csv")
    assert [row["players"] for row in raw] == [950, 1234, None, 1_250_000]
    for file in (exports / "grafana_clock_change").iterdir():
        assert trace(file, timezone="Europe/Berlin") == [
            row | {name: pytest.approx(row[name], rel=0.005) for name in list(row)[2:] if row[name]}
            for row in raw
        ]
