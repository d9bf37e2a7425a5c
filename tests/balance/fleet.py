"""A small fleet that follows its advice, a minute at a time. Those who find no seat are reported nowhere."""

import itertools
from datetime import UTC, datetime, timedelta

import numpy as np

from loadsel import Advisor

START = datetime(2026, 3, 2, 12, tzinfo=UTC)
CAPACITY, BOOT, DEMAND = 100, 5, 1850


class Fleet:
    def __init__(self, seed=0, **settings):
        self.advisor = Advisor(**{"capacity": CAPACITY, "boot": f"{BOOT}m"} | settings)
        self.random, self._numbers = np.random.default_rng(seed), itertools.count()
        self.minute, self.sent = 0, []
        self.ready_at = {self._name(): 0 for _ in range(20)}
        self.sizes, self.locked_out, self.notes = [], 0, set()
        self.advisor.observe([row for _ in range(180) for row in self._tick(DEMAND)])
        self.run(15)

    @property
    def now(self):
        return START + timedelta(minutes=self.minute)

    def run(self, minutes, demand=DEMAND, delivered=lambda sent: sent[-1]):
        """Keeps this run's sizes, notes and minutes of lockout. `delivered` picks from all reports so far."""
        self.sizes, self.locked_out, self.notes = [], 0, set()
        for _ in range(minutes):
            self._tick(demand)
            if rows := delivered(self.sent):
                self.advisor.observe(rows)
            [self.plan] = self.advisor.advise(self.now + timedelta(seconds=10)).plans
            self.sizes.append(self.plan.desired)
            self.notes |= {note.code for note in self.plan.notes}
            while len(self.ready_at) < self.plan.desired:
                self.ready_at[self._name()] = self.minute + BOOT
            while len(self.ready_at) > self.plan.desired:
                self.ready_at.popitem()
        return self

    def rename(self, count):
        """The oldest servers hand their players to new names."""
        for name in list(self.ready_at)[:count]:
            self.ready_at[self._name()] = self.ready_at.pop(name)

    def crash(self, count):
        for name in list(self.ready_at)[:count]:
            del self.ready_at[name]

    def _name(self):
        return f"s{next(self._numbers)}"

    def _tick(self, demand):
        self.minute += 1
        ready = {name for name, minute in self.ready_at.items() if minute <= self.minute}
        wanted = demand * self.random.normal(1, 0.003)
        self.locked_out += wanted > 1.01 * CAPACITY * len(ready)
        each = min(CAPACITY, wanted / len(ready))
        self.sent.append(
            [
                {"timestamp": self.now, "server": name}
                | (
                    {"players": each, "state": "ready"}
                    if name in ready
                    else {"players": 0, "state": "booting"}
                )
                for name in self.ready_at
            ]
        )
        return self.sent[-1]
