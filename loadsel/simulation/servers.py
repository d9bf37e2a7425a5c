"""What happens to a pool's servers in one step, whichever policy runs them.

Players are a fluid. A policy is tuned by running it hundreds of times, so the loops are compiled.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Array, Floats, Ints, Mask
from loadsel.compiled import compiled

# A pool is an array of these, fullest first.
SERVER = np.dtype(
    [
        ("number", np.int64),  # never used again
        ("ready_at", np.int64),
        ("load", np.float64),
        ("weight", np.float64),  # its share of the steered logins; those left over are packed
        ("draining", np.bool_),
        ("named", np.bool_),  # the advice is to drain it
    ],
    align=True,
)
SERVERS_A_STEP = 1 << 24  # more than can be ordered, so that a step and a count make a number


class Conditions(NamedTuple):
    """All that is the same for every policy. The arrays are by step."""

    times: Ints
    demand: Floats
    applied: Mask  # whether a new size is carried out
    crashes: Floats  # for each crash in the step, the server's place in the pool from 0 to 1; else NaN
    capacity: float
    boot: int
    staying: float  # the share of players who are still there a step later
    empty: float  # the load under which the last player has left
    steered: float  # the share of logins that go where the policy says; the rest pick any open server
    followed: float  # the share of a move that happens
    reports_queue: bool  # whether a policy can see those who wait


class Record(NamedTuple):
    """What a policy did in each step."""

    size: Floats  # draining servers left out
    paid: Floats
    waiting: Floats  # at the step's end
    moved: Floats


@compiled
def resized(servers: Array, size: int, pool: Conditions, index: int) -> Array:
    """Drain the named servers and then the emptiest; or reopen the fullest, and then boot new ones."""
    surplus = -size
    for server in servers:
        surplus += not server["draining"]
    for any_server in (False, True):
        for server in servers[::-1]:
            if surplus > 0 and not server["draining"] and (any_server or server["named"]):
                server["draining"], surplus = True, surplus - 1
    for server in servers:
        if surplus < 0 and server["draining"]:
            server["draining"], surplus = False, surplus + 1
    if surplus == 0:
        return servers
    grown = np.zeros(len(servers) - surplus, servers.dtype)
    for at in range(len(grown)):
        if at < len(servers):
            grown[at] = servers[at]
        else:
            grown[at]["number"] = (index + 1) * SERVERS_A_STEP + at
            grown[at]["ready_at"] = pool.times[index] + pool.boot
    return grown


@compiled
def played(servers: Array, pool: Conditions, index: int, record: Record) -> Array:
    """Play from one time to the next, and give the servers that still run."""
    running = 0
    for server in servers:
        if not server["draining"] or server["load"] >= pool.empty:
            record.size[index] += not server["draining"]
            servers[running], running = server, running + 1
    record.paid[index] = running
    for place in pool.crashes[index]:
        if running and place >= 0:
            running -= 1
            for at in range(int(place * (running + 1)), running):
                servers[at] = servers[at + 1]
    servers = servers[:running]

    # Where demand falls faster than players usually leave, more of them do.
    before, logins = pool.demand[index], pool.demand[index + 1]
    staying = min(pool.staying, logins / before) if before > 0 else 0.0
    for server in servers:
        server["load"] *= staying
        logins -= server["load"]
    record.waiting[index] = _seat(servers, max(logins, 0.0), pool, pool.times[index + 1])
    _sort(servers)
    return servers


@compiled
def _seat(servers: Array, logins: float, pool: Conditions, until: int) -> float:
    """Whoever finds a server full takes the fullest with room, a draining one last. Gives those left."""
    open_servers, weights = 0, 0.0
    for server in servers:
        if server["ready_at"] < until and not server["draining"]:
            open_servers, weights = open_servers + 1, weights + server["weight"]
    by_choice = (1 - pool.steered) * logins / max(open_servers, 1)
    by_weight = pool.steered * logins / weights if weights > 0 else 0.0
    for server in servers:
        if server["ready_at"] < until and not server["draining"]:
            taken = min(by_choice + by_weight * server["weight"], pool.capacity - server["load"])
            server["load"], logins = server["load"] + taken, logins - taken
    for draining in (False, True):
        for server in servers:
            if logins <= 1e-9 * pool.capacity:  # what is left is rounding
                return 0.0
            if server["ready_at"] < until and server["draining"] == draining:
                taken = min(logins, pool.capacity - server["load"])
                server["load"], logins = server["load"] + taken, logins - taken
    return logins if logins > 1e-9 * pool.capacity else 0.0


@compiled
def _sort(servers: Array) -> None:
    """By insertion, as a step seldom changes the order much."""
    held = servers[:1].copy()
    for first in range(1, len(servers)):
        if servers[first - 1]["load"] < servers[first]["load"]:
            held[0], at = servers[first], first
            while at and servers[at - 1]["load"] < held[0]["load"]:
                servers[at], at = servers[at - 1], at - 1
            servers[at] = held[0]
