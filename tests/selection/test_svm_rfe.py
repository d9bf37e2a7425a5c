import numpy as np
import pytest
from sklearn.feature_selection import RFE
from sklearn.svm import SVC, LinearSVR

from loadsel.selection import SVMRFE, _svm


def problem(seed, rows, columns):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) * random.uniform(0.5, 2, columns) + random.normal(size=columns)
    return x, x[:, :5] @ random.normal(size=5) + random.normal(size=rows)


def classes(y, count):
    return np.argsort(np.argsort(y)) * count // len(y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rows", "columns", "count", "step", "cost"),
    [(30, 120, 2, 1, 1), (45, 60, 3, 1, 0.05), (150, 12, 2, 1, 1), (40, 200, 4, 7, 1), (40, 200, 2, 0.1, 10)],
)
def test_labels_rank_as_in_scikit_learn(seed, rows, columns, count, step, cost):
    x, y = problem(seed, rows, columns)
    y = classes(y, count)
    theirs = RFE(SVC(kernel="linear", C=cost, tol=1e-8), n_features_to_select=3, step=step).fit(x, y)
    assert SVMRFE(3, step=step, C=cost, tol=1e-8).fit(x, y).ranking_.tolist() == theirs.ranking_.tolist()


@pytest.mark.parametrize(("rows", "columns", "step"), [(300, 40, 1), (20, 70, 1), (30, 90, 4)])
def test_a_quantity_ranks_as_in_scikit_learn(rows, columns, step):
    x, y = problem(0, rows, columns)
    machine = LinearSVR(loss="squared_epsilon_insensitive", dual=False, C=0.3, tol=1e-12)
    theirs = RFE(machine, n_features_to_select=2, step=step).fit(x, y)
    assert SVMRFE(2, step=step, C=0.3).fit(x, y).ranking_.tolist() == theirs.ranking_.tolist()


def test_too_many_rows_for_a_gram_matrix_give_the_same_ranking(monkeypatch):
    x, y = problem(0, 40, 30)
    expected = SVMRFE(2, tol=1e-8).fit(x, classes(y, 2)).order_
    monkeypatch.setattr(_svm, "MAX_GRAM_CELLS", 0)
    assert SVMRFE(2, tol=1e-8).fit(x, classes(y, 2)).order_.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("rows", "columns", "count", "step"), [(150, 12, 2, 1), (90, 40, 3, 1), (80, 50, 2, 7)]
)
def test_the_solver_for_tall_tables_ranks_as_in_scikit_learn(monkeypatch, rows, columns, count, step):
    monkeypatch.setattr(_svm, "MANY_ROWS", 0)  # the last two change solver on the way
    test_labels_rank_as_in_scikit_learn(0, rows, columns, count, step, 1)


def test_a_tall_table_may_repeat_columns_of_huge_numbers():
    x, y = problem(0, 800, 10)
    x = np.hstack([x, x]) * 1e9
    assert SVMRFE(2).fit(x, x[:, 7] + 1e8 * y > np.median(x[:, 7])).order_[0] % 10 == 7


def test_repeated_rows_with_clashing_labels_are_solved():
    x, y = problem(1, 20, 30)
    x, y = np.vstack([x, x]), np.append(classes(y, 2), np.roll(classes(y, 2), 1) | classes(y, 2))
    theirs = RFE(SVC(kernel="linear", tol=1e-8), n_features_to_select=8).fit(x, y)
    assert SVMRFE(8, tol=1e-8).fit(x, y).ranking_.tolist() == theirs.ranking_.tolist()


def test_a_shrinking_step_is_a_share_of_the_survivors():
    ranking = SVMRFE(4, step=0.5, shrink=True).fit(*problem(0, 50, 32)).ranking_
    assert np.bincount(ranking).tolist() == [0, 4, 4, 8, 16]
