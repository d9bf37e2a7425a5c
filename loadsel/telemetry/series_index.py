"""Names as numbers: symbol tables, and the slot of every server and pool."""

from itertools import repeat

import numpy as np
import pyarrow as pa

from loadsel.arrays import Ints, Mask, State, constant, grown
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import Batch, name_codes, used_names

NEVER = np.iinfo(np.int64).min // 2
FREE = -1
_ARRAYS = ("pool_of", "first_seen", "last_seen", "kept_until")


class SeriesIndex:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.servers: dict[str, int] = {}
        self.pools: dict[str, int] = {}
        self.pool_of: Ints = np.empty(0, np.int32)  # a pool's slot; its own for a pool, FREE when unused
        self.first_seen: Ints = np.empty(0, np.int64)
        self.last_seen: Ints = np.empty(0, np.int64)
        self.kept_until: Ints = np.empty(0, np.int64)  # so that a backfill in progress is not forgotten
        self._free: list[int] = []

    def __len__(self) -> int:
        """The number of slots, used or not."""
        return len(self.pool_of)

    @property
    def is_pool(self) -> Mask:
        return np.asarray(self.pool_of == np.arange(len(self)))

    @property
    def is_server(self) -> Mask:
        return np.asarray((self.pool_of != FREE) & ~self.is_pool)

    def register(self, batch: Batch) -> Ints:
        """The slot of each sample, adding the servers and pools that are new."""
        times = np.asarray(batch["time"])
        slots = self._slots(batch["server"], self.servers)
        if (
            not len(batch["pool"].dictionary)
            and slots.min(initial=0) > FREE
            and (self.pool_of.take(slots) != FREE).all()
        ):
            self._hear(slots, times)  # as most reports are: from known servers that stay where they are
            return slots
        pools = self._slots(batch["pool"], self.pools)
        present = np.append(self.pool_of, np.int32(FREE)).take(slots)
        if (unplaced := (pools == FREE) & (present == FREE)).any():
            default = self._slot(DEFAULT_POOL, self.pools)
            slots = np.where(unplaced & (slots == FREE), default, slots)
            self.pool_of[slots[unplaced]] = default
        if batch["server"].null_count:
            slots = np.where(slots == FREE, pools, slots)

        self._hear(slots, times)
        moved = np.flatnonzero((pools != FREE) & (pools != present))
        # A server's newest word on its pool wins, so that a backfill cannot move it back.
        moved = moved[(times[moved] == self.last_seen[slots[moved]]) | (self.pool_of[slots[moved]] == FREE)]
        moved = moved[np.argsort(times[moved], kind="stable")]
        self.pool_of[slots[moved]] = pools[moved]
        return slots

    def forget_departed(self, now: int, shortest: int, longest: int) -> Ints:
        """Free the slots that have been away for longer than they were ever here, within limits."""
        used = np.flatnonzero(self.pool_of != FREE)
        np.minimum.at(self.first_seen, self.pool_of[used], self.first_seen[used])
        np.maximum.at(self.last_seen, self.pool_of[used], self.last_seen[used])
        patience = np.clip(self.last_seen[used] - self.first_seen[used], shortest, longest)
        # While its whole pool is quiet a server has not left: the telemetry has.
        pool_heard = self.last_seen[self.pool_of[used]]
        away = (now - pool_heard > longest) | (pool_heard - self.last_seen[used] > patience)
        np.maximum.at(self.kept_until, self.pool_of[used], self.kept_until[used])
        gone = used[away & (self.kept_until[used] < now)]
        for slot, is_pool in zip(gone.tolist(), self.is_pool[gone], strict=True):
            del (self.pools if is_pool else self.servers)[self.names[slot]]
            self._free.append(slot)
        self.pool_of[gone], self.first_seen[gone], self.last_seen[gone] = FREE, -NEVER, NEVER
        return np.asarray(gone)

    def rewind(self, now: int) -> None:
        used = self.pool_of != FREE
        for times in (self.first_seen, self.last_seen, self.kept_until):
            np.minimum(times, now, out=times, where=used)

    def state(self) -> State:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {"names": self.names, "free": np.array(self._free, np.int32), **arrays}

    def restore(self, state: State) -> None:
        self.names, self._free = state["names"], state["free"].tolist()
        for name in _ARRAYS:
            setattr(self, name, state[name])
        self.servers = {self.names[slot]: slot for slot in np.flatnonzero(self.is_server).tolist()}
        self.pools = {self.names[slot]: slot for slot in np.flatnonzero(self.is_pool).tolist()}

    def _hear(self, slots: Ints, times: Ints) -> None:
        np.minimum.at(self.first_seen, slots, times)
        np.maximum.at(self.last_seen, slots, times)

    def _slots(self, names: pa.DictionaryArray, known: dict[str, int]) -> Ints:
        every = names.dictionary.to_pylist()
        slots = [*map(known.get, every, repeat(FREE))]
        if FREE in slots:
            for at in np.flatnonzero(used_names(names)).tolist():
                slots[at] = self._slot(every[at], known)
        return np.array([*slots, FREE]).take(name_codes(names))  # as wide as an index, so it needs no cast

    def _slot(self, name: str, known: dict[str, int]) -> int:
        if (slot := known.get(name)) is None:
            if not self._free:
                self._grow()
            slot = known[name] = self._free.pop()
            self.names[slot] = name
            if known is self.pools:
                self.pool_of[slot] = slot
        return slot

    def _grow(self) -> None:
        before, after = len(self), len(self) + max(8, len(self) // 8)
        self.names += [""] * (after - before)
        self.pool_of = grown(self.pool_of, after, FREE)
        self.first_seen = grown(self.first_seen, after, -NEVER)
        self.last_seen = grown(self.last_seen, after, NEVER)
        self.kept_until = grown(self.kept_until, after, NEVER)
        self._free = list(reversed(range(before, after)))


class SymbolTable:
    """Numbers names in the order they first appear, and reuses the numbers of those it has let go."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.known: dict[str, int] = {}
        self._free: list[int] = []

    def code(self, name: str) -> int:
        if name not in self.known:
            if not self._free:
                self._free.append(len(self.names))
                self.names.append(name)
            code = self.known[name] = self._free.pop()
            self.names[code] = name
        return self.known[name]

    def table(self, names: list[str]) -> Ints:
        """The number of each name, then -1, which a position of -1 therefore finds."""
        return np.array([*map(self.code, names), -1], np.int32)

    def codes(self, names: pa.DictionaryArray) -> Ints:
        """The number of each row's name, or -1 for null."""
        table = self.table(names.dictionary.to_pylist())
        return table.take(name_codes(names)) if len(table) > 1 else constant(table, len(names))

    def keep_only(self, codes: set[int]) -> None:
        self._free += [code for code in self.known.values() if code not in codes]
        self.known = {name: code for name, code in self.known.items() if code in codes}
