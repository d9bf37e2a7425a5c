"""A pool whose load is in the test's hand."""

import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress


@contextmanager
def reporting(daemon, pool, players):
    """Keeps sending `players`, by server, which the test may change meanwhile."""
    stopped = threading.Event()

    def report():
        while not stopped.wait(0.5):
            if rows := [{"pool": pool, "server": name, "players": n} for name, n in players.copy().items()]:
                with suppress(OSError):  # some tests stop the daemon
                    daemon.post("/v1/samples", json.dumps(rows).encode())

    with ThreadPoolExecutor(1) as thread:
        reports = thread.submit(report)
        try:
            yield
        finally:
            stopped.set()
        reports.result()


def plan_of(daemon, pool):
    return daemon.json("/v1/actions")["pools"].get(pool, {"desired": None, "admission": {}, "notes": []})


def notes_of(daemon, pool):
    return {note["code"] for note in plan_of(daemon, pool)["notes"]}


def set_floor(daemon, pool, servers):
    """In place of any earlier one."""
    url = f"{daemon.url}/v1/controls/floors?pool={pool}"
    for method, fields in ("DELETE", ""), ("PUT", f"&servers={servers}&end=2099-01-01T00:00:00Z"):
        urllib.request.urlopen(urllib.request.Request(url + fields, method=method), timeout=30).close()
