"""Times, shares and warnings as the status page words them. All its times are in UTC."""

import math
from datetime import UTC, datetime

from loadsel.balance.plan import Breach
from loadsel.times import DAY, HOUR, MINUTE, SECOND
from loadsel.wording import format_number

SMALLEST_SHARE = 0.0001


def moment(time: int, now: int) -> str:
    """With its date, unless that is today's, and its year, unless that is this one."""
    then, today = (datetime.fromtimestamp(each // SECOND, UTC) for each in (time, now))
    year = f" {then.year}" if then.year != today.year else ""
    return (
        f"{then:%H:%M}" if time // DAY == now // DAY else f"{then:%a} {then.day} {then:%b}{year} {then:%H:%M}"
    )


def roughly(duration: int) -> str:
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if duration >= 2 * size:
            return f"{round(duration / size)}{unit}"
    return f"{max(0, round(duration / SECOND))}s"


def since(time: int | None, now: int) -> str:
    return "yet" if time is None else f"since {moment(time, now)} UTC, {roughly(now - time)} ago"


def time_left(wait: int) -> str:
    return f"within {math.ceil(wait / MINUTE)}m" if wait > 0 else "now"


def share(part: float) -> str:
    """Only nothing reads as 0%, however large the pool."""
    if math.isnan(part):
        return format_number(part)
    if 0 < part < SMALLEST_SHARE:
        return f"<{SMALLEST_SHARE:.2%}"
    return f"{part:.0%}" if part >= 0.1 else f"{100 * part:.2g}%"


def breach_text(breach: Breach) -> str:
    limit = format_number(breach.limit)
    if breach.within:
        return f"{breach.metric} may reach {limit} {time_left(breach.within)}"
    return f"{breach.metric} reached {limit}"
