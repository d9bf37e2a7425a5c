"""Turns forecasts and the latest readings into a plan for each pool."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints, Mask, State
from loadsel.balance.action_log import ActionLog
from loadsel.balance.admission import Admission
from loadsel.balance.bounds import bounded, highest, lower_bounds
from loadsel.balance.drains import choose_drains, worth_emptying
from loadsel.balance.event_hold import launch_sizes
from loadsel.balance.learned_capacity import LearnedCapacity
from loadsel.balance.moves import move_reason, plan_moves
from loadsel.balance.packing import Packing
from loadsel.balance.plan import Breach, Controls, Leaver, Note, PoolPlan, Size
from loadsel.balance.pool_state import BOOTING, DRAINING, PoolState, PoolStates
from loadsel.balance.reasons import Reason
from loadsel.balance.sizing import Sizer, lead_steps
from loadsel.balance.warnings import (
    BreachPredictor,
    Limited,
    dropped_servers,
    limited_metrics,
    unreported_metrics,
)
from loadsel.calendar import Calendar, Occurrence
from loadsel.forecast.stream import Forecast, Forecasts, by_slot, growth
from loadsel.telemetry.demand import Cause
from loadsel.telemetry.history import History
from loadsel.telemetry.metric_names import LOAD
from loadsel.times import HOUR, format_duration
from loadsel.wording import counted, format_number


class Prospects(NamedTuple):
    """What lies ahead for single servers, worked out once for the whole fleet."""

    warnings: dict[str, list[Breach]]  # by pool
    growth: Floats  # of load, by slot
    pool_growth: Floats  # likewise, of pools' totals
    pool_rise: Floats  # the most by which a total is forecast to rise within an hour
    dropped: dict[int, float]  # the earlier load, by slot


class Planner:
    """Holds the controls, the action log and what each pool has taught it. Every plan passes the checker."""

    def __init__(self, history: History) -> None:
        self.controls = Controls()
        self.action_log = ActionLog()
        self.learned_capacity = LearnedCapacity(history)
        self.pools: list[PoolState] = []  # as the last plan saw them
        self.limited: list[Limited] = []  # likewise
        self._history, self._step = history, history.settings.step
        self._pool_states = PoolStates(history)
        self._breach_predictor = BreachPredictor(history)
        self._admission, self._packing = Admission(self._step), Packing()
        self._sizers: dict[str, Sizer] = {}

    def observe(self, totals: Forecast) -> None:
        """Take in each forecast of the pools' totals, in order, whether or not a plan is made from it."""
        self._pool_states.look_again()
        for row, slot in enumerate(totals.slots.tolist()):
            name = self._history.index.names[slot]
            settings = self._history.settings.pool(name)
            if settings.is_sized:
                lead = slice(lead_steps(settings, self._step))
                median, upper = totals.median[row, lead], totals.upper[row, lead]
                self._sizer(name).observe(totals.origin, settings, totals.observed[row], median, upper)

    def plan(self, now: int, forecasts: Forecasts, calendar: Calendar) -> list[PoolPlan]:
        step = forecasts.servers.origin // self._step + 1  # the one that is open
        self.learned_capacity.learn(step - 1)
        self.pools = list(
            self._pool_states.pools(now, step, self.learned_capacity.by_slot(), self.controls.pins)
        )
        self.limited = limited_metrics(self._history, self.pools, forecasts)
        prospects = Prospects(
            self._breach_predictor.warnings(now, self.limited),
            growth(forecasts.servers, len(self._history.index), self._admission.window),
            growth(forecasts.pools, len(self._history.index), self._admission.window),
            _rise(forecasts.pools, len(self._history.index)),
            dropped_servers(self._history, step, self.pools),
        )
        floors = self.controls.floors_at(now, self._history.settings)
        heard = {pool.name for pool in self.pools}
        events = {name: self._events(now, name, calendar) for name in {*heard, *floors, *calendar.pools}}
        plans = [
            self._plan_pool(now, pool, floors.get(pool.name, 0), events[pool.name], prospects)
            for pool in self.pools
        ]
        for name in sorted(events.keys() - heard):
            launches = launch_sizes(now, self._history.settings.pool(name), events[name])
            if name in floors or launches:
                plans.append(self._plan_unheard(now, name, floors.get(name, 0), launches))
        self.action_log.close(
            [action for plan in plans for action in plan.actions], {plan.pool for plan in plans}
        )
        return plans

    def clear(self, slots: Ints) -> None:
        """Forget the servers and pools that the store has forgotten."""
        self._pool_states.clear(slots)
        self.learned_capacity.clear(slots)
        self._packing.clear(slots)
        if len(slots):
            pools = set(self._history.index.pools)
            self._admission.keep_only(pools)
            self._sizers = {name: sizer for name, sizer in self._sizers.items() if name in pools}

    def state(self) -> State:
        return {
            "controls": self.controls.state(),
            "ledger": self.action_log.state(),
            "head_counts": self.learned_capacity.state(),
            "sized": list(self._sizers),  # names are users' text, so they are values and never keys
            "sizers": {str(number): sizer.state() for number, sizer in enumerate(self._sizers.values())},
        }

    def restore(self, state: State) -> None:
        self.controls = Controls.restored(state["controls"])
        self.action_log.restore(state["ledger"])
        self.learned_capacity.restore(state["head_counts"])
        self._sizers = {
            name: Sizer.restored(self._step, state["sizers"][str(number)])
            for number, name in enumerate(state["sized"])
        }

    def _sizer(self, pool: str) -> Sizer:
        if pool not in self._sizers:
            self._sizers[pool] = Sizer(self._step)
        return self._sizers[pool]

    def _events(self, now: int, pool: str, calendar: Calendar) -> list[Occurrence]:
        """Those under way, or so near that their servers must be ordered."""
        if not calendar.events:
            return []
        lead = lead_steps(self._history.settings.pool(pool), self._step) * self._step
        return calendar.timetable(pool, now).between(now, now + lead)

    def _plan_pool(
        self, now: int, pool: PoolState, floor: int, events: list[Occurrence], prospects: Prospects
    ) -> PoolPlan:
        paused = self.controls.pauses(pool.name)
        plan = PoolPlan(pool.name, pool.blind, paused, current=pool.count.servers, capacity=pool.capacity)
        plan = replace(plan, load=pool.reported, demand=pool.estimate.demand, notes=list(_demand_notes(pool)))
        plan = replace(plan, draining=int((pool.state == DRAINING).sum()))
        if paused:
            plan.notes.append(Note("paused", "The operator has paused the advice."))
        if not pool.capacity:
            plan.notes.append(Note("no_capacity", "No capacity is set, and no head count is learned yet."))
            plan = self._with_floor(now, pool, plan, floor) if floor else plan
        elif pool.settings.is_sized:
            plan = self._with_size(now, pool, plan, floor, events)
        plan.notes.extend(self._server_notes(pool, prospects))
        for metric in unreported_metrics(pool, self.limited):
            plan.notes.append(Note("no_metric", f"No server reports {metric}, so its limit is not watched."))
        return self._with_servers(now, pool, plan, prospects) if pool.has_servers else plan

    def _plan_unheard(self, now: int, name: str, floor: int, launches: list[Size]) -> PoolPlan:
        notes = [Note("learning", "The pool has sent no load yet, so only its floors and events are known.")]
        plan = PoolPlan(name, blind=False, paused=self.controls.pauses(name), notes=notes)
        return self._with_floor(
            now, PoolState(name, self._history.settings.pool(name)), plan, floor, *launches
        )

    def _with_floor(self, now: int, pool: PoolState, plan: PoolPlan, floor: int, *others: Size) -> PoolPlan:
        """The size of a pool whose need cannot be worked out."""
        sizes = lower_bounds(pool.settings, pool.count, pool.pinned, floor)
        size = bounded(
            pool.settings, pool.count, highest([*sizes, *others, Size.of(plan.current or 0, "no_capacity")])
        )
        if size.servers > (plan.current or 0) and not plan.paused:
            plan.actions.append(self.action_log.issue(now, pool, "scale", *size, within=0))
        return replace(plan, size=size)

    def _with_size(
        self, now: int, pool: PoolState, plan: PoolPlan, floor: int, events: list[Occurrence]
    ) -> PoolPlan:
        sizer = self._sizer(pool.name)
        before = sizer.last if plan.current is None else plan.current
        desired, reason = size = sizer.size(now, pool, floor, events, plan.paused)
        if reason.rule == "max_servers":
            plan.notes.append(Note("at_max", reason.text()))
        if plan.paused and not plan.blind:
            need, kept = sizer.needed(now, pool), min(desired, plan.current or desired)
            if need.servers > kept:
                text = f"{need.reason.text()} The pause keeps it at {counted(kept, 'server')}."
                plan.notes.append(Note("held_back", text))
        if sizer.is_learning:
            plan.notes.append(Note("learning", "The pool will not shrink until it has more history."))
        only_holds = plan.blind and desired < (plan.current or 0)
        if desired != plan.current and not plan.paused and not only_holds:
            within = 0 if desired > (before or 0) else None
            plan.actions.append(self.action_log.issue(now, pool, "scale", desired, reason, within=within))
        return replace(plan, size=size)

    def _server_notes(self, pool: PoolState, prospects: Prospects) -> Iterator[Note]:
        names = self._history.index.names
        if pool.settings.counts_sessions:
            return
        for name in (names[slot] for slot in pool.slots[pool.silent]):
            yield Note("silent", f"{name} has missed its reports of load.", name)
        if prospects.dropped and pool.estimate.cause != Cause.OUTAGE:  # an outage has one note for the pool
            for slot, load in zip(pool.slots.tolist(), pool.load.tolist(), strict=True):
                if slot in prospects.dropped and not self.action_log.is_draining(pool.name, names[slot]):
                    fall = f"from {format_number(prospects.dropped[slot])} to {format_number(load)}"
                    yield Note("load_drop", f"{names[slot]} fell suddenly {fall}.", names[slot])
        if pool.has_servers and (pool.capacities > 0).any():
            unknown = pool.slots[np.isnan(pool.own_limit) & (pool.state != BOOTING)]
            for name in (names[slot] for slot in unknown):
                yield Note("unknown_capacity", f"{name} reports no capacity, and none is set for it.", name)

    def _with_servers(self, now: int, pool: PoolState, plan: PoolPlan, prospects: Prospects) -> PoolPlan:
        names = [self._history.index.names[slot] for slot in pool.slots.tolist()]
        plan = replace(
            plan, servers=names, limits=pool.own_limit, warnings=prospects.warnings.get(pool.name, [])
        )
        if not pool.capacity:
            return plan
        may_act = not plan.blind and not plan.paused
        to_drain = self._drain(now, pool, plan) if may_act else np.zeros(len(names), bool)
        leaving = to_drain | (pool.state == DRAINING)
        plan.leaving.extend(self._leavers(pool, names, leaving))
        slot, growth = self._history.index.pools[pool.name], prospects.growth[pool.slots]
        if pool.settings.packs:  # a packed server's own trend only reflects the logins that it was sent
            rise, growth = prospects.pool_growth[slot] / self._admission.window, np.zeros_like(growth)
            is_warned = np.isin(names, [breach.server for breach in plan.warnings])
            plan = replace(
                plan, admission=self._packing.weights(now, pool, to_drain, is_warned, rise), packed=True
            )
        elif pool.settings.steers_logins:
            plan = replace(plan, admission=self._admission.weights(now, pool, to_drain, growth))
        if plan.admission is not None and not plan.admission.any() and pool.reported is not None:
            plan.notes.append(Note("no_room", "No server can take logins."))
        if may_act and pool.settings.moves:
            to_empty = worth_emptying(pool, leaving, pool.estimate.demand + prospects.pool_rise[slot])
            self._move(now, pool, plan, pool.load + np.maximum(growth, 0), leaving, to_empty)
        return plan

    def _drain(self, now: int, pool: PoolState, plan: PoolPlan) -> Mask:
        if plan.desired is None or not pool.settings.drains:
            return np.zeros(len(pool.slots), bool)
        demand, names = self._sizer(pool.name).demand(now, pool), plan.servers
        drain = choose_drains(
            pool, plan.desired, demand, lambda i: self.action_log.is_draining(pool.name, names[i])
        )
        for i in np.flatnonzero(drain):
            reason = Reason("surplus", {"servers": plan.desired, "load": pool.load[i]})
            plan.actions.append(
                self.action_log.issue(now, pool, "drain", round(pool.load[i]), reason, server=names[i])
            )
        return drain

    def _leavers(self, pool: PoolState, names: list[str], leaving: Mask) -> Iterator[Leaver]:
        read_at = self._history.latest.time[LOAD][pool.slots]
        for i in np.flatnonzero(leaving & ~pool.silent).tolist():
            yield Leaver(names[i], bool(pool.state[i] == DRAINING), float(pool.load[i]), int(read_at[i]))

    def _move(
        self, now: int, pool: PoolState, plan: PoolPlan, expected: Floats, leaving: Mask, to_empty: Mask
    ) -> None:
        names = plan.servers
        moves = plan_moves(
            now, pool, names, expected, leaving, to_empty, self.action_log.recent_moves(now, pool)
        )
        for (source, destination), players in moves.players.items():
            reason = move_reason(pool.load[source], pool.limit[source], expected[source])
            rise, room = expected[source] - pool.load[source], max(pool.limit[source] - pool.load[source], 0)
            within = int(self._admission.window * room / rise) if room < rise else None if room else 0
            route = {"server": names[source], "destination": names[destination]}
            plan.actions.append(
                self.action_log.issue(now, pool, "move", players, reason, within=within, **route)
            )
        for source, players in moves.unplaced.items():
            text = f"An excess of {counted(players, 'player')} on {names[source]} fits nowhere."
            plan.notes.append(Note("fits_nowhere", text, names[source]))


def _rise(forecast: Forecast, slots: int) -> Floats:
    observed, median, _ = by_slot(forecast, slots)
    return np.asarray(
        np.fmax.reduce(median[:, forecast.horizons <= HOUR] - observed[:, None], axis=1, initial=0)
    )


def _demand_notes(pool: PoolState) -> Iterator[Note]:
    if pool.reported is None:
        yield Note("blind", "Nothing in the pool is reporting its load, so it will not shrink.")
    elif pool.blind:
        silent = f"{pool.silent.sum():,} of {len(pool.silent):,} servers"
        yield Note("blind", f"Over half of the pool's load is silent, on {silent}, so it will not shrink.")
    elif pool.estimate.cause == Cause.OUTAGE:
        load, expected = map(format_number, (pool.reported, pool.estimate.demand))
        longest = format_duration(pool.settings.max_hold)
        text = (
            f"Load is {load} where {expected} was expected. For up to {longest}, that is taken for an outage."
        )
        yield Note("load_drop", text)
