"""Each pool names the metrics that are its load and queue. Inside the buffer, they have common names."""

import numpy as np

from loadsel.arrays import Ints
from loadsel.settings import Settings
from loadsel.telemetry.planes import LOAD, QUEUE
from loadsel.telemetry.roster import Roster
from loadsel.telemetry.samples import Vocabulary

ByPool = dict[str, str | None]  # the empty name stands for all other pools


class Roles:
    def __init__(self, settings: Settings, roster: Roster, metrics: Vocabulary) -> None:
        self._roster, self._metrics = roster, metrics
        pools = dict(zip(["", *settings.pools], settings.every_pool, strict=True))
        self.names: dict[str, ByPool] = {
            LOAD: {name: pool.load for name, pool in pools.items()},
            QUEUE: {name: pool.queue for name, pool in pools.items()},
        }

    def given(self, metrics: Ints, slots: Ints) -> Ints:
        """Codes of metrics, with each pool's load and queue under their common names."""
        codes, code = metrics.copy(), self._metrics.code
        for plane, names in self.names.items():
            if len(set(names.values())) > 1:
                codes[metrics == self._code_by_slot(names).take(slots)] = code(plane)
            elif name := names[""]:
                codes[metrics == code(name)] = code(plane)
        return codes

    def undone(self, metrics: Ints, slots: Ints, names_then: dict[str, ByPool]) -> Ints:
        """The reverse, under the names that earlier settings gave."""
        codes = metrics.copy()
        for plane, names in names_then.items():
            rows = np.flatnonzero(metrics == self._metrics.code(plane))
            codes[rows] = self._code_by_slot(names)[slots[rows]]
        return codes

    def _code_by_slot(self, names: ByPool) -> Ints:
        codes = {pool: -1 if name is None else self._metrics.code(name) for pool, name in names.items()}
        by_pool = np.full(len(self._roster), codes[""], np.int32)
        for pool in codes.keys() & self._roster.pools.keys():
            by_pool[self._roster.pools[pool]] = codes[pool]
        return np.asarray(by_pool[self._roster.pool_of])
