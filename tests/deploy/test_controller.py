"""The controller's decisions. `make test-real` runs it against Kubernetes."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deploy.controller.advice import FRESH_SECONDS, Advice, Leaver, NoAdviceError, fetch_advice
from deploy.controller.policy import Marks, Pod, Policy, Workload
from loadsel.times import SECOND, format_time
from tests.deploy.parts import TOKEN
from tests.sources.senders import dead_address, http_server
from tests.support import eventually

EMPTY_FOR, ROUND = 30, 15
OPEN = Leaver(0, 0, is_closed=False)
READY, UNREADY, PENDING = Pod(True, True), Pod(True, False), Pod(False, False)


class Cluster:
    """Applies changes as Kubernetes does. Of two pods that it ranks alike, it removes the last by name."""

    def __init__(self, **pods):
        self.pods, self.is_rolling_out = pods, False
        self.policy, self.now = Policy(EMPTY_FOR), 0

    def play(self, advice, rounds=1, read_at=None):
        for _ in range(rounds):
            self.now += ROUND
            workload = Workload(len(self.pods), self.is_rolling_out, self.pods)
            self.changes = self.policy.decide(workload, advice and dated(advice, self.now, read_at))
            self.scale(self.changes.replicas)
            for name, marks in self.changes.marks.items():
                self.pods[name] = self.pods[name]._replace(marks=marks)
        return self

    def scale(self, replicas):
        def will_to_stay(name):
            pod = self.pods[name]
            return pod.is_running, pod.is_ready, not pod.marks.leaving

        staying = sorted(sorted(self.pods), key=will_to_stay, reverse=True)[:replicas]
        new = {f"new-{self.now}-{number}": PENDING for number in range(replicas - len(staying))}
        self.pods = {name: self.pods[name] for name in sorted(staying)} | new

    @property
    def marks(self):
        return {name: pod.marks for name, pod in self.pods.items() if any(pod.marks)}


def advised(size, may_shrink=True, closed="", **drains):
    leavers = {name: Leaver(load, 0, name in closed) for name, load in drains.items()}
    return Advice(0, size, may_shrink, leavers)


def dated(advice, now, read_at=None):
    drains = {name: leaver._replace(time=read_at or now) for name, leaver in advice.drains.items()}
    return advice._replace(time=now, drains=drains)


@pytest.fixture
def cluster():
    return Cluster(a=READY, b=READY, c=READY)


def test_a_drained_pod_is_labelled_at_once_and_removed_once_it_has_stayed_empty(cluster):
    assert cluster.play(advised(2, a=4), rounds=20).marks == {"a": Marks(draining=True)}
    assert cluster.play(advised(2, a=0), rounds=3).marks == {"a": Marks(draining=True, leaving=True)}
    assert [*cluster.play(advised(2, a=0), rounds=5).pods] == ["b", "c"]


@pytest.mark.parametrize("upset", [advised(2, a=1), advised(2), advised(2, may_shrink=False, a=0), None])
def test_the_wait_begins_again_after_a_login_silence_or_lost_advice(cluster, upset):
    assert cluster.play(advised(2, a=0), rounds=4).marks["a"].leaving
    assert not cluster.play(upset).pods["a"].marks.leaving
    assert len(cluster.play(advised(2, a=0), rounds=3).pods) == 3
    assert len(cluster.play(advised(2, a=0), rounds=2).pods) == 2


def test_one_reading_of_zero_that_is_never_renewed_removes_nothing(cluster):
    assert len(cluster.play(advised(2, a=0), rounds=20, read_at=ROUND).pods) == 3
    assert [*cluster.play(advised(2, a=0), rounds=2).pods] == ["b", "c"]


def test_a_pod_that_reports_draining_goes_once_it_is_empty(cluster):
    assert cluster.play(advised(2, closed="a", a=4), rounds=10).marks == {"a": Marks(draining=True)}
    assert [*cluster.play(advised(2, closed="a", a=0), rounds=10).pods] == ["b", "c"]


def test_a_needed_pod_that_reports_draining_waits_for_its_replacement(cluster):
    [new] = cluster.play(advised(3, closed="a", a=4), rounds=10).pods.keys() - {*"abc"}
    assert [*cluster.play(advised(3, closed="a", a=0), rounds=10).pods] == ["a", "b", "c", new]
    cluster.pods[new] = READY
    assert [*cluster.play(advised(3, closed="a", a=0), rounds=10).pods] == ["b", "c", new]


def test_empty_pods_that_report_draining_are_replaced_without_growth(cluster):
    cluster.play(advised(3, closed="abc", a=0, b=0, c=0), rounds=10)
    assert list(cluster.pods.values()) == [PENDING] * 3


@pytest.mark.parametrize("jump", [-ROUND, 10 * FRESH_SECONDS, -10 * FRESH_SECONDS])
def test_only_plans_that_were_seen_count_towards_the_wait(cluster, jump):
    cluster.play(advised(2, a=0), rounds=2)
    for _ in range(10):
        cluster.now += jump
        assert len(cluster.play(advised(2, a=0)).pods) == 3


@pytest.mark.parametrize(("advice", "size"), [(None, 3), (advised(1, False, a=0), 3), (advised(5, False), 5)])
def test_with_no_ground_to_shrink_on_every_pod_returns_to_service(cluster, advice, size):
    cluster.play(advised(1, a=0, b=0), rounds=4).play(advice, rounds=10)
    assert (len(cluster.pods), cluster.marks) == (size, {})


def test_pods_that_never_started_go_without_a_drain(cluster):
    assert len(cluster.play(advised(6), rounds=5).pods) == 6
    assert [*cluster.play(advised(1), rounds=5).pods] == ["a", "b", "c"]


def test_an_unready_pod_holds_up_removals_unless_it_is_empty_too():
    cluster = Cluster(a=READY, b=UNREADY, c=READY)
    assert len(cluster.play(advised(1, a=0, b=7), rounds=10).pods) == 3
    assert "b is not ready" in cluster.changes.obstacle
    assert [*cluster.play(advised(1, a=0, b=0), rounds=4).pods] == ["c"]


def test_a_rollout_holds_up_removals_but_not_growth(cluster):
    cluster.is_rolling_out = True
    assert len(cluster.play(advised(2, a=0), rounds=10).pods) == 3
    assert len(cluster.play(advised(4)).pods) == 4


def test_servers_that_are_not_named_as_their_pods_are_pointed_out(cluster):
    cluster.play(advised(2, **{"10.0.0.7:9940": 0}), rounds=10)
    assert len(cluster.pods) == 3
    assert "no pod has that name" in cluster.changes.obstacle


def test_a_count_that_kubernetes_has_yet_to_reach_is_not_lowered_twice(cluster):
    cluster.play(advised(1, a=0, b=3), rounds=4)
    advice = dated(advised(1, a=0, b=3), cluster.now)
    decided = [cluster.policy.decide(Workload(count, False, cluster.pods), advice) for count in (3, 2)]
    assert [changes.replicas for changes in decided] == [2, 2]


names = st.sampled_from("abcde")
any_advice = st.builds(
    Advice,
    time=st.just(0),
    size=st.integers(0, 6),
    may_shrink=st.sampled_from([True, True, False]),
    drains=st.dictionaries(names, st.builds(Leaver, st.sampled_from([0, 0, 1]), st.just(0), st.booleans())),
)
spells = st.tuples(
    st.one_of(any_advice, any_advice, st.none()),
    st.integers(1, 6),
    st.dictionaries(names, st.sampled_from([READY, UNREADY, PENDING]), max_size=2),
)


@settings(max_examples=200)
@given(st.lists(spells, min_size=4, max_size=10))
def test_no_pod_that_may_have_players_is_ever_removed(spells):
    cluster = Cluster(**dict.fromkeys("abcde", READY))
    for advice, rounds, states in spells:
        for name in states.keys() & cluster.pods.keys():
            cluster.pods[name] = states[name]._replace(marks=cluster.pods[name].marks)
        for _ in range(rounds):
            before = cluster.pods.copy()
            for name in before.keys() - cluster.play(advice).pods.keys():
                assert advice and advice.may_shrink
                assert not before[name].is_running or advice.drains[name].load == 0
            closed = [name for name in before if advice and advice.drains.get(name, OPEN).is_closed]
            assert len(cluster.pods) >= (advice.size - len(closed) if advice else len(before))


def plans(age=0, notes=(), desired=2):
    leaving = [{"server": "a", "is_draining": True, "load": 4, "time": format_time(9 * SECOND)}]
    plan = {"desired": desired, "leaving": leaving, "notes": [{"code": code} for code in notes]}
    return {"time": format_time(int(time.time() - age) * SECOND), "pools": {"eu": plan}}


def fetched(answer, pool="eu"):
    with http_server(lambda request: answer) as address:
        return fetch_advice(f"http://{address}", None, pool)


@pytest.mark.parametrize("note", ["blind", "learning", "no_capacity", "paused", "silent"])
def test_notes_say_whether_a_pool_may_shrink(note):
    assert fetched(plans(notes=[note]))[1:] == (2, note == "silent", {"a": Leaver(4, 9, True)})


@pytest.mark.parametrize("fault", [(503, b"starting"), (401, b"token"), b"<html>", [], {"time": "soon"}])
def test_a_bad_answer_is_no_advice(fault):
    with pytest.raises(NoAdviceError):
        fetched(fault)


def test_an_old_plan_an_unsized_pool_and_a_dead_daemon_are_no_advice():
    with pytest.raises(NoAdviceError, match="s old"):
        fetched(plans(age=FRESH_SECONDS + 5))
    for answer, pool in (plans(desired=None), "eu"), (plans(), "us"):
        with pytest.raises(NoAdviceError, match="no size"):
            fetched(answer, pool)
    with dead_address() as address, pytest.raises(NoAdviceError, match="refused"):
        fetch_advice(f"http://{address}", None, "eu")


def test_a_real_daemons_drains_are_read(demo):
    advice = eventually(lambda: (advice := fetch_advice(demo.url, TOKEN, "quiet")).drains and advice)
    assert advice.may_shrink
    assert [leaver.load for leaver in advice.drains.values()] == [5] * (4 - advice.size)
