"""Judges a plan against the pool it was made for, sharing none of the planner's logic."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from loadsel.balance.plan import Action, PoolPlan
from loadsel.balance.pool_state import BOOTING, DRAINING, PINNED, READY, PoolState


def faults(pool: PoolState, plan: PoolPlan, earlier: Sequence[PoolPlan] = ()) -> list[str]:
    """The rules that a plan breaks. `earlier` holds the pool's previous plans, oldest first."""
    rules = [*_size_rules(pool, plan, earlier), *_action_rules(pool, plan)]
    if plan.servers:
        rules += [
            *_admission_rules(pool, plan),
            *_move_rules(pool, plan),
            *_history_rules(pool, plan, earlier),
        ]
    return [rule for rule, holds in rules if not holds]


Rules = Iterator[tuple[str, object]]


def _size_rules(pool: PoolState, plan: PoolPlan, earlier: Sequence[PoolPlan]) -> Rules:
    settings, desired = pool.settings, plan.desired
    if desired is None:
        yield "only a sized pool drains", not plan.drains
        return
    busy = pool.count.load + pool.count.reserved if settings.counts_sessions else 0
    most = max(settings.max_servers or math.inf, math.ceil(busy))
    yield "a persistent pool has no size", settings.is_sized
    yield "the size is within its bounds", settings.min_servers <= desired <= most
    if desired < most and pool.capacity and not plan.paused:
        carried = desired * pool.capacity
        yield "the size covers the latest reading", carried >= pool.count.load * (1 - 1e-6)
    if settings.counts_sessions:
        yield "a session pool keeps servers ready", desired >= min(busy + settings.min_ready, most)
    if pool.blind and earlier:
        yield "a blind pool does not shrink", desired >= min(earlier[-1].desired or 0, most)


def _action_rules(pool: PoolState, plan: PoolPlan) -> Rules:
    yield "ids are distinct", len({action.id for action in plan.actions}) == len(plan.actions)
    yield (
        "actions are timed and explained",
        all(a.issued <= a.deadline <= a.expires and a.reason for a in plan.actions),
    )
    yield "a paused pool has no actions", not (plan.paused and plan.actions)
    yield "a blind pool neither moves nor drains", not (pool.blind and (plan.moves or plan.drains))
    yield "moves are allowed", pool.settings.moves or not plan.moves
    yield "drains are allowed", pool.settings.drains or not plan.drains


def _admission_rules(pool: PoolState, plan: PoolPlan) -> Rules:
    drained = np.isin(plan.servers, [drain.server or "" for drain in plan.drains])
    away = pool.silent | drained | (pool.state == DRAINING)
    if drained.any():
        yield "only removable servers drain", not (drained & (pool.silent | (pool.state != READY))).any()
        yield "drains leave the desired size", (~away).sum() >= (plan.desired or 0)
        yield "drains leave room for all", pool.limit[~away].sum() >= pool.count.load * (1 - 1e-6)
    if plan.admission is not None:
        closed = away | (pool.state == BOOTING) | ~(pool.load < pool.limit)
        yield "weights are shares", (plan.admission >= 0).all()
        yield "weights sum to 1", closed.all() or math.isclose(plan.admission.sum(), 1)
        yield "closed servers get no logins", not plan.admission[closed].any()


def _move_rules(pool: PoolState, plan: PoolPlan) -> Rules:
    position = {name: index for index, name in enumerate(plan.servers)}
    out, into = np.zeros((2, len(position)))
    for move in plan.moves:
        for name, counts in ((move.server, out), (move.destination, into)):
            if name in position:
                counts[position[name]] += move.amount
    after, drained = pool.load - out + into, np.isin(plan.servers, [d.server or "" for d in plan.drains])
    yield "players are conserved", out.sum() == into.sum() == sum(move.amount for move in plan.moves)
    yield (
        "only players who are there move",
        (out <= pool.load).all() and all(m.amount > 0 for m in plan.moves),
    )
    yield "destinations stay within their limits", (after <= pool.limit)[into > 0].all()
    yield "destinations are ready", not into[(pool.state != READY) | pool.silent | drained].any()
    yield "pinned and silent servers are left alone", not out[(pool.state == PINNED) | pool.silent].any()
    yield "no server both gives and takes", not (out * into).any()
    yield "balance is no worse", (np.fmax(after - pool.limit, 0) <= np.fmax(pool.load - pool.limit, 0)).all()


def _history_rules(pool: PoolState, plan: PoolPlan, earlier: Sequence[PoolPlan]) -> Rules:
    past: dict[str, Action] = {move.id: move for before in reversed(earlier) for move in before.moves}
    if not (new := [move for move in plan.moves if move.id not in past]):
        return
    now, settings = new[0].issued, pool.settings
    standing = [move for move in past.values() if now < move.expires]
    moved = sum(move.amount for move in [*new, *standing])
    resting = {name for move in standing for name in (move.server, move.destination)}
    routes = {
        (move.destination, move.server) for move in past.values() if now - move.issued < settings.session
    }
    yield "moves are within the budget", moved <= math.ceil(settings.move_budget * pool.count.load)
    yield "servers rest after a move", not any(move.server in resting for move in new)
    yield "nobody moves straight back", not any((move.server, move.destination) in routes for move in new)
