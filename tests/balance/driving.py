"""An engine that is fed and planned one minute at a time."""

from dataclasses import replace

from loadsel.advisor import Advisor
from loadsel.balance.checker import faults
from loadsel.telemetry.batch import STATES
from loadsel.times import MINUTE
from tests.support import MONDAY, readings, settings


class Game:
    """Every plan goes through the checker."""

    def __init__(self, **values):
        self.advisor = Advisor(settings(**{"step": "1m", "horizon": ["10m"], "capacity": 100} | values))
        self.now, self.plans = MONDAY, []

    def say(self, metric, **by_server):
        """Add readings to the coming minute."""
        values = {name: STATES.index(v) if metric == "state" else v for name, v in by_server.items()}
        self.advisor.ingest(readings(self.now + MINUTE, metric, **values))

    def play(self, minutes=1, **loads):
        for _ in range(minutes):
            if loads:
                self.say("players", **loads)
            self.now += MINUTE
            self.snapshot = self.advisor.cycle(self.now + self.advisor.grace)
            [pool], [plan] = self.advisor._planner.pools, self.snapshot.plans
            assert faults(pool, plan, self.plans) == []
            self.plans.append(plan)
        return plan

    def control(self, **changes):
        self.advisor.controls = replace(self.advisor.controls, **changes)


def weights(plan):
    return dict(zip(plan.servers, plan.admission, strict=True))


def moves(plan):
    return [(move.server, move.destination, move.amount) for move in plan.moves]


def notes(plan):
    return {(note.code, note.server) for note in plan.notes}
