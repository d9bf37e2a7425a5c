"""The names that people usually give their columns, each list in order of preference."""

import re
import unicodedata
from collections.abc import Iterable

TIME = ("timestamp", "time", "datetime", "date_time", "time_stamp", "ts", "date", "epoch", "unix_time", "ds")
SERVER = (
    *("server", "server_name", "servername", "server_id", "gameserver", "instance", "hostname", "host"),
    *("node", "pod", "shard", "realm", "world", "channel", "machine", "vm", "series", "unique_id", "name"),
)
METRIC = ("metric", "metric_name", "field", "signal", "variable", "measurement", "name")
VALUE = ("value", "val", "y")
PLAYERS = (
    *("players", "player_count", "playercount", "players_online", "online_players", "num_players"),
    *("online", "ccu", "population"),
)
_MEASURE = re.compile(
    r"(?<![a-z])(cpu|mem|memory|ram|heap|busy|idle|tick|tps|fps|load|usage|latency|ping|bytes|packets|disk"
    r"|network|entities|queue|players?|count|sessions|connections|requests|errors)(?![a-z])"
)


def plain(name: str) -> str:
    """A header without its case, unit and punctuation: `Time (UTC)` is `time`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"[(\[].*", "", loosely(name))).strip("_").removesuffix("_utc")


def find(headers: Iterable[str], usual: Iterable[str]) -> str | None:
    """The header that has the best of the usual names."""
    by_plain = {plain(header): header for header in reversed(list(headers))}
    return next((by_plain[name] for name in usual if name in by_plain), None)


def is_measure(name: str) -> bool:
    """Whether a name sounds like that of a metric, not of a server."""
    return bool(_MEASURE.search(name.casefold()))


def loosely(name: str) -> str:
    """What stays of a name through slips of typing."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
