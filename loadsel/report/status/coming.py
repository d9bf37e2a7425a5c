"""The events and floors of the next week, soonest first."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from loadsel.settings import Event
from loadsel.snapshot import Snapshot
from loadsel.times import WEEK
from loadsel.wording import counted, format_number


class Entry(NamedTuple):
    start: int
    end: int
    title: str
    effect: str


def coming(snapshot: Snapshot, only: str | None = None) -> list[tuple[Entry, list[str]]]:
    """Each with the pools that it applies to."""
    calendar, pools_of = snapshot.outlook.forecaster.calendar, defaultdict(list)
    pools = {*snapshot.plan_of, *calendar.pools, *(floor.pool for floor in snapshot.controls.floors)}
    for pool in sorted(pools & {only} if only else pools):
        for entry in _entries(snapshot, pool):
            pools_of[entry].append(pool)
    return sorted(pools_of.items())


def _entries(snapshot: Snapshot, pool: str) -> Iterator[Entry]:
    now = snapshot.time
    for start, end, event in snapshot.outlook.forecaster.calendar.timetable(pool, now).between(
        now, now + WEEK
    ):
        yield Entry(start, end, event.kind, _effect(event))
    for name, servers, start, end in snapshot.controls.floors:
        if name == pool and now < end and start < now + WEEK:
            yield Entry(start, end, "Floor", f"At least {counted(servers, 'server')}.")


def _effect(event: Event) -> str:
    if event.peak:
        return f"Load is expected to peak at {format_number(event.peak)}."
    if event.factor is not None:
        return f"Load is expected to be {format_number(event.factor)} times the ordinary."
    return "Load is expected to act as in earlier events of this kind, if there were any."
