"""The running tally of each pool's server time, as advised and as run."""

import json
from contextlib import suppress
from typing import NamedTuple

from loadsel.snapshot import Snapshot
from loadsel.times import MINUTE, SECOND
from loadsel_daemon.state.folder import Folder, replacing

MAX_GAP = 2 * MINUTE  # between cycles; nothing is known of a longer one


class ServerSeconds(NamedTuple):
    advised: float
    actual: float
    until: int


class Tally:
    """Both sums cover the same time: that in which the pool had a size, and its servers could be counted."""

    def __init__(self, folder: Folder | None) -> None:
        self.pools: dict[str, ServerSeconds] = {}  # replaced whole, so any thread may read it
        self._path = folder.path / "tally.json" if folder else None
        self._sizes: dict[str, tuple[int, int]] = {}  # as advised and as run, at the last cycle
        if folder and self._path and self._path.exists():
            with folder.reading(self._path):
                self.pools = {
                    pool: ServerSeconds(float(advised), float(actual), int(until))
                    for pool, (advised, actual, until) in json.loads(self._path.read_bytes()).items()
                }

    def add(self, snapshot: Snapshot) -> None:
        """A pool is forgotten when it has not been counted for the retention."""
        now, before = snapshot.time, self._sizes
        self._sizes = {
            plan.pool: (plan.desired, plan.current)
            for plan in snapshot.plans
            if plan.desired is not None and plan.current is not None and not plan.blind
        }
        pools = {
            pool: sums for pool, sums in self.pools.items() if now - sums.until <= snapshot.settings.retention
        }
        for pool in self._sizes:
            advised, actual, until = pools.get(pool, (0, 0, now))
            desired, current = before.get(pool, (0, 0))
            seconds = (now - until) / SECOND if 0 < now - until <= MAX_GAP else 0
            pools[pool] = ServerSeconds(advised + desired * seconds, actual + current * seconds, now)
        # It is stored before it is shown, as a counter that fell after a crash would be taken for a new one.
        if self._path and pools != self.pools:
            with suppress(OSError), replacing(self._path) as file:  # the store reports a disk that fails
                file.write(json.dumps(pools).encode())
        self.pools = pools
