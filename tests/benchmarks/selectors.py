"""Every public selector on generated tables of several shapes, and its first fit in a new process."""

import os
import sys
import tempfile
import tracemalloc

from threadpoolctl import threadpool_limits

from loadsel import selection
from loadsel.selection._arrays import standardised
from tests.benchmarks.costs import cost_of
from tests.benchmarks.recorded import samples
from tests.benchmarks.selection import timed

SHAPES = {  # rows, columns and classes
    "small": (200, 20, 2),
    "wide": (60, 5000, 2),
    "tall": (4000, 40, 2),
    "classes": (360, 300, 12),
    "quantity": (5000, 500, None),
}
FIRST_FIT = """
import sys, numpy as np
from loadsel import selection
x = np.random.default_rng(0).normal(size=(60, 12))
getattr(selection, sys.argv[1])().fit(x, x[:, 0] > 0)
"""


def built(name):
    """It keeps ten features. ConsensusNMF restarts twice, a tenth of its default."""
    selector = getattr(selection, name)()
    wishes = {"n_features_to_select": 10, "restarts": 2, "random_state": 0}
    return selector.set_params(**{key: wishes[key] for key in wishes.keys() & selector.get_params()})


def first_fits(name):
    """CPU seconds with imports: with numba's cache empty, then filled."""
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [cost_of(sys.executable, "-c", FIRST_FIT, name, env=variables)[0] for _ in range(2)]


def fit_cost(selector, x, y):
    _, seconds = timed(lambda: selector.fit(x, y))
    tracemalloc.start()
    selector.fit(x, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{seconds:.3f} / {peak / 2**20:.0f}"


def main():
    print(", ".join(f"{name} is {rows:,} x {columns:,}" for name, (rows, columns, _) in SHAPES.items()))
    print("CPU s / MiB allocated by a fit; then the CPU s of a process that fits once, by numba's cache")
    print(f"{'':20}" + "".join(f"{name:>14}" for name in SHAPES) + f"{'cold':>7}{'warm':>7}")
    tables = [(standardised(x), y) for x, y in (samples(*shape) for shape in SHAPES.values())]
    for name in selection.__all__:
        selector = built(name).fit(*tables[0])  # imports and compiles
        takes_any = "task" in selector.get_params()
        cells = [fit_cost(selector, x, y) if takes_any or y.dtype.kind == "i" else "-" for x, y in tables]
        line = "".join(f"{cell:>14}" for cell in cells) + "".join(f"{s:7.1f}" for s in first_fits(name))
        print(f"{name:20}{line}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
