"""A pool's total demand, which outlives its servers."""

from collections.abc import Iterable, Iterator

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, carried_forward, run_starts
from loadsel.telemetry.downsample import Cells
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import LOAD
from loadsel.telemetry.ring_buffer import MetricMatrices
from loadsel.telemetry.series_index import NEVER
from loadsel.times import step_of

STALE_STEPS = 3  # steps for which a silent server's last load still counts
_CELLS_AT_ONCE = 1 << 20  # bounds the memory after a long backfill


class PoolTotals:
    """Keeps each pool's slot of the load matrix up to date."""

    def __init__(self, history: History, matrices: MetricMatrices) -> None:
        self._history = history
        self._index = history.index
        self._settings = history.settings
        self._matrices = matrices
        self.settled = NEVER  # totals up to this step include forgotten servers, so cannot be added up again
        self._gaps: dict[int, tuple[int, int]] = {}

    def fill_later(self, pools: Iterable[int], first: int, end: int) -> None:
        """Have the next update add up whatever totals these pools lack within these steps."""
        for pool in pools:
            known = self._gaps.get(pool, (first, end))
            self._gaps[pool] = min(first, known[0]), max(end, known[1])

    def update(self, changed: tuple[int, int] | None) -> Iterator[Cells]:
        """Add up again after load changed from one step to another, and give the cells written."""
        if changed is None and not self._gaps:
            return
        index, gaps, self._gaps = self._index, self._gaps, {}
        servers = np.flatnonzero(index.is_server)
        servers = servers[np.argsort(index.pool_of[servers], kind="stable")]
        for members in np.split(servers, run_starts(index.pool_of[servers]))[1:]:
            if (pool := int(index.pool_of[members[0]])) in gaps:
                yield from self._add_up(pool, members, *gaps[pool], keep_until=-NEVER)
            if changed:
                yield from self._add_up(pool, members, changed[0], changed[1] + STALE_STEPS + 1, self.settled)

    def _add_up(self, pool: int, members: Ints, since: int, end: int, keep_until: int) -> Iterator[Cells]:
        assert self._matrices.newest is not None
        since = max(since, self._matrices.newest - self._matrices.depth + 1)
        end = min(end, self._matrices.newest + 1)
        settings = self._settings.pool(self._index.names[pool])
        counts_sessions = settings.series_are_matches
        width = max(4 * STALE_STEPS, _CELLS_AT_ONCE // len(members))
        joined = step_of(self._index.first_seen[members, None], self._settings.step)
        joined = np.where(joined > joined.min(), joined, NEVER)  # the founders replace nobody
        for first in range(since, end, width):
            steps = np.arange(first - STALE_STEPS, min(first + width, end))
            is_new = joined >= steps[:-STALE_STEPS]
            total = pool_total(self._history.demand(members[:, None], steps), counts_sessions, is_new)
            steps, slots = steps[STALE_STEPS:], np.full(len(total), pool)
            cells = Cells(LOAD, -1, slots, steps, total, np.zeros_like(slots)).rows(~np.isnan(total))
            taken = self._matrices.write(
                LOAD, cells.slots, cells.steps, cells.values, cells.steps > keep_until
            )
            yield cells.rows(~taken)


def pool_total(demand: Floats, counts_sessions: bool, is_new: Mask | bool = False) -> Floats:
    """The total at each step after the first `STALE_STEPS`, from demand by server and step.

    It is NaN where over half of the load is silent: a crash must not look like falling demand.
    The load of new servers is taken off what is carried for silent ones, which they may have replaced.
    """
    unheard = np.isnan(demand[:, STALE_STEPS:]).all(axis=0)
    if counts_sessions:  # a match that stops reporting has ended
        return np.where(unheard, np.nan, (demand[:, STALE_STEPS:] > 0).sum(axis=0))
    expected = np.nansum(carried_forward(demand, STALE_STEPS)[:, STALE_STEPS:], axis=0, dtype=np.float64)
    heard = np.nansum(demand[:, STALE_STEPS:], axis=0, dtype=np.float64)
    arrived = np.nansum(demand[:, STALE_STEPS:], axis=0, dtype=np.float64, where=is_new)
    expected = np.maximum(heard, expected - arrived)
    return np.where(unheard | (2 * heard < expected), np.nan, expected)
