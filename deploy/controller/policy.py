"""What to do to a Deployment, given the advice. It has no I/O and no clock.

A Deployment cannot be told which pod to remove. When its count falls, Kubernetes takes unready pods first,
and then those with the lowest deletion cost. So the count falls only when all of those are empty.
"""

from typing import NamedTuple

from .advice import FRESH_SECONDS, Advice


class Marks(NamedTuple):
    draining: bool = False  # it should get no logins
    leaving: bool = False  # it has the lowest deletion cost


class Pod(NamedTuple):
    is_running: bool  # if no container is, nobody can be playing there
    is_ready: bool
    marks: Marks = Marks()


class Workload(NamedTuple):
    replicas: int
    is_rolling_out: bool
    pods: dict[str, Pod]  # those that count towards the replicas, by name


class Changes(NamedTuple):
    replicas: int
    marks: dict[str, Marks]  # for the pods whose marks are wrong
    obstacle: str | None = None  # why the count cannot fall


class Policy:
    """It remembers only how long pods have been empty, so a restart can only delay a removal."""

    def __init__(self, empty_for: float) -> None:
        self._empty_for = empty_for
        self._empty_since: dict[str, float] = {}
        self._last_plan = 0.0

    def decide(self, workload: Workload, advice: Advice | None) -> Changes:
        """With no ground to shrink on, every pod stays and takes logins."""
        pods, size = workload.pods, advice.size if advice else 0
        if advice is None or not advice.may_shrink:
            self._empty_since = {}
            return Changes(max(workload.replicas, size), _wrong_marks(pods, set(), set()))

        stopped = [name for name, pod in sorted(pods.items()) if not pod.is_running]
        removable = list(dict.fromkeys(stopped + self._long_empty(pods, advice)))
        leaving = set(removable[: max(len(pods) - size, 0)])
        marks = _wrong_marks(pods, set(advice.drains), leaving)
        obstacle = _obstacle(workload, set(removable)) if leaving else _misnamed(pods, advice)
        # Kubernetes watches pods and counts apart, so marks get a round of their own to reach it first.
        if marks or obstacle or workload.is_rolling_out:
            return Changes(max(workload.replicas, size), marks, obstacle)
        return Changes(max(min(workload.replicas, len(pods) - len(leaving)), size), marks)

    def _long_empty(self, pods: dict[str, Pod], advice: Advice) -> list[str]:
        """Readings lag, and logins may be on their way, so one reading of zero proves little."""
        is_unbroken = 0 <= advice.time - self._last_plan <= FRESH_SECONDS
        earlier, self._last_plan = self._empty_since if is_unbroken else {}, advice.time
        self._empty_since = {
            name: earlier.get(name, advice.time)
            for name, pod in sorted(pods.items())
            if pod.marks.draining and advice.drains.get(name) == 0
        }
        return [name for name, since in self._empty_since.items() if advice.time - since >= self._empty_for]


def _wrong_marks(pods: dict[str, Pod], draining: set[str], leaving: set[str]) -> dict[str, Marks]:
    wanted = {name: Marks(name in draining, name in leaving) for name in pods}
    return {name: marks for name, marks in wanted.items() if marks != pods[name].marks}


def _obstacle(workload: Workload, removable: set[str]) -> str | None:
    if workload.is_rolling_out:
        return "a rollout is under way"
    for name, pod in sorted(workload.pods.items()):
        if not pod.is_ready and name not in removable:
            return f"{name} is not ready and may have players, and Kubernetes would remove it first"
    return None


def _misnamed(pods: dict[str, Pod], advice: Advice) -> str | None:
    if len(pods) > advice.size and advice.drains and pods.keys().isdisjoint(advice.drains):
        return f"loadsel would drain {min(advice.drains)!r}, and no pod has that name"
    return None
