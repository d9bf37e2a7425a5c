"""Three Minecraft servers that loadsel polls, and bots that log in through the shipped router."""

import itertools
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from mcstatus import JavaServer

from deploy.router.login_router import LoginRouter, Server
from tests.real.processes import QUICK, background, free_ports
from tests.real.reports import plan_of, set_floor
from tests.support import eventually

HERE = Path(__file__).parent
VERSION, SLOTS, POOL = "1.12.2", 10, "lobby"
NAMES = ("amber", "birch", "cedar")


class Game:
    """The servers, the bots, and a login service that counts the players whom it routes."""

    def __init__(self, stack, folder, start_daemon):
        self.ports = dict(zip(NAMES, free_ports(3), strict=True))
        self.servers = {
            name: stack.enter_context(
                background(["node", HERE / "server.js", VERSION, port, SLOTS], folder / f"{name}.log")
            )
            for name, port in self.ports.items()
        }
        self._bots = stack.enter_context(
            background(["node", HERE / "bots.js", VERSION], folder / "bots.log", stdout=subprocess.PIPE)
        )
        eventually(lambda: self.online() == dict.fromkeys(NAMES, 0))
        targets = [f"--minecraft={POOL}/{name}=127.0.0.1:{port}" for name, port in self.ports.items()]
        self.daemon = start_daemon("run", *QUICK, *targets, "--drains", "--min-servers=2")
        self.router = LoginRouter(self.daemon.url)
        self.players = {name: [] for name in NAMES}
        self._usernames = (f"bot{number}" for number in itertools.count())

    def online(self):
        """What the servers themselves say."""
        counts = {}
        for name, port in self.ports.items():
            with suppress(OSError):
                counts[name] = JavaServer("127.0.0.1", port).status().players.online
        return counts

    def counted(self):
        return {name: len(players) for name, players in self.players.items()}

    def weights(self):
        return plan_of(self.daemon, POOL)["admission"]

    def drains(self):
        actions = plan_of(self.daemon, POOL)["actions"]
        return {action["server"]: action["amount"] for action in actions if action["kind"] == "drain"}

    def loads(self):
        found = re.findall(
            r'(?m)^loadsel_load{.*server="(\w+)".*} (\S+)$', self.daemon.get("/metrics").decode()
        )
        return {name: float(load) for name, load in found}

    def wait_for_plan(self):
        """Until loadsel has planned on the present counts, and the router has that plan."""
        eventually(lambda: self.loads() == self.online())
        self.router.refresh()

    def log_in(self):
        name = self.router.choose(POOL, {name: Server(n, SLOTS) for name, n in self.counted().items()})
        self.join(name)
        return name

    def log_in_slowly(self, count):
        """With a new plan for each login."""
        chosen = []
        for _ in range(count):
            self.wait_for_plan()
            chosen.append(self.log_in())
        self.wait_for_plan()
        return chosen

    def join(self, name):
        self.players[name].append(username := next(self._usernames))
        self._tell(f"join {username} {self.ports[name]}")

    def log_out(self, name):
        self._tell(f"leave {self.players[name].pop()}")
        eventually(lambda: self.online()[name] == len(self.players[name]))

    def _tell(self, command):
        print(command, file=self._bots.stdin, flush=True)
        assert self._bots.stdout.readline() == "done\n"


@pytest.fixture
def game(tmp_path, start_daemon):
    with ExitStack() as stack:
        game = Game(stack, tmp_path, start_daemon)
        eventually(lambda: len(game.weights()) == 3)
        set_floor(game.daemon, POOL, 3)
        game.wait_for_plan()
        yield game


def test_a_server_fills_and_the_next_takes_over(game):
    [first] = set(game.log_in_slowly(SLOTS))
    assert game.online()[first] == SLOTS
    assert game.weights()[first] == 0
    [second] = set(game.log_in_slowly(3))
    assert game.online() == dict.fromkeys(NAMES, 0) | {first: SLOTS, second: 3}


def test_a_rush_between_two_plans_is_packed_too(game):
    for name, players in zip(NAMES, (0, 2, 8), strict=True):
        for _ in range(players):
            game.join(name)
    game.wait_for_plan()
    assert [game.log_in() for _ in range(5)] == ["cedar"] * 2 + ["birch"] * 3
    assert game.online() == {"amber": 0, "birch": 5, "cedar": SLOTS}


def test_a_drained_server_gets_no_logins_and_empties(game):
    for name, players in zip(NAMES, (2, 3, 8), strict=True):
        for _ in range(players):
            game.join(name)
    set_floor(game.daemon, POOL, 2)
    eventually(lambda: game.drains() == {"amber": 2})
    for _ in range(2):
        game.log_out("amber")
        assert game.log_in_slowly(1) != ["amber"]
    eventually(lambda: game.drains() == {"amber": 0})
    assert game.online() == {"amber": 0, "birch": 3, "cedar": SLOTS}


def test_a_killed_server_loses_its_weight(game):
    [victim] = set(game.log_in_slowly(3))
    assert game.weights()[victim] == 1
    game.servers[victim].kill()
    eventually(lambda: not game.weights().get(victim))
    # The login service has not noticed, and still offers the dead server.
    assert victim not in game.log_in_slowly(3)
    assert sum(game.online().values()) == 3
