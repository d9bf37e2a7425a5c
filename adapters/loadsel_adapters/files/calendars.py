"""Planned events from an iCalendar file, as a calendar program exports it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any

from icalendar import Calendar

from loadsel.errors import InputError
from loadsel.settings import Event

# A calendar program has no fields for these, so they are lines of an event's description.
_DETAIL = re.compile(r"(?im)^\s*(pool|factor|peak)\s*:\s*(.+?)\s*$")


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
    start = _moment(entry.start)
    fields = {name.lower(): value for name, value in _DETAIL.findall(entry.get("DESCRIPTION", ""))}
    fields |= {"kind": str([*entry.categories, entry.get("SUMMARY", "event")][0]), "lasts": entry.duration}
    for extra, _ in entry.rdates:
        yield fields | {"start": _moment(extra)}
    if "RRULE" in entry:
        fields["repeat"] = entry["RRULE"].to_ical().decode()
        fields["skip"] = [_moment(skipped) for skipped in (*entry.exdates, *moved)]
        fields["timezone"] = getattr(start.tzinfo, "key", None)
    yield fields | {"start": start}


def _moment(when: date) -> datetime:
    """A whole day begins at midnight by the pool's clock."""
    return when if isinstance(when, datetime) else datetime.combine(when, time())
