"""The planner's moves beside the optimum, and its CPU time beside Meta's rebalancer.

The peer needs Python 3.12 and `pip install rebalancer`; without it, its columns stay empty.
"""

import time
from importlib.util import find_spec

import numpy as np

from loadsel.advisor import Advisor
from loadsel.balance.checker import faults
from loadsel.balance.moves import max_flow
from loadsel.telemetry.batch import make_batch
from loadsel.times import MINUTE
from tests.balance.optimum import most_relief, problem
from tests.support import MONDAY, settings

CAPACITY, PROBLEMS = 50, 500
FLEETS = ((100, 1), (1000, 1), (10_000, 1), (10_000, 100), (10_000, 1000))  # servers, and pools
MAX_FOR_PEER = 1000


def with_loadsel(load, pools):
    """A whole plan: sizes, weights, warnings and moves."""
    advisor = Advisor(settings(step="1m", capacity=CAPACITY, moves=True, drains=True, move_budget=1))
    names, pool = [f"s{i}" for i in range(len(load))], [f"p{i % pools}" for i in range(len(load))]
    for minute in range(3):
        advisor.ingest(
            make_batch(server=names, pool=pool, metric="players", time=MONDAY + minute * MINUTE, value=load)
        )
    now = MONDAY + 2 * MINUTE
    *_, forecasts = advisor._advance(now // MINUTE, sparingly=False)
    start = time.process_time()
    plans = advisor._plan(now, forecasts)
    spent = time.process_time() - start
    assert not any(map(faults, advisor._planner.pools, plans))
    return spent, sum(move.amount for plan in plans for move in plan.moves)


def with_rebalancer(load):
    """Moves alone, by local search. Each player is an object."""
    from rebalancer import ProblemSolver

    home = {f"s{i}": [f"s{i}-{n}" for n in range(int(count))] for i, count in enumerate(load)}
    start = time.process_time()
    solver = ProblemSolver(service_name="loadsel", service_scope="benchmark")
    solver.set_object_name("player").set_container_name("server").set_assignment(home)
    solver.add_object_dimension("load", {}, default_value=1.0)
    solver.add_container_dimension("load", {}, default_value=float(CAPACITY))
    solver.add_constraint({"capacitySpec": {"name": "capacity", "scope": "server", "dimension": "load"}})
    search = {"moveTypeList": [{"singleMoveTypeSpec": {}}], "solveTime": 40}
    placed = solver.add_solver({"localSearchSolverSpec": search}).solve()["assignment"]
    return time.process_time() - start, sum(not player.startswith(f"{at}-") for player, at in placed.items())


def main():
    random = np.random.default_rng(0)
    problems = [problem(random) for _ in range(PROBLEMS)]
    gaps = [most_relief(*p) - max_flow(dict(p[0]), dict(p[1]), *p[2:]).total() for p in problems]
    print(
        f"{gaps.count(0)} of {PROBLEMS} small pools at HiGHS's optimum; worst gap {max(gaps)}\n\nCPU seconds"
    )
    print(f"{'Servers':>8}{'Pools':>7}{'Excess':>8}{'loadsel':>11}{'moved':>8}{'rebalancer':>14}{'moved':>8}")
    for servers, pools in FLEETS:
        load = np.rint(random.gamma(8, 0.75 * CAPACITY / 8, servers))
        spent, moved = with_loadsel(load, pools)
        row = f"{servers:8}{pools:7}{np.maximum(load - CAPACITY, 0).sum():8.0f}{spent:11.3f}{moved:8}"
        if servers <= MAX_FOR_PEER and find_spec("rebalancer"):
            row += "{:14.3f}{:8}".format(*with_rebalancer(load))
        print(row)


if __name__ == "__main__":
    main()
