import json

from tests.deploy.parts import Guarded, ask, shipped_prometheus
from tests.sources.senders import http_server
from tests.support import eventually

FAST = ("--step", "1s", "--horizon", "2s", "--boot", "1s", "--capacity", "100")


def test_relabelling_gives_each_daemon_its_own_region(program, tmp_path):
    players = {"eu-1": 90, "eu-2": 80, "us-1": 30, "asia-1": 5}

    def page(request):
        return f"players {players[request.path.strip('/')]}\n".encode()

    def loads():
        found = ask(prometheus, "query", query="loadsel_load and on (job, pool) loadsel_pool_desired_servers")
        return {
            tuple(series["metric"][label] for label in ("job", "pool", "server")): float(series["value"][1])
            for series in found["result"]
        }

    with (
        http_server(page) as game,
        Guarded(["run", "--state", "eu", *FAST], tmp_path, token="eu-token") as eu,
        Guarded(["run", "--state", "us", *FAST], tmp_path, token="us-token") as us,
    ):
        groups = []
        for server in players:
            region = server.partition("-")[0]
            labels = {"server": server, "region": region, "pool": f"{region}-lobby"}
            groups.append({"targets": [game], "labels": labels | {"__metrics_path__": f"/{server}"}})
            (tmp_path / f"loadsel_{region}_token").write_text(f"{region}-token\n")
        (tmp_path / "game-servers.json").write_text(json.dumps(groups))
        daemons = {"loadsel-eu": eu.wait_until_serving(), "loadsel-us": us.wait_until_serving()}
        with shipped_prometheus(program, "regions.yml", tmp_path, daemons) as prometheus:
            eventually(lambda: len(loads()) >= 3)
            assert loads() == {
                ("loadsel-eu", "eu-lobby", "eu-1"): 90,
                ("loadsel-eu", "eu-lobby", "eu-2"): 80,
                ("loadsel-us", "us-lobby", "us-1"): 30,
            }
            # One region goes on when the other's daemon is down.
            assert us.stop() == 0
            players["eu-1"] = 42
            eventually(lambda: loads().get(("loadsel-eu", "eu-lobby", "eu-1")) == 42)
            assert list(eu.json("/v1/actions")["pools"]) == ["eu-lobby"]
