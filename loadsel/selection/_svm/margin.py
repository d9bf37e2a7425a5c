"""Elimination under linear SVM classifiers, one for each pair of classes.

Each is solved in the dual: minimise b'Kb/2 - y'b, where b sums to 0 and each y*b lies in [0, C].
Three things make a round cheap. K is downdated. The last solution is the start, and while the same
rows stay on the margin one Newton step finishes it. A weight is recomputed only when a bound says
that it could be the smallest.
"""

from typing import NamedTuple

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.compiled import compiled

MAX_STEPS = 10_000_000
REBUILD_BELOW = 1 / 16  # of the Gram matrix's trace, before cancellation costs digits


class Machine(NamedTuple):
    rows: Ints
    low: Floats
    high: Floats
    dual: Floats
    gradient: Floats
    gram: Floats
    free: Ints  # the rows strictly inside their bounds, then -1
    inverse: Floats  # of the free rows' Gram matrix, bordered by the constraint


def eliminate_with_gram(
    x: Floats, y: Ints, pairs: list[Ints], survivors: Ints, cost: float, tol: float
) -> Ints:
    """The columns: those left after the last round, then the others from best to worst."""
    width = max(map(len, pairs))
    # The machines are stacked for numba. Padding rows have bounds of 0, so they never move.
    rows, signs = np.zeros((len(pairs), width), int), np.zeros((len(pairs), width))
    for index, pair in enumerate(pairs):
        rows[index, : len(pair)], signs[index, : len(pair)] = pair, np.where(y[pair] == y[pair[0]], 1, -1)
    low, high, dual = np.minimum(0, cost * signs), np.maximum(0, cost * signs), np.zeros(signs.shape)
    columns = np.subtract(x.T, x.mean(axis=0)[:, None], order="C")  # the bias absorbs the means
    norms = np.sqrt(np.einsum("ij,ij->i", columns, columns))

    order, left = np.arange(len(columns)), len(columns)
    while left > survivors[-1]:
        alive = columns[order[:left]]
        gram = (alive.T @ alive)[rows[:, :, None], rows[:, None, :]]
        gradient = np.einsum("pij,pj->pi", gram, dual) - signs
        side = min(width, left + 1) + 1
        free, inverse = np.full((len(pairs), width + 1), -1), np.zeros((len(pairs), side, side))
        machines = Machine(rows, low, high, dual, gradient, gram, free, inverse)
        left = _rounds(columns, norms, order, left, survivors[survivors < left], machines, tol)
    return order


@compiled
def _rounds(
    columns: Floats, norms: Floats, order: Ints, left: int, survivors: Ints, stack: Machine, tol: float
) -> int:
    """Move dropped features behind the survivors in `order`, until the Gram matrices need rebuilding."""
    count = len(stack.rows)
    rows, low, high, dual, gradient, gram, free, inverse = stack
    machines = [
        Machine(rows[p], low[p], high[p], dual[p], gradient[p], gram[p], free[p], inverse[p])
        for p in range(count)
    ]
    duals = np.zeros((count, columns.shape[1]))
    # A weight changes by at most its column's norm times the distance that the duals travel.
    travelled, floors, reach = 0.0, np.zeros(left), norms[order[:left]]
    trace = full_trace = (reach**2).sum()
    for remaining in survivors:
        moved = 0.0
        for p in range(count):
            machine = machines[p]
            _solve(machine, tol)
            for i in range(len(machine.rows)):
                if machine.low[i] < machine.high[i]:
                    moved += (machine.dual[i] - duals[p, machine.rows[i]]) ** 2
                    duals[p, machine.rows[i]] = machine.dual[i]
        travelled += np.sqrt(moved)

        if left - remaining == 1:
            worst = _smallest(columns, duals, order, left, floors, reach, travelled)
            last = left - 1
            order[worst], order[last] = order[last], order[worst]
            floors[worst], reach[worst] = floors[last], reach[last]
        else:
            _sort(columns, duals, order[:left])
            floors[:], reach = 0.0, norms[order[:left]]
        for feature in order[remaining:left]:
            trace -= norms[feature] ** 2
            for machine in machines:
                _downdate(machine, columns[feature])
        left = remaining
        if trace < REBUILD_BELOW * full_trace:
            break
    return left


@compiled
def _weight(columns: Floats, feature: int, duals: Floats) -> float:
    """The length of a feature's weights over all the machines."""
    total = 0.0
    for p in range(len(duals)):
        weight = 0.0
        for i in range(columns.shape[1]):
            weight += columns[feature, i] * duals[p, i]
        total += weight * weight
    return float(np.sqrt(total))


@compiled
def _smallest(
    columns: Floats, duals: Floats, order: Ints, left: int, floors: Floats, reach: Floats, travelled: float
) -> int:
    """The place in `order` of the smallest weight. As in scikit-learn, the first of equals goes first."""
    least, worst = np.inf, 0
    for place in range(left):
        if floors[place] - reach[place] * travelled <= least:
            weight = _weight(columns, order[place], duals)
            floors[place] = (weight + reach[place] * travelled) * (1 - 1e-12)
            if weight < least or (weight == least and order[place] < order[worst]):
                least, worst = weight, place
    return worst


