"""Planned events from an iCalendar file, as a calendar program exports it."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from icalendar import Calendar

from loadsel.errors import InputError
from loadsel.settings import Event

# A calendar program has no fields for these, so they are lines of an event's description.
_DETAIL = re.compile(r"(?i)(pool|factor|peak)\s*:\s*(.*)")
# Some programs export a description as HTML.
_LINE_END, _TAG = re.compile(r"(?i)\n|</?(?:br|p|div|li)\b[^<>]*>"), re.compile(r"</?[a-zA-Z][^<>]*>")


def read_calendar(content: bytes) -> list[Event]:
    try:
        entries: list[Any] = [
            entry for calendar in Calendar.from_ical(content, multiple=True) for entry in calendar.events
        ]
        moved = defaultdict(list)  # the repeats that have an entry of their own
        for entry in entries:
            if "RECURRENCE-ID" in entry:
                moved[entry.get("UID")].append(entry["RECURRENCE-ID"].dt)
        found = [fields for entry in entries for fields in _fields(entry, moved[entry.get("UID")])]
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise InputError(f"this is not an iCalendar file ({error!s:.100}); export it again as .ics") from None
    if not entries:
        raise InputError("there is no event in it; export the calendar again as .ics")
    return list(map(_checked, found))


def _checked(fields: dict[str, Any]) -> Event:
    try:
        return Event.checked(fields)
    except InputError as error:
        raise InputError(f"{fields['kind']!r:.60}: {error}") from None


def _fields(entry: Any, moved: list[date]) -> Iterator[dict[str, Any]]:
    if entry.get("STATUS") == "CANCELLED":
        return
    kind, start = str([*entry.categories, entry.get("SUMMARY", "event")][0]), _moment(entry.start)
    if (
        (zone := entry["DTSTART"].params.get("TZID"))
        and isinstance(entry.start, datetime)
        and not start.tzinfo
    ):
        raise InputError(f"{kind!r:.60}: {zone!r:.60} is not a time zone; give a name such as Europe/Berlin")
    fields: dict[str, Any] = {"kind": kind, "lasts": _length(entry)}
    for name, value in _details(entry.get("DESCRIPTION", "")):
        if fields.setdefault(name, value) != value:
            raise InputError(f"{kind!r:.60}: {name}: it is given twice; make an entry for each")
    for extra, _ in entry.rdates:
        yield fields | {"start": _moment(extra)}
    if "RRULE" in entry:
        fields["repeat"] = entry["RRULE"].to_ical().decode()
        fields["skip"] = [_moment(skipped) for skipped in (*entry.exdates, *moved)]
        fields["timezone"] = getattr(start.tzinfo, "key", None)
    yield fields | {"start": start}


def _details(description: str) -> Iterator[tuple[str, str]]:
    for line in _LINE_END.split(description):
        if detail := _DETAIL.fullmatch(html.unescape(_TAG.sub("", line)).strip()):
            yield detail[1].lower(), detail[2]


def _length(entry: Any) -> timedelta:
    """The time that really passes, which a clock change makes differ from the wall clock's."""
    start, end = _moment(entry.start), _moment(entry.end)
    if start.tzinfo and "DTEND" in entry and "RRULE" not in entry:
        start = start.astimezone(UTC)
    return end - start


def _moment(when: date) -> datetime:
    """A whole day begins at midnight by the pool's clock."""
    return when if isinstance(when, datetime) else datetime.combine(when, time())
