"""The series that a source has sent lately: each one's route, and its last few samples."""

from collections import Counter
from collections.abc import Callable, Hashable
from itertools import islice, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loadsel.arrays import Array, Floats, Ints, Mask, run_starts
from loadsel.telemetry.series_index import NONE, SymbolTable
from loadsel_adapters.relabel.routing import LOAD, Route, Router
from loadsel_adapters.relabel.series import ANSWERED, UP, Keys, Readings, Series

RECENT = 8  # samples kept of each series: how far one of a sender's queues may lag behind another
MAX_SERIES = 1_000_000
_STRIDE = 32  # keys in a column for each that is looked up
_NAMES = ("origin", "server", "metric", "pool", "zone", "host", "claim")
_ROUTE = np.dtype(
    [(field, "i4") for field in _NAMES]
    + [("group", "i8"), ("role", "i1"), ("combine", "i1"), ("is_counter", "?")]
    + [("part", "f8"), ("scale", "f8"), ("least", "f8")]
    + [("is_up", "?"), ("source", "i8"), ("labels", "i4")]  # for targets, and the parts of sums of demand
)
_STATE = np.dtype(
    [("leader", "i4"), ("members", "i4")]
    + [(f, "i8") for f in ("used", "born", "newest", "ended", "written")]
)
_UNHEARD = {
    "born": np.iinfo(np.int64).max,
    "newest": NONE,
    "ended": NONE,
    "written": 0,
    "times": NONE,
    "values": np.nan,
}
_DROPPED = (NONE, NONE, NONE, NONE, 0, 0, 0, False, np.nan, 1, 0)  # and its metric is the reason


class KeyRows(dict[Hashable, int]):
    """The row of each key, in order of arrival.

    Senders repeat their series in much the same order. So of keys in a column only a few are looked up,
    the rest are guessed to follow them, and the guesses are checked all at once.
    """

    _written = pa.nulls(0, pa.binary())  # the keys of the first rows

    def find(self, keys: Keys) -> Ints:
        """The row of each key, or NONE."""
        if not isinstance(keys, pa.Array):
            return np.fromiter(map(self.get, keys, repeat(NONE)), np.int64, len(keys))
        if len(keys) < _STRIDE or not self:
            return self.find(keys.to_pylist())
        if 16 * (len(self) - len(self._written)) > len(self._written):
            new = [key if isinstance(key, bytes) else None for key in islice(self, len(self._written), None)]
            self._written = pa.concat_arrays([self._written, pa.array(new, pa.binary())])
        anchors = self.find(keys.take(np.arange(0, len(keys), _STRIDE)).to_pylist())
        rows = (anchors[:, None] + np.arange(_STRIDE)).ravel()[: len(keys)] % len(self._written)
        is_right = pc.equal(self._written.take(rows), keys)
        if is_right.true_count < len(keys):
            wrong = np.flatnonzero(~np.asarray(is_right.fill_null(False)))
            rows[wrong] = self.find(keys.take(wrong).to_pylist())
        return np.asarray(rows)


