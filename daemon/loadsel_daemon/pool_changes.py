"""Pools come and go while the daemon runs. Controls follow their servers, and unused settings are logged."""

import logging
from collections import Counter
from dataclasses import replace
from math import ceil

from loadsel.advisor import Advisor
from loadsel.balance.plan import Controls
from loadsel.telemetry.validation import pool_faults
from loadsel.wording import listed, printable
from loadsel_daemon.state.members import Members

PATIENCE = 3  # steps, for every server to have reported

log = logging.getLogger("loadsel")


class PoolChanges:
    """Remembers the servers of each pool that has controls. Only the holder of the advisor may use it."""

    def __init__(self, advisor: Advisor, members: Members) -> None:
        self._advisor, self._patience = advisor, PATIENCE * advisor.settings.step
        self.members = members  # of the pools with controls, with those that have moved
        self._first_move: dict[str, int] = {}
        self._first_heard: int | None = None
        self.faults: list[str] = []  # settings that name what no source has sent

    def hand_controls_on(self, now: int) -> bool:
        """Give the controls of a pool whose servers have all moved to their new pools. Says if any were."""
        advisor, before = self._advisor, self._advisor.controls
        controlled = {floor.pool for floor in before.floors if floor.end > now}
        controlled.update(filter(None, [*before.paused, *(event.pool for event in before.events)]))
        controlled -= advisor.settings.pools.keys()  # these exist even when they are empty
        whereabouts = advisor.whereabouts() if controlled else {}
        self.members = {
            pool: self.members.get(pool, set()) & whereabouts.keys() for pool in sorted(controlled)
        }
        for server, (pool, _) in whereabouts.items():
            self.members.get(pool, set()).add(server)
        first_move, self._first_move = self._first_move, {}
        for pool, members in self.members.items():
            places = [whereabouts[server] for server in members]
            if heirs := Counter(other for other, _ in places if other != pool):
                since = self._first_move[pool] = first_move.get(pool, now)
                stayers = [max(heard, since) for other, heard in places if other == pool]
                if all(now - heard > self._patience for heard in stayers):
                    advisor.controls = _handed_on(advisor.controls, pool, heirs)
                    names = printable(pool), printable(listed(sorted(heirs)))
                    log.warning("The servers of pool %s have moved to %s, and so have its controls.", *names)
        return advisor.controls != before

    def check_settings(self, now: int) -> None:
        """Log the settings that match no pool. It is no error, as the pool may yet appear."""
        if not (pools := self._advisor.pools):
            return
        self._first_heard = self._first_heard or now
        if now - self._first_heard >= self._advisor.settings.step:
            faults = pool_faults(pools, self._advisor.settings)  # their wording changes as pools come
            if unheard := sorted(self._advisor.settings.pools.keys() - {*pools}):
                faults.append(
                    f"pools: nothing has reported in {listed(unheard)}; check the name and the senders"
                )
            for fault in faults if len(faults) > len(self.faults) else ():
                log.warning("%s", printable(fault))
            self.faults = faults


def _handed_on(controls: Controls, pool: str, heirs: Counter[str]) -> Controls:
    """A pause or an event applies to each new pool. A floor or a peak is split as the servers were."""
    floors = [floor for floor in controls.floors if floor.pool != pool]
    floors += [
        floor._replace(pool=heir, servers=ceil(floor.servers * servers / heirs.total()))
        for floor in controls.floors
        if floor.pool == pool
        for heir, servers in sorted(heirs.items())
    ]
    events = [event for event in controls.events if event.pool != pool]
    events += [
        event.model_copy(update={"pool": heir, "peak": event.peak and event.peak * servers / heirs.total()})
        for event in controls.events
        if event.pool == pool
        for heir, servers in sorted(heirs.items())
    ]
    paused = controls.paused - {pool} | set(heirs) if pool in controls.paused else controls.paused
    return replace(controls, floors=tuple(floors), events=tuple(events), paused=paused)
