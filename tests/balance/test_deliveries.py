"""Silence is judged by when reports arrive."""

import pytest

from loadsel import Advisor
from loadsel.times import HOUR, MINUTE, SECOND
from tests.support import MONDAY, readings

EVERY = 15 * SECOND


def plans(sent_at, minutes=40, **settings):
    """The plans of the second half. `sent_at` gives each server's sample times that arrive by a moment."""
    advisor, found = Advisor(**{"capacity": 100} | settings), []
    for now in range(MONDAY + EVERY, MONDAY + minutes * MINUTE, EVERY):
        for server, times in sent_at(now).items():
            for time in times:
                advisor.ingest(readings(time, **{server: 60}))
        found += advisor.cycle(now + SECOND).plans
    return found[len(found) // 2 :]


def flushed(now):
    return [] if now % MINUTE else range(now - MINUTE + EVERY, now + 1, EVERY)


@pytest.mark.parametrize(
    ("sent_at", "load"),
    [
        (lambda now: {name: [now - 45 * SECOND] for name in "abcd"}, 240),
        (lambda now: {name: flushed(now) for name in "abcd"}, 240),
        (lambda now: {"a": [] if now % MINUTE else [now - 2 * SECOND, now]}, 60),
        (lambda now: {name: [now - HOUR * (name in "abcd")] for name in "abcdefghij"}, 600),
    ],
    ids=["late", "flushed once a minute", "two senders", "slow clocks"],
)
def test_a_steady_way_of_delivering_hides_nobody(sent_at, load):
    for plan in plans(sent_at):
        assert (plan.blind, plan.load) == (False, load)
        assert plan.admission.all()
        assert load / 100 <= plan.desired <= len(plan.servers)


def test_a_pool_with_no_capacity_is_reported_silent():
    for plan in plans(lambda now: {"a": [now] * (now < MONDAY + 10 * MINUTE)}, capacity=None):
        assert (plan.blind, plan.load) == (True, None)
        assert ("silent", "a") in {(note.code, note.server) for note in plan.notes}
