"""The daemon's status page: an overview, a search, and a view of each pool and server.

However large the fleet, a page shows a bounded part of it, and says how much it leaves out.
"""

from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from markupsafe import Markup

from loadsel.report.charts import time_chart
from loadsel.report.page import render_page
from loadsel.report.plan import plan_chart
from loadsel.report.status import wording
from loadsel.report.status.agenda import ORDER, Item, about_server, agenda, headline
from loadsel.report.status.charts import outlook_chart, track_records
from loadsel.report.status.coming import coming
from loadsel.report.status.fleet import Fleet, PoolRow
from loadsel.snapshot import Snapshot
from loadsel.times import DAY, time_of

MAX_DECISIONS = 50

Decision = dict[str, Any]
DecisionReader = Callable[[str, str | None, int, int], list[Decision]]  # of pool, server, since and most


class View(NamedTuple):
    """What the address asks for. The first that is given counts, and with none it is the overview."""

    server: str = ""
    pool: str = ""
    find: str = ""


@dataclass(frozen=True)
class Condition:
    """How the daemon itself is doing."""

    is_simulated: bool = False
    stale_for: int | None = None  # the age of the advice, if that is out of date
    has_failed: bool = False  # the last cycle
    is_storing: bool = True
    unmatched: tuple[str, ...] = ()  # what is wrong with each setting that names something never heard of


class Records(NamedTuple):
    """What the daemon keeps beyond one cycle."""

    decisions: DecisionReader
    server_seconds: Mapping[str, tuple[float, float]]  # by pool, as advised and as run


def status_page(snapshot: Snapshot, view: View, condition: Condition, records: Records) -> str:
    fleet = Fleet(snapshot)
    if view.server:
        template, values = _server(fleet, view.server, records.decisions)
    elif view.pool:
        template, values = _pool(fleet, view.pool, records.decisions)
    else:
        template, values = _search(fleet, view.find) if view.find else _overview(fleet)
    script, script_hash = _script()
    return render_page(
        f"status/{template}.html",
        "loadsel",
        **values,
        snapshot=snapshot,
        settings=snapshot.settings,
        fleet=fleet,
        view=view,
        condition=condition,
        server_seconds=records.server_seconds,
        words=wording,
        headline=headline,
        outlook_chart=partial(outlook_chart, snapshot),
        track_records=partial(track_records, snapshot),
        time_chart=time_chart,
        plan_chart=plan_chart,
        coming=partial(coming, snapshot),
        script=script,
        script_hash=script_hash,
    )


def _overview(fleet: Fleet) -> tuple[str, dict[str, Any]]:
    if not fleet.pools:
        return "waiting", {}
    items, load = agenda(fleet), fleet.snapshot.settings.load
    # A session pool's load is a count of servers.
    adds_up = all(
        pool.settings.load == load and not pool.settings.counts_sessions for pool in fleet.pools.values()
    )
    pools = _troubled_first(fleet, items)
    return "overview", {"items": items, "pools": pools, "servers": fleet.by_risk(), "adds_up": adds_up}


def _search(fleet: Fleet, text: str) -> tuple[str, dict[str, Any]]:
    pools, servers = fleet.search(text)
    return "search", {"items": agenda(fleet), "pools": pools, "servers": servers}


def _pool(fleet: Fleet, name: str, decisions: DecisionReader) -> tuple[str, dict[str, Any]]:
    if (pool := fleet.pools.get(name)) is None:
        return "missing", {}
    return "pool", {
        "pool": pool,
        "week": fleet.snapshot.capacity_plan(),
        "items": [item for item in agenda(fleet) if item.pool == name],
        "servers": fleet.by_risk(pool),
        **_decided(fleet, decisions, name),
    }


def _server(fleet: Fleet, name: str, decisions: DecisionReader) -> tuple[str, dict[str, Any]]:
    if name not in fleet.slots:
        return "missing", {}
    server, items = fleet.server(name), about_server(fleet, name)
    return "server", {"server": server, "items": items, **_decided(fleet, decisions, server.pool, name)}


def _decided(fleet: Fleet, read: DecisionReader, pool: str, server: str | None = None) -> dict[str, Any]:
    found = read(pool, server, fleet.snapshot.time - DAY, MAX_DECISIONS)
    found = [each | {"issued": time_of(datetime.fromisoformat(each["issued"]))} for each in found]
    return {
        "sizes": [each for each in found if each["kind"] == "size"],
        "decided": [each for each in found if each["kind"] != "size"],
        "max_decisions": MAX_DECISIONS,
    }


def _troubled_first(fleet: Fleet, items: list[Item]) -> list[PoolRow]:
    gravest = {item.pool: ORDER[item.code] for item in reversed(items) if not item.action}
    return sorted(fleet.pools.values(), key=lambda pool: gravest.get(pool.name, len(ORDER)))


@cache
def _script() -> tuple[Markup, str]:
    """With its hash, by which the page's policy lets it alone run."""
    source = files("loadsel.report").joinpath("templates/status/script.js").read_text(encoding="utf-8")
    return Markup(source), b64encode(sha256(source.encode()).digest()).decode()
