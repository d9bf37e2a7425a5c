"""Sends logins where loadsel advises, and to the least loaded server when there is no fresh advice.

Copy this file into a login service, or port it. It needs only the standard library.
"""

import json
import logging
import random
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any, NamedTuple

FRESH_SECONDS = 60  # four missed plans
POLL_SECONDS = 5

log = logging.getLogger(__name__)


class Server(NamedTuple):
    """What the login service itself knows, which is newer than any plan and outlasts loadsel."""

    players: float
    capacity: float


class _Plan(NamedTuple):
    weights: dict[str, float]
    to_fill: frozenset[str] = frozenset()  # in a packed pool, the servers that may be filled next


class _Advice(NamedTuple):
    plans: dict[str, _Plan]  # by pool
    expires: float


def _read_plan(plan: dict[str, Any]) -> _Plan:
    weights = plan["admission"]
    if not (plan.get("packed") and any(weights.values())):
        return _Plan(weights)
    drains = [action for action in plan["actions"] if action["kind"] == "drain"]
    avoided = {each["server"] for each in drains + plan["warnings"] + plan["notes"]}
    return _Plan(weights, frozenset(weights) - avoided)


class LoginRouter:
    def __init__(
        self, url: str, token: str | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._request = urllib.request.Request(f"{url.rstrip('/')}/v1/actions")
        if token:
            self._request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
        self._clock = clock
        self._advice = _Advice({}, clock())

    def choose(self, pool: str, servers: Mapping[str, Server]) -> str | None:
        """One of `servers`, which are those open to logins, or None if all are full. Never waits."""
        fullness = {name: players / most for name, (players, most) in servers.items() if players < most}
        advice = self._advice
        plan = (advice.plans if self._clock() < advice.expires else {}).get(pool, _Plan({}))
        weights = [plan.weights.get(name, 0) for name in fullness]
        if any(weights):
            return random.choices(list(fullness), weights)[0]
        # The advised servers have filled since the plan. A packed pool goes on packing.
        if to_fill := [name for name in fullness if name in plan.to_fill]:
            return max(to_fill, key=fullness.__getitem__)
        return min(fullness, key=fullness.__getitem__, default=None)

    def refresh(self) -> None:
        """Fetch the latest weights. If that fails, the last ones stand until they expire."""
        try:
            with urllib.request.urlopen(self._request, timeout=POLL_SECONDS) as response:
                plans, answered = json.load(response), parsedate_to_datetime(response.headers["Date"])
            # A stuck daemon still serves its last plan. Both times are its own, so clocks need not agree.
            age = (answered - datetime.fromisoformat(plans["time"])).total_seconds()
            by_pool = {pool: _read_plan(plan) for pool, plan in plans["pools"].items()}
        except (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError) as error:
            log.warning("No advice from loadsel: %s", error)
        else:
            self._advice = _Advice(by_pool, self._clock() + FRESH_SECONDS - max(age, 0))

    @contextmanager
    def polling(self) -> Iterator[None]:
        """Refresh now, and then in the background for as long as the context is open."""
        stopped = threading.Event()

        def poll() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.refresh()

        self.refresh()
        threading.Thread(target=poll, name="loadsel", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()
