"""What a process costs from its start to its end."""

import subprocess
import sys

# A child's peak memory starts at its parent's, so a small process stands between it and the benchmark.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def cost_of(*command, **options):
    """CPU seconds and peak MiB. The command must succeed."""
    meter = [sys.executable, "-S", "-c", _METER, *map(str, command)]
    done = subprocess.run(meter, capture_output=True, text=True, **options)
    assert not done.returncode, done.stderr
    return tuple(map(float, done.stdout.split()))
