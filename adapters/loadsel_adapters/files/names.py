"""The names that people usually give their columns, each list in order of preference."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

from loadsel.errors import InputError
from loadsel.wording import listed, printable

TIME = ("timestamp", "time", "datetime", "date_time", "time_stamp", "ts", "date", "epoch", "unix_time", "ds")
TOTALS = ("total", "totals", "grand_total", "sum", "all", "all_servers")
SERVER = (
    *("server", "server_name", "servername", "server_id", "gameserver", "instance", "hostname", "host"),
    *("node", "pod", "shard", "realm", "world", "channel", "machine", "vm", "series", "unique_id", "name"),
)
METRIC = ("metric", "metric_name", "field", "signal", "variable", "measurement", "name")
LEGEND = ("label", "legend", "alias", "target", "title", "name", "key", "id")
VALUE = ("value", "val", "y", "values")
PLAYERS = (
    *("players", "player_count", "playercount", "players_online", "online_players", "num_players"),
    *("online", "ccu", "population"),
)
_MEASURE = re.compile(
    r"(?<![a-z])(cpu|mem|memory|ram|heap|busy|idle|tick|tps|fps|load|usage|latency|ping|bytes|packets|disk"
    r"|network|entities|queue|players?|count|sessions|connections|requests|errors"
    r"|average|avg|minimum|maximum)(?![a-z])"
)
_VIEW = re.compile(
    r"(last_?|past_?|per_?|by_?)?(\d+_?(m|min|h|d|w|y)|\d*_?(minute|hour|day|week|month|year)(s|ly)?)|daily|today"
    r"|yesterday|all_?time|raw|history|recent|latest|current|forecast|min|max|avg|average|mean|peaks?|records?"
)


@lru_cache(1 << 12)
def plain(name: str) -> str:
    """A header without its case, unit and punctuation: `Time (UTC)` is `time`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"[(\[].*", "", loosely(name))).strip("_").removesuffix("_utc")


def find(headers: Iterable[str], usual: Iterable[str]) -> str | None:
    """The header that has the best of the usual names."""
    by_plain = {plain(header): header for header in reversed(list(headers))}
    return next((by_plain[name] for name in usual if name in by_plain), None)


def find_load(headers: Iterable[str], load: str) -> str | None:
    return find(headers, (plain(load), *PLAYERS))


def spelled(headers: Collection[str], name: str) -> str:
    """The header that a user means: this one, or the only one that differs from it just in case."""
    alike = [] if name in headers else [header for header in headers if loosely(header) == loosely(name)]
    return alike[0] if len(alike) == 1 else name


def require(headers: Collection[str], name: str, flag: str, kind: str = "column") -> str:
    if (header := spelled(headers, name)) not in headers:
        raise InputError(f"{flag}: there is no {kind} {name!r}; give one of {choices(headers)}")
    return header


def choices(headers: Iterable[str]) -> str:
    """Names in full, to be pasted into a shell."""
    return listed([shlex.quote(printable(header[:300])) for header in headers])


def by_position(count: int) -> list[str]:
    return [f"column {at + 1}" for at in range(count)]


def is_position(header: str) -> bool:
    return bool(re.fullmatch(r"column \d+", header))


def are_measures(headers: Collection[str]) -> bool:
    return 3 * sum(map(is_measure, headers)) >= len(headers)


def is_measure(name: str) -> bool:
    """Whether a name sounds like that of a metric, not of a server."""
    return bool(_MEASURE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_view(name: str) -> bool:
    """Whether a name is that of a span or a summary, such as `7d` or `peaks`, and so of no server."""
    return plain(name) in TOTALS or bool(_VIEW.fullmatch(plain(name)))


def loosely(name: str) -> str:
    """A form of the name that is the same under common typing mistakes."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
