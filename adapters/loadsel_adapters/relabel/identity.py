"""Which server a series belongs to: the name that its labels give, and who holds that name."""

import re
import zlib
from dataclasses import dataclass
from typing import NamedTuple

from loadsel.times import SECOND

SERVER_LABELS = ("server_name", "gameserver", "k8s.pod.name")
PROCESS_LABELS = ("instance", "service.instance.id")
HOST_LABELS = ("host", "host.name", "hostname", "host_name")
PAGE = "__page__"  # tells apart the pages of one address, as an exporter of many servers has
_SERVICE = "service.name"
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|0\.0\.0\.0|\[?::1\]?)(?=:\d|/|$)", re.IGNORECASE)
_RANDOM_ID = re.compile(r"[\da-f]{8}-[\da-f]{4}-[47][\da-f]{3}-[\da-f]{4}-[\da-f]{12}", re.IGNORECASE)
_AT_ONCE = 2 * SECOND  # no server moves to another address as quickly as this


class Identity(NamedTuple):
    name: str
    is_exclusive: bool = False  # two processes that give it at once are two servers, and not copies


def identify(
    labels: dict[str, str], chosen: tuple[str, ...], template: str | None, is_exclusive: bool = False
) -> Identity | None:
    """The operator's own choice of label comes first, then a `server` label, then the rule's."""
    if name := _first(labels, *chosen, "server"):
        return Identity(name)
    if template and (name := filled(template, labels)):
        return _located(name, labels, is_exclusive)
    if name := _first(labels, *SERVER_LABELS):
        return Identity(name)
    process = _first(labels, *PROCESS_LABELS)
    if process and not _RANDOM_ID.fullmatch(process):
        return _located(process, labels, is_exclusive="url" in labels or PAGE in labels)
    # A random id changes at each restart, so the host or the service names the server instead.
    name = _first(labels, *HOST_LABELS, _SERVICE) or process
    return Identity(name, is_exclusive=bool(process) or _SERVICE in labels) if name else None


def reporter_of(name: str, labels: dict[str, str], process_labels: list[str]) -> str:
    """What tells one process from another. Telegraf's `host` is where it runs, and `url` what it asks."""
    process = process_labels if _first(labels, *PROCESS_LABELS) else [_SERVICE]
    parts = (*(["host"] if "url" in labels else []), *process, PAGE)
    return "/".join(value for value in map(labels.get, parts) if value and value != name)


def page_label(path: str, query: str) -> dict[str, str]:
    """A query may hold a secret, so only a short checksum stands for it."""
    checksum = f"~{zlib.crc32(query.encode()) >> 8:06x}" if query else ""
    return {PAGE: path.strip("/") + checksum}


def host_of(labels: dict[str, str]) -> str | None:
    target = _target_host(labels)
    if target and "url" in labels and not _LOOPBACK.match(target):
        return target
    return _first(labels, "host", "host.name") or target or None


def filled(template: str, labels: dict[str, str]) -> str | None:
    """A label's value, or a template with its labels filled in, if they are all there."""
    if "{" not in template:
        return labels.get(template) or None
    parts = re.split(r"\{(.*?)\}", template)
    parts[1::2] = [labels.get(label, "") for label in parts[1::2]]
    return "".join(parts) if all(parts[1::2]) else None


def _first(labels: dict[str, str], *choices: str) -> str | None:
    return next((name for choice in choices if (name := filled(choice, labels))), None)


def _target_host(labels: dict[str, str]) -> str:
    return re.sub(r":\d+(/.*)?$", "", labels.get("instance", ""))


def _located(name: str, labels: dict[str, str], is_exclusive: bool) -> Identity:
    """A loopback address means the machine that reported it."""
    if not (loopback := _LOOPBACK.match(name)):
        return Identity(name, is_exclusive)
    hosts = (_target_host(labels), *map(labels.get, HOST_LABELS))
    host = next((host for host in hosts if host and not _LOOPBACK.match(host)), loopback[0])
    return Identity(host + name[loopback.end() :], is_exclusive=True)


def claim_of(name: str, reporter: str) -> str:
    return f"{reporter}\0{name}"


@dataclass
class _Process:
    address: str  # empty if it has only a random id
    first: int  # the times of its samples
    last: int
    used: int = 0
    server: str = ""

    def ran_beside(self, other: "_Process") -> bool:
        slack = _AT_ONCE if self.address else 0
        return self is not other and self.first <= other.last + slack and other.first <= self.last + slack

    def outranks(self, other: "_Process") -> bool:
        """Which keeps the plain name. Addresses decide, so that a restart of loadsel gives the same names."""
        return (self.address, self.first) < (other.address, other.first)


class Claims:
    """Names the processes that claim one server name. A restart keeps it; concurrent processes get one each.

    A new process is taken for a restart until the one that it displaced reports again.
    """

    def __init__(self) -> None:
        self._processes: dict[str, _Process] = {}
        self._holders: dict[str, dict[str, _Process]] = {}  # by the name claimed, then the name given

    def hear(self, spans: list[tuple[int, int, str]], now: int) -> None:
        """Take the first and last time at which each claim reported load."""
        for first, last, claim in sorted(spans, key=lambda span: (span[2] not in self._processes, span)):
            reporter, _, name = claim.partition("\0")
            if not (process := self._processes.get(claim)):
                address = "" if _RANDOM_ID.search(reporter) else reporter
                process = self._processes[claim] = _Process(address, first, last)
            process.first, process.last, process.used = (
                min(process.first, first),
                max(process.last, last),
                now,
            )
            _seat(process, name, self._holders.setdefault(name, {}))

    def server_of(self, claim: str) -> str:
        process = self._processes.get(claim)
        return process.server if process else claim.partition("\0")[2]

    def expire(self, before: int) -> None:
        self._processes = {claim: each for claim, each in self._processes.items() if each.used >= before}
        self._holders = {
            name: left
            for name, holders in self._holders.items()
            if (left := {server: each for server, each in holders.items() if each.used >= before})
        }


def _seat(process: _Process, name: str, holders: dict[str, _Process]) -> None:
    """Give the process a name, and another to any running process that it displaces."""
    while holders.get(process.server) is not process:
        process.server = _server_for(process, name, holders)
        displaced, holders[process.server] = holders.get(process.server), process
        if displaced and displaced.ran_beside(process):
            process = displaced


def _server_for(process: _Process, name: str, holders: dict[str, _Process]) -> str:
    wanted = process.server or (name if process.address else "")
    if wanted and (
        not (holder := holders.get(wanted)) or not holder.ran_beside(process) or process.outranks(holder)
    ):
        return wanted
    if process.address:
        return f"{name}@{process.address}"
    if ended := [server for server, holder in holders.items() if not holder.ran_beside(process)]:
        return min(ended, key=lambda server: holders[server].last)
    numbered = (f"{name}#{number}" for number in range(2, len(holders) + 2))
    return next(server for server in (name, *numbered) if server not in holders)
