"""Outside programs, each of which lives for one block."""

import subprocess
from contextlib import ExitStack, contextmanager

from tests.sources.senders import dead_address

# Plans come every second, and a pool has learned within a quarter of a minute.
QUICK = ["--step=1s", "--horizon=5s", "--boot=1s", "--shrink-after=2s", "--max-hold=1s", "--ramp=1s"]


def free_ports(count):
    with ExitStack() as held:
        return [int(held.enter_context(dead_address()).rpartition(":")[2]) for _ in range(count)]


@contextmanager
def background(command, log, **options):
    with log.open("a") as output:
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        with subprocess.Popen(
            [*map(str, command)], cwd=log.parent, text=True, **streams | options
        ) as process:
            try:
                yield process
            finally:
                process.kill()
