"""The demo's fleet, under a scaler, a login router and a mover that do as loadsel advises."""

import math

import numpy as np

from loadsel.arrays import Array, Floats, Ints, Mask
from loadsel.balance.plan import Action, PoolPlan
from loadsel.balance.pool_state import BOOTING, DRAINING, READY
from loadsel.simulation.fleet import REGIONS, SimulatedFleet
from loadsel.telemetry.batch import STATES
from loadsel.times import MINUTE

MACHINES = 90  # that may be started
BUSY = 0.5  # the share of them that an evening needs, roughly
BUFFER = 0.25  # by which a pool is sized until its first advice
STEERED = 0.9  # of the logins; the other players pick a server for themselves
STOPPED = -1


class ManagedFleet(SimulatedFleet):
    """Its servers boot, drain and stop. Its rows have a `state`."""

    def __init__(self, start: int, boot: int = 5 * MINUTE, seed: int = 0) -> None:
        super().__init__(start, MACHINES, seed=seed)
        self._boot, self._peak_logins = boot, self._peak_logins * BUSY
        self._members = {pool: np.flatnonzero(np.array(self.pools) == pool) for pool in REGIONS}
        self._state, self._ready_at = np.full(MACHINES, READY), np.full(MACHINES, start)
        self._weights = np.zeros(MACHINES)
        self._advised: set[str] = set()  # pools
        self._done: set[str] = set()  # the ids of the moves that stand

    def follow(self, plans: list[PoolPlan]) -> None:
        """Carry out the advice for this fleet's pools. The same advice again changes nothing."""
        plans = [plan for plan in plans if plan.pool in self._members]
        for plan in plans:
            members, weights = self._members[plan.pool], plan.weights
            self._weights[members] = [weights.get(self.names[at], 0) for at in members]
            self._advised.add(plan.pool)
            if plan.desired is not None:
                self._resize(members, plan.desired, {drain.server for drain in plan.drains})
        moves = [move for plan in plans for move in plan.moves]
        for move in moves:
            if move.id not in self._done and {move.server, move.destination} <= {*self.names}:
                self._move(move)
        self._done = {move.id for move in moves}

    def _resize(self, members: Ints, size: int, named: set[str | None]) -> None:
        state, load = self._state[members], self._playing.sum(axis=0)[members]
        is_active = np.isin(state, (READY, BOOTING))
        is_named = np.array([self.names[at] in named for at in members])
        # Running servers are kept first, then draining ones reopened, and then stopped ones started.
        order = np.lexsort((-load, is_named, state == STOPPED, ~is_active))
        wanted, unwanted = members[order[:size]], members[order[size:]]
        self._ready_at[wanted[self._state[wanted] == STOPPED]] = self.now + self._boot
        self._state[wanted] = np.where(self._ready_at[wanted] > self.now, BOOTING, READY)
        self._state[unwanted[self._state[unwanted] != STOPPED]] = DRAINING

    def _move(self, move: Action) -> None:
        source, into = self.names.index(str(move.server)), self.names.index(str(move.destination))
        room = (self.capacity - self._playing[:, into].sum()) * self._is_open()[into]
        players = min(move.amount, self._playing[:, source].sum(), room)
        moving = self._random.multivariate_hypergeometric(self._playing[:, source], players)
        self._playing[:, source] -= moving
        self._playing[:, into] += moving

    def _is_up(self) -> Mask:
        return np.asarray(super()._is_up() & (self._state != STOPPED))

    def _is_open(self) -> Mask:
        return np.asarray(self._is_up() & (self._state == READY))

    def _advance(self, duration: int) -> None:
        load = self._playing.sum(axis=0)
        self._state[(self._state == BOOTING) & (self._ready_at <= self.now)] = READY
        for pool, members in self._members.items():
            if pool not in self._advised and self._is_open()[members].any():
                demand = (load + self._queue)[members].sum() + self._launching[:, members].sum()
                self._resize(members, max(1, math.ceil((1 + BUFFER) * demand / self.capacity)), set())
        super()._advance(duration)

    def _admitted(self) -> Ints:
        """Those who wait are routed anew, and whoever finds a server full takes the fullest with room."""
        is_open, load = self._is_open(), self._playing.sum(axis=0)
        admitted = np.zeros_like(load)
        for members in self._members.values():
            if not is_open[members].any():
                continue
            members = members[np.argsort(-load[members], kind="stable")]
            own, room = _shares(is_open[members]), ((self.capacity - load) * is_open)[members]
            weights = (self._weights * is_open)[members]
            steered = _shares(weights) if weights.any() else own
            waiting = self._queue[members].sum()
            taken = np.minimum(
                self._random.multinomial(waiting, STEERED * steered + (1 - STEERED) * own), room
            )
            taken += np.diff(np.minimum(np.cumsum(room - taken), waiting - taken.sum()), prepend=0)
            admitted[members] = taken
            self._queue[members] = taken + self._random.multinomial(waiting - taken.sum(), own)
        return np.asarray(admitted)

    def _report(self) -> dict[str, Array]:
        report = super()._report()
        live = report["server"]
        # Those in the launcher have no server yet, so each reports an equal part of its pool's.
        pool = live % len(REGIONS)
        launching = self._launching.sum(axis=0).reshape(-1, len(REGIONS)).sum(axis=0)
        parts = launching[pool] / np.bincount(pool)[pool]
        report |= {"state": np.array(STATES)[self._state[live]], "in_launcher": parts}
        # A server stops only once it has said that it is empty, or the advice to empty it would stand.
        self._state[(self._state == DRAINING) & (self._playing.sum(axis=0) == 0)] = STOPPED
        return report


def _shares(amounts: Floats) -> Floats:
    return np.asarray(amounts / amounts.sum())
