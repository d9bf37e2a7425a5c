"""What a parser hands to the mapping: series that are described once, and columns of their samples."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from loadsel.arrays import Floats, Ints

# A histogram's series are told apart by `Series.part`: a bucket's upper bound, or one of these.
SUM, COUNT, WHOLE = -math.inf, math.inf, math.nan
# Prometheus's stale marker. Any NaN leaves its sum, but only this one says that the series is gone.
STALE_BITS = 0x7FF0_0000_0000_0002
STALE = np.array(STALE_BITS).view(float).item()

UP = "up"  # 1 at each time that a target answered
ANSWERED = ":up"  # the same, where only the mapping wants it

Keys: TypeAlias = Sequence[Hashable] | pa.BinaryArray


class Series(NamedTuple):
    name: str
    labels: dict[str, str]
    is_counter: bool = False
    alias: str = ""  # another name that rules and settings may use: an Influx field, or the name as sent
    part: float = WHOLE
    is_guess: bool = False  # only its name suggests that it is a counter


class Readings(NamedTuple):
    """Samples in order of arrival. NaN marks the end of a series, as a stale marker does."""

    keys: Keys  # equal keys mean the same series
    describe: Callable[[Any, int], Series | str]  # a new key and its position; text says why to drop it
    time: Ints
    value: Floats
    key_of: Ints | None = None  # each sample's position in `keys`, unless they go one to one
    rows: Ints | None = None  # those of the keys, if the parser has just looked them up


History = tuple[Series | str, Ints, Floats]  # a series with its times and values


def readings_of(histories: Iterable[History]) -> Readings:
    series, times, values = list(zip(*histories, strict=True)) or ((), (), ())
    return Readings(
        keys=list(map(repr, series)),
        describe=lambda _, at: series[at],
        time=np.concatenate([np.empty(0, np.int64), *times]),
        value=np.concatenate([np.empty(0), *values]),
        key_of=np.repeat(np.arange(len(series)), np.fromiter(map(len, times), int)),
    )


def prometheus_series(name: str, labels: dict[str, str], types: dict[str, str]) -> Series | str:
    """A series in Prometheus's conventions. `types` has the declared type of each family that is known."""
    if "le" in labels and name.endswith("_bucket"):
        bound = _float(labels["le"])
        family = name.removesuffix("_bucket")
        rest = {label: value for label, value in labels.items() if label != "le"}
        # The last bucket repeats the count. It becomes the highest finite one, to stay apart from that.
        part = float(np.nan_to_num(bound))
        return "its bucket has no bound" if math.isnan(bound) else Series(family, rest, True, name, part)
    if 0 <= (quantile := _float(labels.get("quantile", "nan"))) <= 1:
        return Series(f"{name}_p{100 * quantile:g}", labels, alias=name)
    family, _, suffix = name.rpartition("_")
    if suffix in ("sum", "count") and name not in types and types.get(family) in ("histogram", "summary"):
        return Series(family, labels, True, name, SUM if suffix == "sum" else COUNT, is_guess=True)
    declared = types.get(name)
    if suffix == "total":
        return Series(name, labels, is_counter=declared != "gauge", is_guess=declared is None)
    # The new name keeps its rate apart from any raw values that came before its type did.
    return Series(f"{name}_total", labels, True, name) if declared == "counter" else Series(name, labels)


def histograms_among(names: Iterable[str]) -> dict[str, str]:
    """The types that names give away, for senders that declare none."""
    return {name.rpartition("_")[0]: "histogram" for name in names if name.endswith(("_sum", "_bucket"))}


def family_of(metric: str) -> str:
    """The histogram or summary that a name such as `tick_p95` would come from; any other name as it is."""
    return re.sub(r"_(mean|p[\d.]+)$", "", metric)


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
