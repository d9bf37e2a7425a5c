"""Random problems of moving players, and their optimum by HiGHS."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp


def problem(random):
    """Excess by source, room by destination, a budget, and barred routes."""
    sources, destinations = random.integers(1, 8, 2).tolist()
    excess = dict(enumerate(random.integers(1, 60, sources).tolist()))
    room = dict(enumerate(random.integers(0, 60, destinations).tolist(), start=sources))
    barred = {(i, j) for i in excess for j in room if random.random() < 0.5}
    return excess, room, int(random.integers(20, 300)), barred


def most_relief(excess, room, budget, barred):
    """The most overload that any moves can relieve. It takes as many moves, and no plan takes fewer."""
    routes = np.array([(i, j) for i in excess for j in room])
    uses = [(routes == server).any(axis=1) for server in (*excess, *room)]
    limits = LinearConstraint([*uses, np.ones(len(routes))], ub=[*excess.values(), *room.values(), budget])
    allowed = Bounds(0, [0 if (i, j) in barred else np.inf for i, j in routes.tolist()])
    return round(-milp(-np.ones(len(routes)), constraints=limits, bounds=allowed, integrality=1).fun)
