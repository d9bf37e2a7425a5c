import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.parts import Guarded
from tests.support import eventually

SPARSE = (
    "load_drop",
    "recommended_move_players",
    "recommended_drain",
    "crowded_zone",
    "pool_notes",
    "feature_importance",
)


def report(ago=0):
    troubled = [
        {"pool": "crowded", "server": "full", "players": 130},
        {"pool": "crowded", "server": "full", "players": 130, "zone": "lair"},
        {"pool": "crowded", "server": "free", "players": 10},
        {"pool": "broken", "server": "down", "players": 90 * (ago > 600)},
        {"pool": "packed", "server": "alone", "players": 130},
    ]
    quiet = [{"pool": "quiet", "server": f"quiet-{number}", "players": 5} for number in range(4)]
    common = {"timestamp": time.time() - ago, "capacity": 100}
    return [common | row for row in troubled + quiet]


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    """`loadsel demo`, with pools in trouble and one at rest, so that all advice shows at any time of day."""
    stopped = threading.Event()

    def keep_reporting():
        while not stopped.wait(1):
            daemon.post("/v1/samples", report())

    folder = tmp_path_factory.mktemp("demo")
    with Guarded(["demo", "--shrink-after", "0s"], folder) as daemon, ThreadPoolExecutor(1) as background:
        daemon.wait_until_serving()
        daemon.post("/v1/samples", [row for ago in range(4 * 3600, 0, -60) for row in report(ago)])
        daemon.post("/v1/samples", {"server": "full", "tick_ms": 1e30})
        with pytest.raises(urllib.error.HTTPError, match="400"):
            daemon.post("/v1/samples", {"players": 1})
        reporting = background.submit(keep_reporting)
        try:
            eventually(lambda: "eu" in daemon.json("/v1/actions")["pools"])
            daemon.metrics_with(*(f"loadsel_{name}" for name in SPARSE))
            yield daemon
        finally:
            stopped.set()
        reporting.result()
