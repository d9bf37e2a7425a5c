"""The rules that can decide a size or an action, each with the sentence that explains it."""

from string import Formatter
from typing import Any, NamedTuple

from loadsel.times import SECOND, format_duration
from loadsel.wording import counted, format_number

_TAKES = "which takes {needed:server} of {capacity} each"
# A field's format is the noun that it counts. A field whose name ends in _seconds is a duration.
SENTENCES = {
    "load": "Load is {load}, " + _TAKES,
    "margin": "Load is {load}, or {demand} with a margin, " + _TAKES,
    "forecast": "Load is {load} and is forecast to reach {forecast} within {lead_seconds}, "
    "or {demand} with a margin, " + _TAKES,
    "silence": "Load is {load} without the silent servers, and may be {demand} with them, " + _TAKES,
    "outage": "Load has dropped to {load}, but {demand} may want to return, " + _TAKES,
    "full": "Every seat is taken at a load of {load}, so demand may be {demand}, " + _TAKES,
    "deadband": "With {needed:server} the pool would have almost nothing to spare, so it keeps {servers}",
    "shrink_after": "The pool needs only {needed:server} now, but it needed {servers} within the last "
    "{wait_seconds}, so it waits before it shrinks",
    "max_shrink": "The pool had {before:server} within the last {wait_seconds}, and may lose only {most} "
    "in that time",
    "learning": "There is too little history to shrink on, so the pool keeps {servers:server}",
    "blind": "Over half of the load is silent, so the pool keeps {servers:server}",
    "paused": "Advice is paused, so the pool keeps {servers:server}",
    "no_capacity": "No capacity is known, so the pool keeps {servers:server}",
    "min_ready": "The pool has {allocated:server} allocated and {reserved} reserved, and keeps {ready} ready",
    "pins": "The operator has pinned {servers:server}",
    "event": "The event {event} keeps the pool at {servers:server} for another {left_seconds}",
    "floor": "The operator set a floor of {servers:server}",
    "min_servers": "The pool needs {needed:server}, but its minimum is {servers}",
    "max_servers": "The pool needs {needed:server}, but its maximum allows {servers}",
    "surplus": "The pool needs {servers:server}, and {server} is among its emptiest, with {load:player}",
    "over_limit": "{server} has {load:player}, over its limit of {limit}",
    "near_limit": "{server} has {load:player} and may reach {expected}, over its limit of {limit}",
    "emptying": "{server} is draining, and can stop once it is rid of its last {load:player}",
}


class Reason(NamedTuple):
    """A rule of `SENTENCES`, and the numbers by which it decided."""

    rule: str
    figures: dict[str, float]
    event: str | None = None  # its kind

    def text(self, server: str | None = None) -> str:
        sentence = SENTENCES[self.rule] + (
            ", plus {extra} spare or reserved" if "extra" in self.figures else ""
        )
        durations = {
            name: format_duration(round(seconds * SECOND))
            for name, seconds in self.figures.items()
            if name.endswith("_seconds")
        }
        return _Wording().vformat(
            f"{sentence}.", (), self.figures | durations | {"server": server, "event": self.event}
        )

    def to_dict(self, server: str | None = None) -> dict[str, Any]:
        figures = {name: round(float(value), 6) for name, value in self.figures.items()}
        return {"reason": self.text(server), "rule": self.rule, "figures": figures}


class _Wording(Formatter):
    def format_field(self, value: Any, noun: str) -> str:
        return value if isinstance(value, str) else counted(value, noun) if noun else format_number(value)
