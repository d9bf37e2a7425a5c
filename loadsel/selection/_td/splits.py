"""Linear SVMs with squared loss, trained on one part of the rows and judged on another."""

from typing import NamedTuple, Protocol

import numpy as np

from loadsel.arrays import Floats, Ints
from loadsel.errors import InputError
from loadsel.selection._arrays import TRAINING_SHARE, one_against_rest, resampled

# On ||w||^2, for each feature in the model. Growing with their number, it suits few and many alike.
PENALTY = 10.0
BLOCKS = 20
MAX_ROWS = 2000  # on each side of a split that is fitted row by row
NEWTON_STEPS = 10
STEEPNESS = 1.25  # of the curve that turns a row's margin into a part of an error


class Fit(NamedTuple):
    weights: Floats  # by output and feature
    loss: float  # held out; a model that knows nothing scores about 1
    credit: Floats  # by feature: how fast that loss falls as the feature's scale grows

    def shares(self) -> Floats:
        """Each feature's share of ||w||^2, summed over the classifiers so that each has the same say."""
        squares = self.weights**2
        return np.asarray((squares / (squares.sum(axis=1, keepdims=True) + 1e-30)).sum(axis=0))


class Split(Protocol):
    def fit(self, features: Ints, penalty: float = PENALTY) -> Fit: ...


class MomentSplit:
    """A regressor for many rows. It needs only their second moments, with the target's last."""

    def __init__(self, train: Floats, test: Floats) -> None:
        # The last row and column of each sum belong to a constant 1, and centre the rest.
        self._rows = train[-1, -1]
        self._train, self._test = (
            (total[:-1, :-1] - np.outer(total[-1, :-1], total[-1, :-1] / total[-1, -1])) / total[-1, -1]
            for total in (train, test)
        )

    def fit(self, features: Ints, penalty: float = PENALTY) -> Fit:
        system = self._train[features].take(features, axis=1)
        system.flat[:: len(features) + 1] += penalty * len(features) / self._rows
        weights = np.linalg.solve(system, self._train[-1, features])
        signed = np.zeros(len(self._test))
        signed[features], signed[-1] = -weights, 1
        with_residual = self._test @ signed
        return Fit(weights[None], float(signed @ with_residual), 2 * weights * with_residual[features])


class RowSplit:
    """One classifier for each class against the rest, or a regressor, solved in the smaller space."""

    def __init__(self, columns: Floats, targets: Floats, hinged: bool, train: Ints, test: Ints) -> None:
        self._train, self._test = columns.take(train, axis=1), columns.take(test, axis=1)
        self._targets, self._answers, self._hinged = targets[:, train], targets[:, test], hinged
        costs = _balancing(targets) if hinged else np.ones_like(targets)
        self._costs, self._test_costs = costs[:, train], costs[:, test] / costs[:, test].sum()
        self._inside = np.ones(self._targets.shape, bool)  # the rows within each margin, from the last fit

    def fit(self, features: Ints, penalty: float = PENALTY) -> Fit:
        test = self._test[features]
        weights, bias = self._solve(self._train[features], penalty * len(features))
        residual = self._answers - weights @ test - bias
        if self._hinged:
            residual *= residual * self._answers > 0
        pull = self._test_costs * residual
        credit = 2 * (weights * (pull.astype(test.dtype) @ test.T)).sum(axis=0)
        return Fit(weights, float((pull * residual).sum()), credit)

    def error(self, features: Ints, penalty: float) -> float:
        """The held-out balanced error. Close calls count in part, which steadies it on few rows."""
        weights, bias = self._solve(self._train[features], penalty * len(features))
        outputs, truth = weights @ self._test[features] + bias, self._answers > 0
        if len(outputs) == 1:
            outputs, truth = np.vstack([-outputs, outputs]), np.vstack([~truth, truth])
        margins = (outputs * truth).sum(axis=0) - np.where(truth, -np.inf, outputs).max(axis=0)
        errors, sizes = (1 - np.tanh(STEEPNESS * margins)) / 2, truth.sum(axis=1)
        return float(np.mean((truth @ errors)[sizes > 0] / sizes[sizes > 0]))

    def _solve(self, x: Floats, penalty: float) -> tuple[Floats, Floats]:
        """Newton's method: least squares on the rows within the margin, until they stay the same."""
        count, rows = x.shape
        constant = 4 * np.sqrt(penalty)  # a feature so large that the bias goes almost unpenalised
        dual = count > rows
        design = (x.T @ x).astype(float) + constant**2 if dual else np.vstack([x, np.full(rows, constant)])
        ridge = penalty * np.eye(len(design))
        for _ in range(NEWTON_STEPS):
            costs = self._costs * self._inside
            pulls = costs * self._targets
            if dual:
                solution = np.linalg.solve(costs[:, :, None] * design + ridge, pulls[..., None])[..., 0]
            else:
                system = (design * costs[:, None]) @ design.T + ridge
                solution = np.linalg.solve(system, (pulls @ design.T)[..., None])[..., 0]
            inside = self._targets * (solution @ design) < 1
            if not self._hinged or np.array_equal(inside, self._inside):
                break
            self._inside = inside
        if dual:
            return solution.astype(x.dtype) @ x.T, constant**2 * solution.sum(axis=1, keepdims=True)
        return solution[:, :-1], constant * solution[:, -1:]


