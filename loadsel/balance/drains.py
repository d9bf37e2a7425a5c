"""Which servers to stop, and which of those are worth emptying by moves."""

from collections.abc import Callable

import numpy as np

from loadsel.arrays import Mask
from loadsel.balance.pool_state import DRAINING, PINNED, PoolState

THIN = 0.5  # share of its limit; a draining server with more players is left to empty by itself


def choose_drains(pool: PoolState, desired: int, demand: float, advised: Callable[[int], bool]) -> Mask:
    """The emptiest removable servers, beginning with those already advised, while the rest can cope."""
    drain = np.zeros(len(pool.slots), bool)
    staying = ~pool.silent & (pool.state != DRAINING)
    # Just after a redeploy the old names are not yet silent. The pool's count leaves them out, so is lower.
    if (surplus := min(int(staying.sum()), pool.count.servers or 0) - desired) > 0:
        removable = np.flatnonzero(pool.is_open & (pool.state != PINNED))
        is_new = np.array([not advised(i) for i in removable.tolist()], bool)
        order = removable[np.lexsort((pool.load[removable], is_new))][:surplus]
        # Booting servers cannot take the players that are here now.
        spare = min(pool.limit[staying].sum() - demand, pool.limit[pool.is_open].sum() - pool.count.load)
        drain[order[np.cumsum(pool.limit[order]) <= spare]] = True
    return drain


def worth_emptying(pool: PoolState, leaving: Mask, coming: float) -> Mask:
    """The `leaving` servers that are at most half full, unless the `coming` demand will need them again."""
    if not pool.settings.packs:  # the operator is draining them, so cost is not the question
        return leaving
    fullest_first = np.flatnonzero(leaving)[np.argsort(-pool.load[leaving], kind="stable")]
    limits = pool.limit[fullest_first]
    seats_before = pool.limit[~leaving & ~pool.silent].sum() + np.cumsum(limits) - limits
    worth = leaving & (pool.load <= THIN * pool.limit)
    worth[fullest_first[seats_before < coming]] = False
    return np.asarray(worth)
