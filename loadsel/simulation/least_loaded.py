"""The rival for persistent pools: logins go to the least loaded servers, and players leave the fullest."""

from itertools import product

import numpy as np

from loadsel.arrays import Floats, Mask
from loadsel.settings import Settings
from loadsel.simulation.scenario import AS_RECORDED, OURS, Balancing
from loadsel.simulation.worlds import Demand, Players, ratio
from loadsel.times import MINUTE

# Logins go to the least loaded servers, in the shares that would level them after so many steps' logins,
# or after filling such a share of the pool's room.
ROUTINGS = [(steps, 0) for steps in (0.5, 1, 1.5, 2, 4)] + [(0, share) for share in (0.25, 0.5, 0.75, 1)]
# A server above the first share of its limit sheds players down to the second.
THRESHOLDS = (
    (np.inf, 1),
    (1.1, 1),
    (1, 1),
    (1, 0.9),
    (1, 0.8),
    (0.9, 0.9),
    (0.9, 0.8),
    (0.8, 0.8),
    (0.8, 0.7),
)
TUNINGS = [(*routing, *threshold) for routing, threshold in product(ROUTINGS, THRESHOLDS)]


def compare_balancing(ours: Players, settings: Settings) -> list[Balancing]:
    """Beside the players who followed loadsel, those left alone and those under the rival's best tuning."""
    demand = ours.demand
    rivals, alone = (Players(demand, ours.followed, copies) for copies in (len(TUNINGS), 1))
    pools = map(settings.pool, demand.pools)
    may_move, may_steer = np.array([(pool.moves, pool.steers_logins) for pool in pools]).T
    for index in range(1, len(demand.times)):
        out, into, weights = _react(demand, rivals.load, rivals.up)
        rivals.move(out * may_move, into * may_move)
        rivals.advance(index, weights * may_steer)
        alone.advance(index, np.zeros_like(alone.load))

    def outcome(policy: str, players: Players, allowed: Mask | bool = True) -> Balancing:
        best = np.lexsort((players.moved, np.where(allowed, players.overload.round(6), np.inf)))[0]
        return Balancing(
            policy, float(players.overload[best] * settings.step / MINUTE), float(players.moved[best])
        )

    outcomes = [outcome(OURS, ours), outcome(AS_RECORDED, alone)]
    if not may_move.any():
        return [*outcomes, outcome("Least-loaded routing", rivals)]
    return [
        *outcomes,
        outcome("Least-loaded routing, moving no more players", rivals, rivals.moved <= ours.moved[0]),
        outcome("Least-loaded routing, moving any number", rivals),
    ]


def _react(demand: Demand, load: Floats, up: Mask) -> tuple[Floats, Floats, Floats]:
    """The players to move out and in, and the weights of logins, by tuning and server."""
    steps, share, trigger, target = np.array(TUNINGS).T[..., None]
    staying = demand.staying
    excess = np.where(load > trigger * demand.limit, load - target * demand.limit, 0)
    room = np.maximum(target * demand.limit - load, 0) * up
    moved = np.minimum(demand.over_pool(excess), demand.over_pool(room))
    free = demand.over_pool(np.maximum(demand.limit - load * staying, 0) * up)
    logins = np.maximum(steps * (1 - staying) * demand.over_pool(load) + share * free, 1)
    return (
        moved * demand.shares(excess),
        moved * demand.shares(room),
        _level(demand, load * staying, up, logins),
    )


def _level(demand: Demand, load: Floats, up: Mask, logins: Floats) -> Floats:
    """Servers above the level drop out, which lowers it, until none does."""
    takes = np.broadcast_to(up, load.shape)
    while True:
        level = ratio(logins + demand.over_pool(load * takes), demand.over_pool(demand.limit * takes))
        given = (level * demand.limit - load) * takes
        if (given >= 0).all():
            return np.asarray(given)
        takes = given > 0
