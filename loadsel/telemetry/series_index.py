"""Names as numbers: symbol tables, and the slot of every server and pool."""

from collections.abc import Container, Iterable
from itertools import repeat

import numpy as np
import pyarrow as pa

from loadsel.arrays import Ints, Mask, State, grown
from loadsel.settings import DEFAULT_POOL, Settings
from loadsel.telemetry.batch import Batch, as_names, name_codes, used_names

NEVER = np.iinfo(np.int64).min // 2
NONE = -1  # the code of no name, and the pool of a slot that is free
_ARRAYS = {"pool_of": NONE, "first_seen": -NEVER, "last_seen": NEVER, "kept_until": NEVER}  # and blanks


class SymbolTable:
    """Gives names small codes in order of first use, and reuses the codes of those it has let go."""

    def __init__(self, sharing: "SymbolTable | None" = None) -> None:
        """Two tables that share never give out the same code, even for the same name."""
        self.codes: dict[str, int] = {}
        self.names: list[str] = sharing.names if sharing else []  # by code; a free one keeps its last name
        self.free: list[int] = sharing.free if sharing else []

    def code(self, name: str | None) -> int:
        if name is None:
            return NONE
        if (code := self.codes.get(name)) is None:
            if not self.free:
                self.free.append(len(self.names))
                self.names.append(name)
            code = self.codes[name] = self.free.pop()
            self.names[code] = name
        return code

    def table(self, names: list[str]) -> Ints:
        """The code of each name, with NONE at the end, so that indexing by NONE (-1) gives NONE."""
        return np.array([*map(self.code, names), NONE], np.int32)

    def encode(self, column: pa.DictionaryArray) -> Ints:
        """The code of each row's name. Names in the dictionary that no row has are not added."""
        names = column.dictionary.to_pylist()
        codes = [*map(self.codes.get, names, repeat(NONE))]
        if NONE in codes:
            for at in np.flatnonzero(used_names(column)).tolist():
                codes[at] = self.code(names[at])
        return np.array([*codes, NONE], np.int32).take(name_codes(column))

    def decode(self, codes: Ints) -> pa.DictionaryArray:
        """Codes as a column of names, whose dictionary has only those that it uses."""
        if codes.max(initial=NONE) == NONE:
            return as_names(None, len(codes))
        position = np.zeros(len(self.names) + 1, np.int32)
        position[codes := codes.astype(np.intp)] = 1
        used = position[:NONE].nonzero()[0]
        position[used] = np.arange(len(used))
        indices = pa.array(position.take(codes), mask=codes == NONE if position[NONE] else None)
        names = pa.array([*map(self.names.__getitem__, used.tolist())], pa.string())
        return pa.DictionaryArray.from_arrays(indices, names, safe=False)

    def release(self, codes: Iterable[int]) -> None:
        for code in codes:
            del self.codes[self.names[code]]
            self.free.append(code)

    def keep_only(self, codes: Container[int]) -> None:
        self.release([code for code in self.codes.values() if code not in codes])


