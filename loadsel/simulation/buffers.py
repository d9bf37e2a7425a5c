"""The rivals that size a pool by keeping a buffer of free seats, and their tuning in hindsight."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Array, Floats
from loadsel.compiled import compiled
from loadsel.settings import servers_of
from loadsel.simulation.pools import Bill, SizedPool
from loadsel.simulation.scenario import Scenario
from loadsel.simulation.servers import Conditions, Record, played, resized
from loadsel.times import step_of

MIN_BUFFER, MAX_BUFFER, HALVINGS = 0.002, 8.0, 9  # as shares of the load, which are searched by ratio
MERGES = (0.01, 0.025, 0.06, 0.15, 0.4, 1.0)


class Buffer(NamedTuple):
    """A reactive policy. It sees the seated players, and those who wait only if the pool reports a queue."""

    share: float = 0.0  # of the load
    seats: float = 0.0
    window: int = 1  # the steps whose highest load it provides for
    trend: int = 0  # the steps through which it draws a line to the time when a new server would be ready
    merge: float = 0.0  # it moves players off a draining server that is no fuller than this
    spreads: bool = False  # or else it sends logins to the fullest server that has room


RIVALS = {
    "Agones-style buffer": [Buffer()],
    "Buffer with a scale-in delay": [Buffer(window=steps) for steps in (2, 3, 6, 12, 24)],
    "predict_linear with a buffer": [Buffer(trend=steps) for steps in (4, 12)],
}


def rival_bills(pool: SizedPool, scenario: Scenario, ours: Bill) -> dict[str, Bill]:
    """By policy. Each tuned one has the fewest server-hours at no more shortage and moves than ours."""
    peak = pool.bounded(math.ceil(pool.conditions.demand.max() / pool.conditions.capacity * pool.group))
    return {
        scenario.policy: bill_of(pool, _described(pool, scenario)),
        "Static peak capacity": bill_of(pool, Buffer(), (peak, peak)),
        **{name: _tuned(pool, rules, ours) for name, rules in RIVALS.items()},
    }


def bill_of(pool: SizedPool, rule: Buffer, bounds: tuple[int, int] | None = None) -> Bill:
    record, servers = pool.blank_record(), pool.first_servers()
    least, most = bounds or (pool.bounded(0), pool.bounded(1e9))
    _run(servers, pool.conditions, rule, least, most, record)
    return pool.bill(record)


def _described(pool: SizedPool, scenario: Scenario) -> Buffer:
    rule = Buffer(
        window=max(1, step_of(scenario.buffer_delay, pool.step)),
        spreads=scenario.buffer_routing == "spread" and not pool.settings.counts_sessions,
    )
    if scenario.buffer.endswith("%"):
        return rule._replace(share=float(scenario.buffer[:-1]) / 100)
    return rule._replace(seats=servers_of(scenario.buffer, 0) * pool.conditions.capacity / pool.group)


def _tuned(pool: SizedPool, rules: list[Buffer], ours: Bill) -> Bill:
    def best(trials: Iterable[_Trial]) -> _Trial:
        return min(trials, key=lambda trial: _rank(trial.bill, ours))

    found = best(_least_buffer(pool, rule, is_fixed, ours) for rule in rules for is_fixed in (False, True))
    for merge in MERGES if ours.moved else ():
        merging = _least_buffer(pool, found.rule._replace(merge=merge), found.is_fixed, ours)
        if merging.bill.moved > ours.moved:
            break
        found = best([found, merging])
    return found.bill


class _Trial(NamedTuple):
    rule: Buffer  # without its buffer
    is_fixed: bool
    bill: Bill


def _least_buffer(pool: SizedPool, rule: Buffer, is_fixed: bool, ours: Bill) -> _Trial:
    """The best that bisection finds of a relative buffer, or of a fixed one."""
    mean, low, high, bills = float(pool.conditions.demand.mean()), MIN_BUFFER, MAX_BUFFER, []
    for _ in range(HALVINGS):
        size = math.sqrt(low * high)
        bills.append(
            bill_of(pool, rule._replace(seats=size * mean) if is_fixed else rule._replace(share=size))
        )
        low, high = (low, size) if bills[-1].unserved <= ours.unserved else (size, high)
    return _Trial(rule, is_fixed, min(bills, key=lambda bill: _rank(bill, ours)))


def _rank(bill: Bill, ours: Bill) -> tuple[float, float]:
    return max(bill.unserved, ours.unserved), bill.server_hours


@compiled
def _run(servers: Array, pool: Conditions, rule: Buffer, least: int, most: int, record: Record) -> None:
    seen, size = np.empty(len(record.size)), len(servers)
    step = pool.times[1] - pool.times[0]
    for index in range(len(seen)):
        seen[index] = pool.demand[index]
        if index and not pool.reports_queue:
            seen[index] -= record.waiting[index - 1]
        if pool.applied[index]:
            load = _provided_for(seen[: index + 1], rule, pool.boot // step + 1)
            wanted = math.ceil((load * (1 + rule.share) + rule.seats) / pool.capacity - 1e-9)
            size = max(least, min(wanted, most))
        servers = resized(servers, size, pool, index)
        if rule.spreads:
            for server in servers:
                server["weight"] = pool.capacity - server["load"] * pool.staying
        if rule.merge:
            record.moved[index] = _merge(servers, pool, rule.merge, index)
        servers = played(servers, pool, index, record)


@compiled
def _provided_for(seen: Floats, rule: Buffer, ahead: int) -> float:
    load = 0.0
    for value in seen[-rule.window :]:
        load = max(load, value)
    if 0 < rule.trend <= len(seen):
        middle, mean, slope = (rule.trend - 1) / 2, 0.0, 0.0
        for at, value in enumerate(seen[-rule.trend :]):
            mean += value / rule.trend
            slope += value * (at - middle) * 12 / (rule.trend**3 - rule.trend)
        load = max(load, mean + slope * (middle + ahead))
    return load


@compiled
def _merge(servers: Array, pool: Conditions, fullest: float, index: int) -> float:
    """Move players from thin, draining servers to the fullest open ones, and count them."""
    moved, target = 0.0, 0
    for source in servers[::-1]:
        if source["draining"] and pool.empty <= source["load"] <= fullest * pool.capacity:
            leaving = pool.followed * source["load"]
            while leaving > 0 and target < len(servers):
                into = servers[target]
                is_open = not into["draining"] and into["ready_at"] <= pool.times[index]
                taken = min(leaving, pool.capacity - into["load"]) if is_open else 0.0
                source["load"], into["load"] = source["load"] - taken, into["load"] + taken
                moved, leaving = moved + taken, leaving - taken
                target += leaving > 0
    return moved
