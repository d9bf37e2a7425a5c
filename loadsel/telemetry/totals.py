"""Each pool's total at each closed step. It is stored, so it remains when servers are forgotten."""

from collections.abc import Iterable, Iterator

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, carried_forward, lower_median, nan_to_zero, run_starts
from loadsel.telemetry.baseline import Baseline, expected_load, window_steps
from loadsel.telemetry.batch import CAPACITY, STATE
from loadsel.telemetry.demand import FULL, NOTABLE_DROP, NOTABLE_SILENCE, Cause, occupancy, without_handovers
from loadsel.telemetry.downsample import Cells
from loadsel.telemetry.history import STALE_STEPS, History
from loadsel.telemetry.metric_names import HELD, INFERRED, LOAD, PHASE
from loadsel.telemetry.ring_buffer import MetricMatrices
from loadsel.telemetry.series_index import NEVER
from loadsel.times import SECOND, step_of

_CELLS_AT_ONCE = 1 << 20  # bounds the memory after a long backfill
_JITTER = 0.05  # of a step
_LOOKBACK = 2 * STALE_STEPS + 1  # steps, to see a slow sender's last two reports


class PoolTotals:
    """Keeps each pool's own cells up to date: its load, and where that hides demand, the estimate."""

    def __init__(self, history: History, matrices: MetricMatrices) -> None:
        self._history, self._index, self._matrices = history, history.index, matrices
        self._step = history.settings.step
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
        slots = np.flatnonzero(index.pool_of >= 0)
        slots = slots[np.argsort(index.pool_of[slots], kind="stable")]
        for own in np.split(slots, run_starts(index.pool_of[slots]))[1:]:
            members = own[own != (pool := int(index.pool_of[own[0]]))]
            if pool in gaps:
                yield from self._add_up(pool, members, *gaps[pool], keep_until=-NEVER)
            if changed:
                yield from self._add_up(pool, members, changed[0], changed[1] + STALE_STEPS + 1, self.settled)

    def _add_up(self, pool: int, members: Ints, since: int, end: int, keep_until: int) -> Iterator[Cells]:
        history, slot = self._history, np.array(pool)
        since, end = max(since, history.newest - self._matrices.depth + 1), min(end, history.newest + 1)
        width = max(4 * _LOOKBACK, _CELLS_AT_ONCE // max(len(members), 256))
        for first in range(since, end, width):
            steps = np.arange(first, min(first + width, end))
            load, is_fresh = self._loads(pool, members, first - 1, steps[-1] + 1)
            total = history.read(LOAD, slot, steps)  # a pool with no servers reports its own
            is_open = ~np.isnan(total)
            if len(members):
                is_open = is_fresh[:, 1:].any(axis=0) & ((steps > keep_until) | np.isnan(total))
                total = self._totals(members, steps, load, is_fresh[:, 1:])
                yield self._write(LOAD, pool, steps[is_open], total[is_open])
            vanished = np.nansum(load[:, :-1], axis=0, where=np.isnan(load[:, 1:]))
            yield from self._infer(pool, members, steps, total, load[:, 1:], is_open, vanished)

    def _loads(self, pool: int, members: Ints, first: int, end: int) -> tuple[Floats, Mask]:
        """Load by server and step, and which cells are real readings. A slow sender's is carried forward."""
        cells = self._history.demand(members[:, None], np.arange(first - _LOOKBACK, end))
        if self._history.settings.pool(self._index.names[pool]).series_are_matches:
            cells = np.sign(cells)
        is_fresh = ~np.isnan(cells)
        if len(gappy := np.flatnonzero(~is_fresh.all(axis=1) & is_fresh.any(axis=1))):
            columns = np.arange(cells.shape[1], dtype=np.float32)
            last = carried_forward(np.where(is_fresh[gappy], columns, np.nan))
            spacing = carried_forward(np.where(is_fresh[gappy], np.diff(last, prepend=np.nan), np.nan))
            standing = carried_forward(cells[gappy], STALE_STEPS)
            cells[gappy] = np.where(columns - last < np.fmax(spacing, 1), standing, np.nan)
        return cells[:, _LOOKBACK:], is_fresh[:, _LOOKBACK:]

    def _totals(self, members: Ints, steps: Ints, load: Floats, is_fresh: Mask) -> Floats:
        """The sum at each step, without counting twice the players of a server that stopped within it.

        A server may have stopped if its samples came earlier in the step than usual.

        `load` begins one step before the others.
        """
        born = step_of(self._index.first_seen[members, None], self._step)
        phases = self._history.read(PHASE, members[:, None], np.arange(steps[0] - 2, steps[-1] + 1))
        earlier, usual, phase = phases[:, :-2], phases[:, 1:-1], phases[:, 2:]
        # A first step is only partly covered, so says nothing of when a server usually reports.
        usual = np.where(born == steps - 1, np.fmin(usual, lower_median(usual)), usual)
        is_new, now = born == steps, nan_to_zero(load[:, 1:]).astype(np.float64)
        ended = ~is_new & ~(is_fresh & (phase > usual - 0.01))
        # Only a punctual sender has surely stopped, so only then are the others' gains taken for its players.
        stopped = (usual - phase > _JITTER) & ((born >= steps - 2) | ~(np.abs(usual - earlier) > _JITTER))
        gained = np.nansum(np.diff(load), axis=0, where=~ended).clip(0, now.sum(axis=0, where=stopped))
        return without_handovers(now, ended, is_new, gained)

    def _occupancy(self, pool: int, members: Ints, steps: Ints, load: Floats) -> Floats:
        history, slots = self._history, members[:, None]
        capacities = history.capacities(pool, members, history.read(CAPACITY, slots, steps))
        settings = history.settings.pool(self._index.names[pool])
        return occupancy(settings, load, capacities, history.read(STATE, slots, steps))

    def _infer(
        self,
        pool: int,
        members: Ints,
        steps: Ints,
        total: Floats,
        load: Floats,
        is_open: Mask,
        vanished: Floats,
    ) -> Iterator[Cells]:
        """Estimate demand, one step after another, wherever the total may not be all of it."""
        history, slot, window = self._history, np.array(pool), window_steps(self._step)
        for matrix in (HELD, INFERRED):  # zero, as NaN would not replace what is stored
            if len(outdated := steps[is_open & (history.read(matrix, slot, steps) > 0)]):
                yield self._write(matrix, pool, outdated, np.zeros(len(outdated)))
        taken = self._occupancy(pool, members, steps, load)
        recent, settled = expected_load(history, pool, steps, steps - 1)
        is_plain = (recent >= 0) & (total >= (1 - NOTABLE_DROP) * settled) & ~(taken >= FULL[0])
        is_plain &= vanished <= NOTABLE_SILENCE * total
        is_whole = not len(members) or history.settings.pool(self._index.names[pool]).series_are_matches
        wary_until = 0  # a hold changes the history, so `is_plain` is out of date for the steps after it
        for at in np.flatnonzero(is_open).tolist():
            if is_plain[at] and at >= wary_until:
                continue
            step, heard = int(steps[at]), ~np.isnan(load[:, at])
            baseline = Baseline(history, pool, step)
            then = self._loads(pool, members[heard], baseline.trusted, baseline.trusted + 1)[0][:, 0]
            found = baseline.estimate(float(total[at]), float(taken[at]), load[heard, at], then, is_whole)
            if found.cause == Cause.FULL:  # it is only known to be higher
                yield self._write(INFERRED, pool, steps[[at]], total[[at]])
            elif found.cause != Cause.MEASURED:
                held, wary_until = (step - baseline.trusted) * self._step / SECOND, at + window + 2
                for matrix, value in ((LOAD, found.load), (INFERRED, found.demand), (HELD, held)):
                    yield self._write(matrix, pool, steps[[at]], np.array([value]))

    def _write(self, matrix: str, pool: int, steps: Ints, values: Floats) -> Cells:
        slots = np.full(len(steps), pool)
        self._matrices.reserve(len(self._index), {matrix})
        self._matrices.write(matrix, slots, steps, values, replace=True)
        return Cells(matrix, -1, slots, steps, values, np.zeros_like(slots))