@compiled
def _sort(columns: Floats, duals: Floats, alive: Ints) -> None:
    features = np.sort(alive)
    weights = np.array([_weight(columns, feature, duals) for feature in features])
    for rank, place in enumerate(np.argsort(weights, kind="mergesort")):
        alive[-1 - rank] = features[place]


@compiled
def _downdate(machine: Machine, column: Floats) -> None:
    values, gram, inverse = column[machine.rows], machine.gram, machine.inverse
    weight = (values * machine.dual).sum()
    for i in range(len(values)):
        value = values[i]
        machine.gradient[i] -= weight * value
        for j in range(len(values)):
            gram[i, j] -= value * values[j]

    count = int(machine.free.argmin())
    image = _times_inverse(machine, values, count)
    slack = 1.0
    for i in range(count):
        slack -= image[i] * values[machine.free[i]]
    if slack < 1e-6:
        machine.free[0] = -1  # the matrix has become singular
        return
    for i in range(count):
        factor = image[i] / slack
        for j in range(count):
            inverse[i, j] += factor * image[j]


@compiled
def _times_inverse(machine: Machine, values: Floats, count: int) -> Floats:
    image, inverse = np.zeros(count), machine.inverse
    for i in range(count):
        value = values[machine.free[i]]
        for j in range(count):
            image[j] += inverse[i, j] * value
    return image


@compiled
def _solve(machine: Machine, tol: float) -> None:
    """Newton steps finish quickly once the free rows are known; ever longer runs of SMO find them."""
    steps = 1
    while steps < MAX_STEPS:
        _newton_step(machine)
        for _ in range(steps):
            if not _smo_step(machine, tol):
                return
        steps += 1 + steps // 4


@compiled
def _newton_step(machine: Machine) -> None:
    """It searches along its line, so an inexact inverse costs time but never correctness."""
    count = _refresh_inverse(machine)
    if count < 2:
        return
    direction = -_times_inverse(machine, machine.gradient, count)
    direction -= direction.mean()
    change, gram = np.zeros(len(machine.dual)), machine.gram
    slope, curvature, room, blocker = 0.0, 0.0, np.inf, 0
    for i in range(count):
        row, along = machine.free[i], direction[i]
        slope += along * (machine.gradient[row] - machine.gradient[machine.free[0]])
        for j in range(len(change)):
            change[j] += along * gram[row, j]
        bound = machine.high[row] if along > 0 else machine.low[row]
        if along != 0 and (bound - machine.dual[row]) / along < room:
            room, blocker = (bound - machine.dual[row]) / along, i
    for i in range(count):
        curvature += direction[i] * change[machine.free[i]]
    if not slope < 0:
        return
    length = min(room, -slope / curvature) if curvature > 0 else room
    for i in range(count):
        machine.dual[machine.free[i]] += length * direction[i]
    if length == room:
        row = machine.free[blocker]
        machine.dual[row] = machine.high[row] if direction[blocker] > 0 else machine.low[row]
    for j in range(len(change)):
        machine.gradient[j] += length * change[j]


@compiled
def _refresh_inverse(machine: Machine) -> int:
    """List the free rows, and invert anew if they have changed. Gives their count, or 0 if too many."""
    free, count, same = machine.free, 0, True
    for row in range(len(machine.dual)):
        if machine.low[row] < machine.dual[row] < machine.high[row]:
            same = same and free[count] == row
            free[count] = row
            count += 1
    same = same and free[count] == -1
    free[count] = -1
    if not 2 <= count < len(machine.inverse):
        free[0] = -1
        return 0
    if not same:
        bordered, scale = np.zeros((count + 1, count + 1)), 1e-100
        for i in range(count):
            scale = max(scale, machine.gram[free[i], free[i]])
        for i in range(count):
            for j in range(count):
                bordered[i, j] = machine.gram[free[i], free[j]]
            bordered[i, i] += 1e-11 * scale  # where it is singular, the step runs along the flat direction
            bordered[i, count] = bordered[count, i] = scale
        inverted = np.linalg.inv(bordered)
        for i in range(count):
            for j in range(count):
                machine.inverse[i, j] = inverted[i, j]
    return count


@compiled
def _smo_step(machine: Machine, tol: float) -> bool:
    """Improve the pair that Fan, Chen and Lin's rule picks. False when the solution is within `tol`."""
    dual, gradient, gram = machine.dual, machine.gradient, machine.gram
    up, least, most = 0, np.inf, -np.inf
    for i in range(len(dual)):
        if dual[i] < machine.high[i] and gradient[i] < least:
            up, least = i, gradient[i]
        if dual[i] > machine.low[i]:
            most = max(most, gradient[i])
    if most - least < tol:
        return False
    down, gain, length = 0, -1.0, 0.0
    for i in range(len(dual)):
        if dual[i] > machine.low[i] and gradient[i] > least:
            slope = gradient[i] - least
            step = slope / max(gram[up, up] + gram[i, i] - 2 * gram[up, i], 1e-12)
            if slope * step > gain:
                down, gain, length = i, slope * step, step
    above, below = machine.high[up] - dual[up], dual[down] - machine.low[down]
    length = min(length, above, below)
    dual[up] = machine.high[up] if length == above else dual[up] + length
    dual[down] = machine.low[down] if length == below else dual[down] - length
    for i in range(len(dual)):
        gradient[i] += length * (gram[up, i] - gram[down, i])
    return True
