"""Who is in the fleet. Every server and every pool has a slot: its row in all per-server arrays."""

import numpy as np
import pyarrow as pa

from loadsel.arrays import Ints, Mask, grown
from loadsel.settings import DEFAULT_POOL
from loadsel.telemetry.batch import Batch, name_codes

NEVER = np.iinfo(np.int64).min // 2
FREE = -1


class Roster:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.servers: dict[str, int] = {}
        self.pools: dict[str, int] = {}
        self.pool_of: Ints = np.empty(0, np.int32)  # a pool's slot; its own for a pool, FREE when unused
        self.first_seen: Ints = np.empty(0, np.int64)
        self.last_seen: Ints = np.empty(0, np.int64)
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

    def enrol(self, batch: Batch) -> Ints:
        """The slot of each sample, adding the servers and pools that are new."""
        times = np.asarray(batch["time"])
        slots = self._slots(batch["server"], self.servers)
        pools = self._slots(batch["pool"], self.pools)
        unplaced = (pools == FREE) & (np.append(self.pool_of, FREE)[slots] == FREE)
        if unplaced.any():
            default = self._slot(DEFAULT_POOL, self.pools)
            slots = np.where(unplaced & (slots == FREE), default, slots)
            self.pool_of[slots[unplaced]] = default
        slots = np.where(slots == FREE, pools, slots)

        np.minimum.at(self.first_seen, slots, times)
        np.maximum.at(self.last_seen, slots, times)
        named = np.flatnonzero(pools != FREE)
        moved = named[self.pool_of[slots[named]] != pools[named]]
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
        gone = used[(now - pool_heard > longest) | (pool_heard - self.last_seen[used] > patience)]
        for slot, is_pool in zip(gone.tolist(), self.is_pool[gone], strict=True):
            del (self.pools if is_pool else self.servers)[self.names[slot]]
            self._free.append(slot)
        self.pool_of[gone], self.first_seen[gone], self.last_seen[gone] = FREE, -NEVER, NEVER
        return np.asarray(gone)

    def _slots(self, names: pa.DictionaryArray, known: dict[str, int]) -> Ints:
        codes = name_codes(names)
        slots = np.full(len(names.dictionary) + 1, FREE, np.int32)
        slots[codes] = 0
        used = np.flatnonzero(slots[:-1] == 0)
        slots[used] = [self._slot(name, known) for name in names.dictionary.take(used).to_pylist()]
        slots[-1] = FREE
        return np.asarray(slots[codes])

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
        self._free = list(reversed(range(before, after)))
