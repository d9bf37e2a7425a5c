from datetime import UTC, datetime

import numpy as np
import pytest

from loadsel.calendar import Calendar
from loadsel.errors import InputError
from loadsel.settings import Event
from loadsel.times import DAY, HOUR, format_time, time_of
from loadsel_adapters.files.calendars import read_calendar
from loadsel_daemon.config import load_config
from tests.support import settings

MARCH = time_of(datetime(2026, 3, 1, tzinfo=UTC))
EXPORT = b"""BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:1
SUMMARY:Raid night
DESCRIPTION:Bring snacks\\nPool: eu\\nfactor: 1.5
DTSTART;TZID=Europe/Berlin:20260310T200000
DTEND;TZID=Europe/Berlin:20260310T230000
RRULE:FREQ=WEEKLY;UNTIL=20260407T180000Z
EXDATE;TZID=Europe/Berlin:20260317T200000
END:VEVENT
BEGIN:VEVENT
UID:1
SUMMARY:Raid night
RECURRENCE-ID;TZID=Europe/Berlin:20260324T200000
DTSTART:20260325T100000Z
DURATION:PT1H
END:VEVENT
BEGIN:VEVENT
UID:2
SUMMARY:Patch 1.2
CATEGORIES:patch
DTSTART;VALUE=DATE:20260420
END:VEVENT
BEGIN:VEVENT
UID:3
SUMMARY:Called off
STATUS:CANCELLED
DTSTART:20260301T100000Z
END:VEVENT
END:VCALENDAR
"""


def starts(events, pool="eu", **values):
    found = (
        Calendar(settings(events=events, **values)).timetable(pool, MARCH).between(MARCH, MARCH + 60 * DAY)
    )
    return [format_time(each.start)[5:16] for each in found]


def test_a_repeat_follows_each_pools_own_clock():
    event = {
        "kind": "reset",
        "start": "2026-03-04T11:00:00",
        "repeat": "FREQ=WEEKLY;INTERVAL=2;UNTIL=20260401",
    }
    pools = {"eu": {"timezone": "Europe/London"}, "us": {"timezone": "America/New_York"}}
    assert starts([event], "eu", pools=pools) == ["03-04T11:00", "03-18T11:00", "04-01T10:00"]
    assert starts([event], "us", pools=pools) == ["03-04T16:00", "03-18T15:00", "04-01T15:00"]


def test_an_exported_calendar_keeps_its_zone_and_its_exceptions(tmp_path):
    (path := tmp_path / "live.ics").write_bytes(EXPORT)
    events = load_config({"calendar": [path]}).changed().events
    assert starts(events) == ["03-10T19:00", "03-25T10:00", "03-31T18:00", "04-07T18:00", "04-20T00:00"]
    assert [(event.kind, event.pool, event.factor, event.lasts) for event in events] == [
        ("Raid night", "eu", 1.5, 3 * HOUR),
        ("Raid night", None, None, HOUR),
        ("patch", None, None, DAY),
    ]


def test_a_description_may_be_html():
    as_html = EXPORT.replace(b"\\nPool: eu\\nfactor: 1.5", b"<br><b>Pool:</b>&nbsp;eu<p>factor: 1.5</p>")
    assert as_html != EXPORT
    assert read_calendar(as_html) == read_calendar(EXPORT)


def test_an_entry_ends_on_time_across_a_clock_change():
    night = b"DTSTART;TZID=Europe/Berlin:20261024T200000\nDTEND;TZID=Europe/Berlin:20261025T040000"
    assert read_calendar(EXPORT.replace(b"DTSTART;VALUE=DATE:20260420", night))[-1].lasts == 9 * HOUR


def test_a_date_is_enough_to_skip_a_repeat():
    event = {"kind": "reset", "start": "2026-03-04T11:00:00", "repeat": "FREQ=WEEKLY;COUNT=3"}
    assert starts([event | {"skip": ["2026-03-11"]}]) == ["03-04T11:00", "03-18T11:00"]


@pytest.mark.parametrize(
    "content",
    [
        *(b"", b"players,3", EXPORT[:200], EXPORT.replace(b"1.5", b"lots"), EXPORT.replace(b"0310T2", b"x")),
        EXPORT.replace(b"Berlin", b"Berln"),
        EXPORT.replace(b"Bring snacks", b"pool: us"),
        EXPORT.replace(b"Pool: eu", b"Pool:"),
    ],
)
def test_a_bad_calendar_is_refused(content):
    with pytest.raises(InputError):
        read_calendar(content)


@pytest.mark.parametrize(
    "fields",
    [
        *({"repeat": rule} for rule in ("often", "FREQ=SECONDLY", "FREQ=DAILY;INTERVAL=0", "COUNT=2", "")),
        {"repeat": "FREQ=DAILY;UNTIL=20200101"},
        {"lasts": "30d", "repeat": "daily"},
        {"factor": 2, "peak": 100},
        {"timezone": "Mars"},
        {"start": "0001-01-01T00:00:00"},
    ],
)
def test_a_bad_event_is_refused(fields):
    with pytest.raises(InputError, match=f"^{next(iter(fields))}: "):
        Event.checked({"kind": "patch", "start": "2026-03-01T18:00:00"} | fields)


def test_what_happens_every_day_becomes_the_ordinary_day():
    nightly = {"kind": "restart", "start": "2026-03-01T04:00:00", "repeat": "daily"}
    timetable = Calendar(settings(events=[nightly])).timetable("eu", MARCH)
    hours = MARCH // HOUR + np.array([4, 5, 6, 5 + 20 * 24, 5 + 21 * 24])
    assert timetable.is_unusual(hours, HOUR).tolist() == [False, True, False, True, False]


def test_a_habit_outlasts_a_clock_change():
    nightly = {"kind": "raid", "start": "2026-01-01T20:00:00", "repeat": "daily"}
    timetable = Calendar(settings(events=[nightly], timezone="Europe/Berlin")).timetable("eu", MARCH)
    assert not timetable.is_unusual(MARCH // HOUR + np.arange(60 * 24), HOUR).any()