class Catalog:
    """A series is a row in every column. A group's first series is its `leader`, and counts its `members`."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self.rows = KeyRows()
        self._leaders: dict[int, int] = {}
        self._number_names([])
        self._columns = {
            name: np.empty(0, kind[name]) for kind in (_ROUTE, _STATE) for name in kind.names or ()
        }
        self._columns |= {"times": np.empty((0, RECENT), np.int64), "values": np.empty((0, RECENT))}

    def __getitem__(self, column: str) -> Array:
        return self._columns[column][: len(self.rows)]

    @property
    def is_overfull(self) -> bool:
        return len(self.rows) > MAX_SERIES

    def identify(self, readings: Readings, now: int) -> Ints:
        """The row of each sample's series, adding those that are new."""
        keys = readings.keys
        rows = self.rows.find(keys) if readings.rows is None else readings.rows
        if rows.min(initial=0) == NONE:
            unknown = np.flatnonzero(rows == NONE).tolist()
            keys = (
                keys.take(unknown).to_pylist() if isinstance(keys, pa.Array) else [keys[i] for i in unknown]
            )
            new = dict(zip(keys, unknown, strict=True))
            routes = [self._routed(readings.describe(*each)) for each in new.items()]
            self._add(list(new), np.array(routes, _ROUTE))
            rows[unknown] = self.rows.find(keys)
        self["used"][rows] = now
        return rows if readings.key_of is None else rows[readings.key_of]

    def remember(self, rows: Ints, time: Ints, value: Floats) -> None:
        """Keep samples in place of their series' oldest. A resent one takes the place that it had."""
        np.minimum.at(self["born"], rows, time)
        if (time <= self["newest"][rows]).any():
            again, place = np.nonzero(self["times"].take(rows, axis=0) == time[:, None])
            self["values"][rows[again], place] = value[again]
            rows, time, value = (np.delete(column, again) for column in (rows, time, value))
        np.maximum.at(self["newest"], rows, time)
        place = self["written"][rows]
        np.add.at(self["written"], rows, 1)
        if (self["written"][rows] - place > 1).any():  # a series has several samples
            order = np.argsort(rows, kind="stable")
            starts = run_starts(rows[order])
            place[order] += np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
        cells = rows * RECENT + place % RECENT
        self["times"].ravel()[cells], self["values"].ravel()[cells] = time, value

    def latest(self, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """Each series' newest time and its last two values. They are NaN if it last came out of order."""
        last, before = (rows * RECENT + (self["written"][rows] - back) % RECENT for back in (1, 2))
        time, values = self["times"].ravel()[last], self["values"].ravel()
        return time, np.where(time == self["newest"][rows], values[last], np.nan), values[before]

    def recall(self, rows: Ints, since: int) -> tuple[Ints, Ints, Floats]:
        """The samples of these series and the others in their groups, from the third before `since`."""
        touched = np.zeros(len(self.rows), bool)
        touched[self["leader"][rows]] = True
        members = np.flatnonzero(touched.take(self["leader"]))
        times = self["times"].take(members, axis=0)
        oldest = np.sort(np.where(times < since, times, NONE), axis=1)[:, -3]
        cells = np.flatnonzero(times >= np.maximum(oldest, 0)[:, None])
        member, place = np.divmod(cells, RECENT)
        return members[member], times.ravel()[cells], self["values"].ravel()[members[member] * RECENT + place]

    def expire(self, before: int) -> None:
        """Forget idle series once over a quarter are idle, and the idler half if there are too many."""
        if self.is_overfull:
            self._keep(self["used"] > max(before, np.median(self["used"])))
        elif 4 * np.count_nonzero(self["used"] < before) > len(self.rows):
            self._keep(self["used"] >= before)

    def forget(self, is_outdated: Callable[[str], bool]) -> None:
        """Forget the series of some metrics, so that they are described afresh."""
        outdated = [code for code in np.unique(self["origin"]).tolist() if is_outdated(self.names[code])]
        if outdated:
            self._keep(~np.isin(self["origin"], outdated))

    def dropped(self) -> Counter[tuple[str, str]]:
        """The number of dropped series, by reason and metric."""
        is_dropped = (self["server"] == NONE) & ~self["is_up"]
        pairs = (self[column][is_dropped].tolist() for column in ("metric", "origin"))
        return Counter((self.names[reason], self.names[name]) for reason, name in zip(*pairs, strict=True))

    def load_sources(self) -> Counter[str]:
        """How many sources report each server's load."""
        is_load = (self["role"] == LOAD) & (self["leader"] == np.arange(len(self.rows)))
        return Counter(self.names[server] for server in self["server"][is_load].tolist())

    def _number_names(self, names: list[str]) -> None:
        symbols = SymbolTable()
        symbols.table(names)
        self.names, self.code, self.decode = symbols.names, symbols.code, symbols.decode

    def _routed(self, series: Series | str) -> tuple[object, ...]:
        route: Route | str = series if isinstance(series, str) else self._router.route(series)
        code = self.code
        origin = code("" if isinstance(series, str) else series.alias or series.name)
        if isinstance(route, str):
            return origin, NONE, code(route), *_DROPPED, *self._target(series, None)
        server, metric, pool, zone, host, claim, group, role, source, treatment = route
        names = map(code, (server, metric, pool, zone, host, claim))
        return origin, *names, group, role, *treatment, *self._target(series, source)

    def _target(self, series: Series | str, source: int | None) -> tuple[bool, int, int]:
        if isinstance(series, str):
            return False, 0, 0
        if is_up := source is None and series.name in (UP, ANSWERED):
            source = self._router.source_of(series.labels)
        return (is_up, 0, 0) if source is None else (is_up, source, len(series.labels))

    def _add(self, keys: list[Hashable], routes: Array) -> None:
        first, end = len(self.rows), len(self.rows) + len(keys)
        if end > len(self._columns["used"]):
            for name, column in self._columns.items():
                self._columns[name] = np.empty((end + end // 4, *column.shape[1:]), column.dtype)
                self._columns[name][:first] = column[:first]
        self.rows.update(zip(keys, range(first, end), strict=True))
        for name in _ROUTE.names or ():
            self[name][first:] = routes[name]
        for name, blank in _UNHEARD.items():
            self[name][first:] = blank
        self._group(first)

    def _group(self, first: int) -> None:
        groups = self["group"][first:].tolist()
        self["leader"][first:] = list(map(self._leaders.setdefault, groups, range(first, len(self.rows))))
        self["members"][first:] = 0
        np.add.at(self["members"], self["leader"][first:], 1)

    def _keep(self, kept: Mask) -> None:
        self._columns = {name: self[name][kept] for name in self._columns}
        keys = (key for key, keep in zip(self.rows, kept.tolist(), strict=True) if keep)
        self.rows = KeyRows((key, row) for row, key in enumerate(keys))
        used = np.unique(np.concatenate([[NONE], *(self[name] for name in _NAMES)]))
        for name in _NAMES:
            self[name][:] = np.searchsorted(used, self[name]) - 1
        self._number_names([self.names[code] for code in used[1:].tolist()])
        self._leaders = {}
        self._group(0)
