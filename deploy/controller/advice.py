"""One pool's advice, read from loadsel."""

import json
import urllib.request
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any, NamedTuple

FRESH_SECONDS = 60  # four missed plans
TIMEOUT_SECONDS = 10
NO_GROUND_TO_SHRINK = {"blind", "learning", "no_capacity", "paused"}


class NoAdviceError(Exception):
    """loadsel is away or stuck, or has no size for the pool."""


class Leaver(NamedTuple):
    """A server that is to stop, with its latest reading."""

    load: float
    time: float
    is_closed: bool  # it reports that it is draining, so it cannot be put back in service


class Advice(NamedTuple):
    time: float  # of the plan, by loadsel's clock
    size: int
    may_shrink: bool
    drains: dict[str, Leaver]  # loadsel names no server that is silent


def fetch_advice(url: str, token: str | None, pool: str) -> Advice:
    request = urllib.request.Request(f"{url.rstrip('/')}/v1/actions")
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return _read(json.load(response), pool, parsedate_to_datetime(response.headers["Date"]))
    except (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError) as error:
        raise NoAdviceError(f"{type(error).__name__}: {error}") from error


def _read(plans: Any, pool: str, answered: datetime) -> Advice:
    # A stuck daemon still serves its last plan. Both times are its own, so clocks need not agree.
    planned, plan = datetime.fromisoformat(plans["time"]), plans["pools"].get(pool)
    if (age := (answered - planned).total_seconds()) > FRESH_SECONDS:
        raise NoAdviceError(f"its latest plan is {age:.0f} s old")
    if plan is None or plan["desired"] is None:
        raise NoAdviceError(f"it has no size for the pool {pool!r}; send its load and set a capacity")
    return Advice(
        time=planned.timestamp(),
        size=int(plan["desired"]),
        may_shrink=NO_GROUND_TO_SHRINK.isdisjoint(note["code"] for note in plan["notes"]),
        drains={each["server"]: _read_leaver(each) for each in plan["leaving"]},
    )


def _read_leaver(leaver: Any) -> Leaver:
    return Leaver(leaver["load"], datetime.fromisoformat(leaver["time"]).timestamp(), leaver["is_draining"])
