"""Recordings in SQLite databases and workbooks."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, time

import openpyxl
import pandas as pd
import pytest
import xlwt

from loadsel.errors import InputError
from tests.sources.recordings import T, trace

PLAN = f"""
CREATE TABLE plan_users(id INTEGER PRIMARY KEY AUTOINCREMENT, name, registered, times_kicked);
CREATE TABLE plan_ping(id INTEGER PRIMARY KEY, user_id, server_id, date, avg_ping);
CREATE TABLE plan_tps(id INTEGER PRIMARY KEY, server_id, date, tps, players_online);
INSERT INTO plan_users VALUES(1, 'someone', {T}000, 0);
INSERT INTO plan_ping VALUES(1, 1, 1, {T}000, 30);
INSERT INTO plan_tps VALUES(1, 1, {T}000, 19.5, 40), (2, 2, {T}000, 20, NULL);
"""


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_table_with_the_load_is_read_and_the_file_is_untouched(tmp_path):
    before = database(tmp_path / "a #1?.db", PLAN).read_bytes()
    assert trace(tmp_path) == [
        {"timestamp": T, "server": "1", "tps": 19.5, "players": 40},
        {"timestamp": T, "server": "2", "tps": 20, "players": None},
    ]
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_of_several_tables_of_readings_the_user_picks_one(tmp_path):
    script = 'CREATE TABLE notes(a); CREATE TABLE "a ""b"(at, cpu);'
    script += 'INSERT INTO "a ""b" VALUES(\'2026-03-13 18:00\', 1);'
    path = database(tmp_path / "x.db", script)
    assert trace(path) == [{"timestamp": T, "server": "x", "cpu": 1}]
    database(path, f"CREATE TABLE more(time, cpu); INSERT INTO more VALUES({T}, 2);")
    with pytest.raises(InputError, match="""pick one of 'a "b', more with --table"""):
        trace(path)
    assert trace(path, table="More")[0]["cpu"] == 2


def test_rows_still_in_the_write_ahead_log_are_read(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db")) as writer:
        writer.executescript("PRAGMA journal_mode=WAL;" + PLAN)
        assert len(trace(tmp_path / "live.db")) == 2


@pytest.mark.parametrize(
    "rows",
    [
        [["time", "server", "players"], [datetime(2026, 3, 13, 19), 7, 40]],
        [["Date", "Time", "server", "players"], [date(2026, 3, 13), time(19), 7, "40"]],
        [
            ["Report"],
            [],
            [*[None] * 5, "when", "host", "players"],
            [*[None] * 5, "2026-03-13T18:00Z", 7, 40],
            [],
        ],
    ],
)
def test_the_sheet_with_readings_is_read(tmp_path, rows):
    path = workbook(tmp_path / "book.xlsx", about=[["owner", "version"], ["ops", 2]], load=rows)
    assert trace(path, timezone="Europe/Berlin") == [{"timestamp": T, "server": "7", "players": 40}]


def as_xls(path, header, row):
    sheet = (book := xlwt.Workbook()).add_sheet("load")
    for at, (name, cell) in enumerate(zip(header, row, strict=True)):
        sheet.write(0, at, name)
        sheet.write(1, at, cell, xlwt.easyxf(num_format_str="General" if at else "yyyy-mm-dd hh:mm"))
    book.save(str(path))


def as_ods(path, header, row):
    pd.DataFrame([row], columns=header).to_excel(path, index=False, engine="odf")


@pytest.mark.parametrize(("name", "write"), [("book.xls", as_xls), ("book.ods", as_ods)])
def test_other_kinds_of_workbook_are_read(tmp_path, name, write):
    write(tmp_path / name, ["time", "server", "players", "cpu"], [datetime(2026, 3, 13, 19), 7, 40, 0.25])
    expected = {"timestamp": T, "server": "7", "players": 40, "cpu": 0.25}
    assert trace(tmp_path, timezone="Europe/Berlin") == [expected]
