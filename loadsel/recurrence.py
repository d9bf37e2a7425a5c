"""When a repeating event happens. Rules are iCalendar's, and follow the wall clock."""

import re
from collections.abc import Iterator
from datetime import datetime

from dateutil.rrule import rrulestr

FREQUENCIES = ("DAILY", "WEEKLY", "MONTHLY", "YEARLY")
# The parts that choose days. Those that choose times of day could make an event of every second.
_DAY_PARTS = "INTERVAL|COUNT|UNTIL|WKST|BYDAY|BYMONTHDAY|BYYEARDAY|BYWEEKNO|BYMONTH|BYSETPOS"
_PART = re.compile(rf"FREQ=({'|'.join(FREQUENCIES)})|(?!INTERVAL=(?![1-9]))({_DAY_PARTS})=[-+,A-Z0-9]+")


def repeats(rule: str, start: datetime) -> Iterator[datetime]:
    """The times of a rule such as `weekly` or `FREQ=MONTHLY;BYDAY=1TU`, in the zone of `start`."""
    rule = rule.upper().removeprefix("RRULE:")
    rule = f"FREQ={rule}" if rule in FREQUENCIES else re.sub(r"(UNTIL=\d{8})\b", r"\1T235959", rule)
    if not all(map(_PART.fullmatch, rule.split(";"))):
        raise ValueError(rule)
    ends_by_wall_clock = re.search(r"UNTIL=[\dT]+\b", rule)
    times = rrulestr(rule, dtstart=start.replace(tzinfo=None) if ends_by_wall_clock else start)
    return (time.replace(tzinfo=start.tzinfo) for time in times)