class _Among(NamedTuple):
    features: Ints  # in rising order
    split: Split  # of those alone

    def fit(self, features: Ints, penalty: float = PENALTY) -> Fit:
        return self.split.fit(np.searchsorted(self.features, features), penalty)


class Splits:
    """Endless fresh splits of standardised columns. With a `gap`, rows are in time order."""

    def __init__(
        self, x: Floats, y: Floats, labelled: bool, gap: int | None, random: np.random.Generator
    ) -> None:
        self._labelled, self._gap, self._random = labelled, gap, random
        self._by_row = labelled or min(len(x), MAX_ROWS) <= x.shape[1]
        if self._by_row:
            self._columns = np.ascontiguousarray(x.T)
            self._targets = one_against_rest(y) if labelled else y[None]
            self._edges = np.arange(len(y) + 1)
        else:
            rows = np.arange(len(y)) if gap is not None else random.permutation(len(y))
            self._edges = np.unique(np.linspace(0, len(y), BLOCKS + 1).astype(int))
            self._moments = [_moments(x[block], y[block]) for block in np.split(rows, self._edges[1:-1])]
        self._groups = y if labelled else np.zeros(len(self._edges) - 1, int)

    def draw(self, features: Ints) -> Split:
        """The next split. It holds only these features, as most episodes need few."""
        features = np.sort(features)
        if self._by_row:
            return _Among(features, self._of_rows(features, self._sides()))
        return _Among(features, MomentSplit(*(self._total(side, features) for side in self._sides())))

    def draw_classifier(self) -> RowSplit:
        """The next split of labelled rows, with every feature."""
        return self._of_rows(np.arange(len(self._columns)), self._sides())

    def unsplit(self, features: Ints) -> Split:
        """Labelled rows, with none held out."""
        features, rows = np.sort(features), self._edges[:-1]
        return _Among(features, self._of_rows(features, (rows, rows)))

    def _sides(self) -> tuple[Ints, Ints]:
        gap, random = self._gap, self._random
        return resampled(self._groups, random) if gap is None else _forward(self._edges, gap, random)

    def _of_rows(self, features: Ints, sides: tuple[Ints, Ints]) -> RowSplit:
        train, test = (self._random.permutation(side)[:MAX_ROWS] for side in sides)
        columns = self._columns if len(features) == len(self._columns) else self._columns[features]
        return RowSplit(columns, self._targets, self._labelled, train, test)

    def _total(self, blocks: Ints, features: Ints) -> Floats:
        width = len(self._moments[0])
        kept = np.append(features, [width - 2, width - 1])
        cells = slice(None) if len(kept) == width else (width * kept[:, None] + kept).ravel()
        total = np.zeros(len(kept) ** 2)
        for block in blocks:
            total += self._moments[block].ravel()[cells]
        return total.reshape(len(kept), -1)


def _moments(x: Floats, y: Floats) -> Floats:
    block = np.column_stack([x, y, np.ones(len(y))]).astype(x.dtype, copy=False)
    return np.asarray(block.T @ block)


def _forward(edges: Ints, gap: int, random: np.random.Generator) -> tuple[Ints, Ints]:
    """The blocks of rows after a late cut to test on, and most of those `gap` rows before it to train on."""
    count = len(edges) - 1
    cuts = [cut for cut in range(max(1, count // 2), count) if edges[cut] - gap >= edges[1]]
    if not cuts:
        raise InputError(
            f"a gap of {gap} rows leaves none of the {edges[-1]} to train on; give a smaller gap"
        )
    cut = cuts[random.integers(max(1, len(cuts) - count // BLOCKS))]
    earlier = random.permutation(np.flatnonzero(edges[1:] <= edges[cut] - gap))
    return earlier[: int(np.ceil(TRAINING_SHARE * len(earlier)))], np.arange(cut, count)


def _balancing(targets: Floats) -> Floats:
    """Costs with mean 1 that give both sides of each classifier the same say."""
    share = (targets > 0).mean(axis=1, keepdims=True)
    return np.asarray(0.5 / np.where(targets > 0, share, 1 - share))
