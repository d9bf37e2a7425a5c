"""The shipped controller, under its shipped Role, between a real daemon and a real control plane."""

import signal
import sys
import time
from contextlib import contextmanager

import pytest
import yaml

from deploy.controller.cluster import DELETION_COST, DRAINING_LABEL
from tests.deploy.parts import DEPLOY, ROOT
from tests.real.control_plane import game_deployment
from tests.real.processes import QUICK, background
from tests.real.reports import notes_of, plan_of, reporting, set_floor
from tests.support import eventually

EMPTY_FOR = 3
LONG_ENOUGH = 2 * EMPTY_FOR  # for the controller to do what it should not


class Lobby:
    """A Deployment of five pods, whose players fit on three."""

    def __init__(self, cluster, daemon, log):
        self.cluster, self.daemon, self.log = cluster, daemon, log
        cluster.apply(game_deployment("lobby", 5))
        eventually(lambda: len(self.pods()) == 5)
        self.names = sorted(self.pods())
        self.players = dict(zip(self.names, (3, 5, 70, 80, 85), strict=True))
        for name in self.names:
            cluster.report_running(name)

    def pods(self):
        return self.cluster.pods("--selector=app=lobby")

    def marked(self, mark=DRAINING_LABEL):
        metadata = (pod["metadata"] for pod in self.pods().values())
        return sorted(
            each["name"] for each in metadata if mark in each["labels"] | each.get("annotations", {})
        )

    def wait_for_drains(self):
        eventually(lambda: self.marked() == self.names[:2])
        return self.names[:2]

    def assert_all_stay(self):
        time.sleep(LONG_ENOUGH)
        assert sorted(self.pods()) == self.names

    def wait_for_log(self, text):
        eventually(lambda: text in self.log.read_text())


@contextmanager
def controller(cluster, daemon, log):
    text = (DEPLOY / "controller" / "controller.yaml").read_text()
    objects = list(yaml.safe_load_all(text.replace("${CONTROLLER_IMAGE}", "mine/controller")))
    cluster.apply(*objects)
    pod = objects[-1]["spec"]["template"]["spec"]
    cluster.add_user("controller", cluster.kubectl("create", "token", pod["serviceAccountName"]).strip())
    shipped = [flag.replace("$(NAMESPACE)", cluster.namespace) for flag in pod["containers"][0]["args"]]
    flags = [flag for flag in shipped if not flag.startswith("--url=")]
    flags += [f"--url={daemon.url}", "--every=0.5", f"--empty-for={EMPTY_FOR}"]
    environment = cluster.environment("controller") | {"PYTHONPATH": str(ROOT / "deploy")}
    with background([sys.executable, "-m", "controller", *flags], log, env=environment) as process:
        yield
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0, log.read_text()


@pytest.fixture
def lobby(cluster, start_daemon, tmp_path):
    daemon = start_daemon("run", *QUICK, "--capacity=100", "--drains", "--min-servers=3")
    lobby = Lobby(cluster, daemon, tmp_path / "controller.log")
    with controller(cluster, daemon, lobby.log), reporting(daemon, "lobby", lobby.players):
        yield lobby


def test_a_drained_pod_goes_once_it_is_empty_and_the_pool_grows_again(lobby):
    eventually(lambda: "learning" in notes_of(lobby.daemon, "lobby"))
    assert not lobby.marked()
    first, second = lobby.wait_for_drains()
    lobby.assert_all_stay()

    lobby.players[second] = 0
    eventually(lambda: second not in lobby.pods())
    del lobby.players[second]
    lobby.names.remove(second)
    lobby.assert_all_stay()
    assert lobby.marked() == [first]

    set_floor(lobby.daemon, "lobby", 6)
    eventually(lambda: len(lobby.pods()) == 6 and not lobby.marked())
    set_floor(lobby.daemon, "lobby", 4)  # the two new pods never started
    eventually(lambda: sorted(lobby.pods()) == lobby.names)


def test_an_empty_pod_waits_while_kubernetes_would_remove_another(lobby):
    (empty, _), busy = lobby.wait_for_drains(), lobby.names[-1]
    lobby.cluster.report_running(busy, ready=False)
    lobby.players[empty] = 0
    lobby.wait_for_log(f"{busy} is not ready")
    lobby.assert_all_stay()

    lobby.cluster.kubectl("rollout", "pause", "deployment/lobby")
    lobby.cluster.kubectl("set", "image", "deployment/lobby", "game=newer")
    lobby.wait_for_log("a rollout is under way")
    lobby.cluster.report_running(busy)
    lobby.assert_all_stay()

    lobby.cluster.kubectl("set", "image", "deployment/lobby", "game=game")
    eventually(lambda: sorted(lobby.pods()) == lobby.names[1:])


def test_nothing_goes_while_a_pod_is_silent_the_pool_is_blind_or_loadsel_is_down(lobby):
    silent, _ = lobby.wait_for_drains()
    del lobby.players[silent]
    eventually(lambda: silent not in lobby.marked())
    lobby.assert_all_stay()

    last_heard = lobby.players.copy()
    lobby.players.clear()
    eventually(lambda: plan_of(lobby.daemon, "lobby")["blind"] and not lobby.marked())
    lobby.assert_all_stay()

    lobby.players |= last_heard | {silent: 3}
    eventually(lobby.marked)
    lobby.daemon.stop()
    lobby.wait_for_log("No advice from loadsel")
    eventually(lambda: not lobby.marked() and not lobby.marked(DELETION_COST))
    lobby.assert_all_stay()
