"""Servers that a benchmark starts on loopback, and what Linux says that they cost."""

import http.client
import os
import re
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from tests.support import LOADSEL, eventually


class Server:
    def __init__(self, process, port):
        self.process, self.port = process, port

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def request(self, path, body=None, headers=None, kept_alive=None):
        with nullcontext(kept_alive) if kept_alive else self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
            content = response.read()
        assert response.status < 300, (response.status, content[:300])
        return content

    def metric(self, name):
        found = re.search(rb"\n%b (\S+)" % re.escape(name.encode()), self.request("/metrics"))
        return float(found[1]) if found else 0

    def cpu_seconds(self, own=False):
        """With those of its children that have ended, unless `own`."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11 : 13 if own else 15])) / os.sysconf("SC_CLK_TCK")


def mebibytes(process):
    """Resident now, with its children."""
    pids = [process]
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            pids += children.read_text().split()
    pages = 0
    for pid in pids:
        with suppress(OSError):
            pages += int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


@contextmanager
def started(command, ready_path, folder=None):
    """`command` may name its {address} and a {folder} of its own."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        words = [str(word).format(address=f"127.0.0.1:{port}", folder=folder or scratch) for word in command]
        server = Server(subprocess.Popen(words, stdout=log, stderr=log, cwd=scratch), port)

        def is_ready():
            assert server.process.poll() is None, Path(log.name).read_text()
            with suppress(OSError, AssertionError):
                return server.request(ready_path) is not None

        try:
            eventually(is_ready)
            yield server
        finally:
            server.process.kill()
            server.process.wait()


def loadsel_run(*flags, folder=None, program=LOADSEL):
    return started(
        [*program, "run", "--listen", "{address}", "--state", "{folder}/state", *flags], "/readyz", folder
    )
