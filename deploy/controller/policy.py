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
        pods = workload.pods
        if advice is None or not advice.may_shrink:
            self._empty_since = {}
            wanted = _wanted(pods, advice) if advice else 0
            return Changes(max(workload.replicas, wanted), _wrong_marks(pods, set(), set()))

        stopped = [name for name, pod in sorted(pods.items()) if not pod.is_running]
        removable = list(dict.fromkeys(stopped + self._long_empty(pods, advice)))
        wanted, closed = _wanted(pods, advice), _closed(pods, advice)
        surplus = max(len(pods) - len(closed) - advice.size, 0)
        leaving = set([name for name in removable if name not in closed][:surplus])
        if leaving.issuperset(stopped):  # or Kubernetes would take a replacement that has yet to start
            leaving |= closed.intersection(removable)
        marks = _wrong_marks(pods, set(advice.drains), leaving)
        obstacle = _obstacle(workload, set(removable)) if leaving else _misnamed(pods, advice)
        # Kubernetes watches pods and counts apart, so marks get a round of their own to reach it first.
        if marks or obstacle or workload.is_rolling_out:
            return Changes(max(workload.replicas, wanted), marks, obstacle)
        # A closed pod can be replaced only after the count has fallen to remove it.
        least = wanted - len(leaving & closed)
        return Changes(max(min(workload.replicas, len(pods) - len(leaving)), least), marks)

    def _long_empty(self, pods: dict[str, Pod], advice: Advice) -> list[str]:
        """Logins may be on their way, so it takes a reading of zero that was made after the wait."""
        is_unbroken = 0 <= advice.time - self._last_plan <= FRESH_SECONDS
        earlier, self._last_plan = self._empty_since if is_unbroken else {}, advice.time
        self._empty_since = {
            name: earlier.get(name, advice.time)
            for name, leaver in sorted(advice.drains.items())
            if name in pods and pods[name].marks.draining and leaver.load == 0
        }
        since = self._empty_since
        return [name for name in since if advice.drains[name].time - since[name] >= self._empty_for]


def _closed(pods: dict[str, Pod], advice: Advice) -> set[str]:
    """The running pods that say that they are draining. The advised size leaves them out."""
    closed = {name for name, leaver in advice.drains.items() if leaver.is_closed}
    return {name for name in closed & pods.keys() if pods[name].is_running}


def _wanted(pods: dict[str, Pod], advice: Advice) -> int:
    """Empty closed pods add nothing, or a Deployment whose new pods start closed would grow without end."""
    return advice.size + sum(advice.drains[name].load > 0 for name in _closed(pods, advice))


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
