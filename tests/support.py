"""Helpers that several test modules share."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pyarrow as pa

from loadsel.settings import Settings
from loadsel.telemetry.batch import make_batch
from loadsel.times import DAY

MONDAY = 20_458 * DAY  # 2026-01-05T00:00:00Z
LOADSEL = [sys.executable, "-m", "loadsel_daemon"]


def settings(**values):
    return Settings.checked(values)


def readings(time, metric="players", **by_server):
    """A batch with one metric of several servers at one time."""
    return make_batch(server=list(by_server), metric=metric, time=time, value=list(by_server.values()))


def series(values, step, server="a", metric="players", start=MONDAY):
    """A batch with a sample at each step after `start`. NaN leaves a gap."""
    values = np.asarray(values, float)
    known = np.flatnonzero(~np.isnan(values))
    return make_batch(server=server, metric=metric, time=start + (known + 1) * step, value=values[known])


def arrow_stream(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def loadsel(*arguments, **options):
    return subprocess.run([*LOADSEL, *map(str, arguments)], capture_output=True, text=True, **options)


def eventually(check, seconds=90):
    """The first true result of `check`. The deadline only stops a hang; it is no measure of speed."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


class Daemon:
    def __init__(self, arguments, folder):
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            command = [*LOADSEL, *map(str, arguments), "--listen", "127.0.0.1:0"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_serving(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"Serving on (\S+)", self.log)

        self.url = eventually(address)[1]
        return self

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=30) as response:
            return response.read()

    def json(self, path):
        return json.loads(self.get(path))

    def post(self, path, body, content_type="application/json"):
        request = urllib.request.Request(self.url + path, body, {"Content-Type": content_type})
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status

    def put(self, path, **fields):
        request = urllib.request.Request(self.url + path, json.dumps(fields).encode(), method="PUT")
        urllib.request.urlopen(request, timeout=30).close()

    def metrics_with(self, *names):
        """The metrics page, once it has a series of each name."""

        def complete_page():
            page = self.get("/metrics").decode()
            return all(f"\n{name}{{" in page for name in names) and page

        return eventually(complete_page)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)