class SeriesIndex:
    """Who is in the fleet. Each server and pool has a slot, its row in every array, until it is forgotten."""

    def __init__(self) -> None:
        self._servers = SymbolTable()
        self._pools = SymbolTable(sharing=self._servers)
        self.names, self.servers, self.pools = self._servers.names, self._servers.codes, self._pools.codes
        self.pool_of: Ints = np.empty(0, np.int32)  # a pool's slot; its own for a pool, NONE when unused
        self.first_seen: Ints = np.empty(0, np.int64)
        self.last_seen: Ints = np.empty(0, np.int64)
        self.kept_until: Ints = np.empty(0, np.int64)  # so that a backfill in progress is not forgotten

    def __len__(self) -> int:
        """The number of slots, used or not."""
        return len(self.pool_of)

    @property
    def is_pool(self) -> Mask:
        return np.asarray(self.pool_of == np.arange(len(self)))

    @property
    def is_server(self) -> Mask:
        return np.asarray((self.pool_of != NONE) & ~self.is_pool)

    def counts_sessions(self, settings: Settings) -> Mask:
        """The slots of session pools and their servers."""
        pools = [slot for name, slot in self.pools.items() if settings.pool(name).counts_sessions]
        return np.isin(self.pool_of, pools)

    def register(self, batch: Batch) -> Ints:
        """The slot of each sample, adding the servers and pools that are new."""
        times, slots = np.asarray(batch["time"]), self._servers.encode(batch["server"]).astype(np.intp)
        self._make_room()
        is_placed = slots.min(initial=0) > NONE and (self.pool_of.take(slots) != NONE).all()
        if is_placed and not len(batch["pool"].dictionary):
            self._hear(slots, times)  # as most reports are: from known servers that stay where they are
            return slots
        pools = self._pools.encode(batch["pool"])
        self._make_room(pools)
        present = np.append(self.pool_of, np.int32(NONE)).take(slots)
        if (unplaced := (pools == NONE) & (present == NONE)).any():
            self._make_room(default := self._pools.code(DEFAULT_POOL))
            slots = np.where(unplaced & (slots == NONE), default, slots)
            self.pool_of[slots[unplaced]] = default
        if batch["server"].null_count:
            slots = np.where(slots == NONE, pools, slots)

        self._hear(slots, times)
        moved = np.flatnonzero((pools != NONE) & (pools != present))
        # A server's newest sample decides its pool, so that a backfill cannot move it back.
        moved = moved[(times[moved] == self.last_seen[slots[moved]]) | (self.pool_of[slots[moved]] == NONE)]
        moved = moved[np.argsort(times[moved], kind="stable")]
        self.pool_of[slots[moved]] = pools[moved]
        return slots

    def departed(self, now: int, shortest: int, longest: int) -> Ints:
        """The slots that have been silent for longer than they ever reported, within these bounds."""
        used = np.flatnonzero(self.pool_of != NONE)
        np.minimum.at(self.first_seen, self.pool_of[used], self.first_seen[used])
        np.maximum.at(self.last_seen, self.pool_of[used], self.last_seen[used])
        patience = np.clip(self.last_seen[used] - self.first_seen[used], shortest, longest)
        # If a whole pool is quiet, its telemetry has probably failed, so its servers have not left.
        pool_heard = self.last_seen[self.pool_of[used]]
        away = (now - pool_heard > longest) | (pool_heard - self.last_seen[used] > patience)
        np.maximum.at(self.kept_until, self.pool_of[used], self.kept_until[used])
        return np.asarray(used[away & (self.kept_until[used] < now)])

    def release(self, gone: Ints) -> None:
        for slot, is_pool in zip(gone.tolist(), self.is_pool[gone], strict=True):
            (self._pools if is_pool else self._servers).release([slot])
        self.pool_of[gone], self.first_seen[gone], self.last_seen[gone] = NONE, -NEVER, NEVER

    def rewind(self, now: int) -> None:
        used = self.pool_of != NONE
        for times in (self.first_seen, self.last_seen, self.kept_until):
            np.minimum(times, now, out=times, where=used)

    def state(self) -> State:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return {"names": self.names, "free": np.array(self._servers.free, np.int32), **arrays}

    def restore(self, state: State) -> None:
        self.names[:], self._servers.free[:] = state["names"], state["free"].tolist()
        for name in _ARRAYS:
            setattr(self, name, state[name])
        self.servers |= {self.names[slot]: slot for slot in np.flatnonzero(self.is_server).tolist()}
        self.pools |= {self.names[slot]: slot for slot in np.flatnonzero(self.is_pool).tolist()}

    def _hear(self, slots: Ints, times: Ints) -> None:
        np.minimum.at(self.first_seen, slots, times)
        np.maximum.at(self.last_seen, slots, times)

    def _make_room(self, pools: Ints | int = NONE) -> None:
        """Grow the arrays to hold every slot, and mark these as pools."""
        while len(self) < len(self.names):
            length = len(self) + max(8, len(self) // 8)
            for name, blank in _ARRAYS.items():
                setattr(self, name, grown(getattr(self, name), length, blank))
        pools = np.extract(np.not_equal(pools, NONE), pools)
        self.pool_of[pools] = pools
