"""Times are milliseconds since the Unix epoch, and durations are milliseconds."""

import re
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from loadsel.arrays import Ints
from loadsel.errors import InputError

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 366 * DAY

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([dhms])\s*")

Time = TypeVar("Time", int, Ints)


def parse_duration(text: object) -> int:
    """Read a `timedelta`, or text such as `90s`, `5m` or `1h30m`."""
    if isinstance(text, timedelta) and text >= timedelta(0):
        return round(text.total_seconds() * SECOND)
    if not isinstance(text, str) or not re.fullmatch(f"(?:{_PART.pattern})+", text.strip()):
        raise ValueError(f"{text!r} is not a duration; give a number and a unit, as in 30s, 5m, 2h or 1d")
    return round(sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text)))


def format_duration(duration: int) -> str:
    """Write a duration in the largest unit that divides it."""
    for unit, size in _UNITS.items():
        if duration and duration % size == 0:
            return f"{duration // size}{unit}"
    return f"{duration / SECOND:.15g}s"


def time_of(now: datetime) -> int:
    if not isinstance(now, datetime) or now.tzinfo is None:
        raise InputError(
            f"now: give a datetime that has a time zone, as datetime.now(UTC) does, not {now!r:.60}"
        )
    return round(now.timestamp() * SECOND)


def format_time(time: int) -> str:
    """Write a time in RFC 3339, to the second."""
    return datetime.fromtimestamp(time // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def step_of(time: Time, step: int) -> Time:
    """The number of the grid step that holds a time. Step n covers ((n - 1) * step, n * step]."""
    return -(-time // step)
