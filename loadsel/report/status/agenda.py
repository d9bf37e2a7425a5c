"""What the operator should know or do, in one list with the gravest first. Its head is the headline."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from loadsel.balance.plan import Action, Breach, Note
from loadsel.report.status.fleet import Fleet, PoolRow
from loadsel.report.status.wording import breach_text, since, time_left
from loadsel.wording import counted


class Kind(NamedTuple):
    tone: Literal["bad", "warn", "forecast"]
    tag: str
    remedy: str  # the name of the pool or server follows
    headline: str  # counts `{pools}`, `{servers}` or `{actions}`


# Gravest first. Most are the codes of notes; `relief` and `routine` are actions.
KINDS = {
    "blind": Kind("bad", "unseen", "Check the telemetry of", "No sight of {pools}"),
    "outage": Kind("bad", "load drop", "Look for an outage in", "Load has dropped in {pools}"),
    "breached": Kind("bad", "at a limit", "Look at", "{servers} at a limit now"),
    "no_room": Kind("bad", "no room", "Add room to", "No room for logins in {pools}"),
    "at_max": Kind("bad", "at maximum", "Raise max_servers for", "Too few servers are allowed in {pools}"),
    "fits_nowhere": Kind("bad", "no room", "Find room for the players of", "No room to relieve {servers}"),
    "held_back": Kind("warn", "paused", "Resume the advice for", "A pause keeps {pools} from growing"),
    "warned": Kind("warn", "at risk", "Keep an eye on", "{servers} may reach a limit"),
    "silent": Kind("warn", "silent", "Check on", "{servers} stopped reporting"),
    "load_drop": Kind("warn", "load drop", "Look for a crash on", "Load fell suddenly on {servers}"),
    "no_metric": Kind("warn", "set up", "Check the limits of", "A limit is not watched in {pools}"),
    "unknown_capacity": Kind("warn", "set up", "Give a capacity for", "No capacity is known for {servers}"),
    "relief": Kind("warn", "", "", "{actions} advised to make room"),
    "no_capacity": Kind("forecast", "set up", "Give a capacity for", "No capacity is known for {pools}"),
    "paused": Kind("forecast", "paused", "Advice is paused for", "Advice is paused for {pools}"),
    "routine": Kind("forecast", "", "", "{actions} advised, and no warnings"),
}
ORDER = {code: rank for rank, code in enumerate(KINDS)}
ACTION_ORDER = ("scale", "drain", "move")
FIXES = {
    "no_capacity": "Set --capacity, or capacity in this pool's settings, or have its servers report one.",
    "unknown_capacity": "Set --capacity or capacities, or have the server report one.",
    "no_metric": "Send that metric, or correct --limit.",
    "paused": "DELETE /v1/controls/pause resumes it.",
}


class Item(NamedTuple):
    """One action, or one trouble of a pool with all the servers that share it."""

    code: str
    pool: str
    servers: list[str]
    text: str  # of the first of them
    tag: str
    action: Action | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.code]


def agenda(fleet: Fleet) -> list[Item]:
    now, actions, troubles = fleet.snapshot.time, [], []
    for pool in fleet.pools.values():
        if pool.is_unseen:  # all else that its plan says rests on old readings
            troubles.append(_unseen(fleet, pool))
        else:
            troubles += _grouped(pool, _notes(fleet, pool))
            actions += pool.plan.actions
    actions.sort(
        key=lambda action: (max(action.deadline, now), ACTION_ORDER.index(action.kind), -action.amount)
    )
    items = [*troubles, *(_advised(fleet, action) for action in actions)]
    return sorted(items, key=lambda item: ORDER[item.code])


def about_server(fleet: Fleet, name: str) -> list[Item]:
    """The part of the agenda that concerns one server, or the whole of its pool."""
    if (pool := fleet.pools.get(fleet.server(name).pool)) is None:
        return []
    if pool.is_unseen:
        return [_unseen(fleet, pool)]
    items = _grouped(pool, (note for note in _notes(fleet, pool) if note.server in (name, None)))
    items += [_advised(fleet, a) for a in pool.plan.actions if name in (a.server, a.destination)]
    return sorted(items, key=lambda item: ORDER[item.code])


def headline(items: list[Item]) -> tuple[str, str]:
    """Its tone and its words."""
    if not items:
        return "good", "All clear"
    alike = [item for item in items if item.code == items[0].code]
    return items[0].kind.tone, items[0].kind.headline.format(
        pools=counted(len({item.pool for item in alike}), "pool"),
        servers=counted(len({server for item in alike for server in item.servers}), "server"),
        actions=counted(len(alike), "action"),
    )


class _Trouble(NamedTuple):
    code: str
    text: str
    server: str | None


def _unseen(fleet: Fleet, pool: PoolRow) -> Item:
    text = f"Nothing in the pool has reported {since(pool.last_heard, fleet.snapshot.time)}."
    if pool.plan.desired:
        text += f" Until it does, scalers are told to keep {counted(pool.plan.desired, 'server')}."
    return Item("blind", pool.name, [], text, KINDS["blind"].tag)


def _notes(fleet: Fleet, pool: PoolRow) -> Iterator[_Trouble]:
    is_held_back = any(note.code == "held_back" for note in pool.plan.notes)
    yield from map(_of_breach, pool.plan.warnings)
    for note in pool.plan.notes:
        if note.code in KINDS and not (note.code == "paused" and is_held_back):
            yield _of_note(fleet, note)


def _of_breach(breach: Breach) -> _Trouble:
    where = f", and most players are in {breach.zone}" if breach.zone else ""
    text = f"On {breach.server}, {breach_text(breach)}{where}."
    return _Trouble("warned" if breach.within else "breached", text, breach.server)


def _of_note(fleet: Fleet, note: Note) -> _Trouble:
    if note.code == "silent" and note.server:
        heard = int(fleet.snapshot.last_heard[fleet.slots[note.server]])
        text = f"{note.server} has not reported {since(heard, fleet.snapshot.time)}."
        return _Trouble("silent", text, note.server)
    code = "outage" if note.code == "load_drop" and not note.server else note.code
    return _Trouble(code, f"{note.text} {FIXES.get(code, '')}".strip(), note.server)


def _grouped(pool: PoolRow, troubles: Iterator[_Trouble]) -> list[Item]:
    groups: dict[tuple[str, str], list[_Trouble]] = defaultdict(list)
    for trouble in troubles:
        groups[trouble.code, "" if trouble.server else trouble.text].append(trouble)
    items = []
    for (code, _), alike in groups.items():
        servers = dict.fromkeys(trouble.server for trouble in alike if trouble.server)
        items.append(Item(code, pool.name, [*servers], alike[0].text, KINDS[code].tag))
    return items


def _advised(fleet: Fleet, action: Action) -> Item:
    """Relief spares players an overload. The rest saves servers, or states a size that may already stand."""
    current = fleet.pools[action.pool].plan.current
    grows = action.kind == "scale" and current is not None and action.amount > current
    code = "relief" if grows or action.rule in ("over_limit", "near_limit") else "routine"
    tag = time_left(action.deadline - fleet.snapshot.time)
    return Item(code, action.pool, [], action.reason, tag, action)
