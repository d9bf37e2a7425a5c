"""The information core and the selectors on it, against direct calculations."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from loadsel.selection import CMIM, FCBF, IGRFE, MIFS, MRMR, PGVNS
from loadsel.selection._information.binning import binned
from loadsel.selection._information.entropy import Information


def h(*columns):
    return entropy(np.unique(np.column_stack(columns), axis=0, return_counts=True)[1], base=2)


def mi(a, b):
    return h(a) + h(b) - h(a, b)


def given_mi(a, b, given):
    return h(a, given) + h(b, given) - h(a, b, given) - h(given)


def su(a, b):
    return 2 * mi(a, b) / (h(a) + h(b))


def discrete(seed, rows=150, columns=14, classes=3):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    noise = random.integers(4, size=(rows, columns))
    return np.where(random.random((rows, columns)) < random.uniform(0, 0.6, columns), y[:, None], noise), y


@given(st.integers(0, 999), st.integers(2, 700), st.integers(2, 4))
def test_measures_match_their_definitions(seed, rows, classes):
    x, y = discrete(seed, rows, 3, classes)
    information = Information(x.astype(np.uint8), y)
    assert information.relevance == pytest.approx([mi(g, y) for g in x.T], abs=1e-9)
    assert information.mutual(0, np.arange(3)) == pytest.approx([mi(x[:, 0], g) for g in x.T], abs=1e-9)
    assert information.relevance_given(0, np.arange(3)) == pytest.approx(
        [given_mi(g, y, x[:, 0]) for g in x.T], abs=1e-9
    )


@pytest.mark.parametrize(
    ("selector", "score"),
    [
        (MIFS(5, beta=0.7), lambda f, y, chosen: mi(f, y) - 0.7 * sum(mi(f, s) for s in chosen)),
        (MRMR(5), lambda f, y, chosen: mi(f, y) - sum(mi(f, s) for s in chosen) / max(1, len(chosen))),
        (CMIM(5), lambda f, y, chosen: min([mi(f, y), *(given_mi(f, y, s) for s in chosen)])),
    ],
)
def test_forward_selection_follows_its_criterion(selector, score, monkeypatch):
    monkeypatch.setattr("loadsel.selection.greedy.FIRST_BATCH", 2)
    (x, y), chosen = discrete(1), []
    for _ in range(5):
        chosen.append(max(set(range(14)) - set(chosen), key=lambda f: score(x[:, f], y, x.T[chosen])))
    assert selector.fit(x, y).order_[:5].tolist() == chosen


def test_ig_rfe_follows_its_score():
    x, y = discrete(2, columns=8)
    gain = [[(given_mi(g, y, f) - mi(g, y)) / (h(f) + h(g)) for g in x.T] for f in x.T]
    alive, dropped = set(range(8)), []
    while len(alive) > 1:
        dropped.append(min(alive, key=lambda f: su(x[:, f], y) + np.mean([gain[f][g] for g in alive - {f}])))
        alive.remove(dropped[-1])
    assert IGRFE().fit(x, y).order_.tolist() == [*alive, *dropped[::-1]]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("continuous", [False, True])
def test_ig_rfe_finds_a_planted_xor_pair(seed, continuous):
    x = np.random.default_rng(seed).normal(size=(400, 50))
    y = (x[:, 5] > 0) ^ (x[:, 31] > 0)
    assert IGRFE(2).fit(x if continuous else x > 0, y).get_support(indices=True).tolist() == [5, 31]


def test_fcbf_drops_copies_and_noise():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 8))
    x[:, 5] = 3 * x[:, 1]
    assert FCBF().fit(x, x[:, 1] + x[:, 2] > 0).get_support(indices=True).tolist() == [1, 2]


def test_pgvns_reaches_the_best_merit_of_a_small_problem():
    x, y = discrete(3, columns=8)
    relevance, overlap = np.array([su(f, y) for f in x.T]), np.array([[su(f, g) for g in x.T] for f in x.T])
    subsets = [list(subset) for size in range(1, 9) for subset in combinations(range(8), size)]
    merits = [relevance[s].sum() / np.sqrt(overlap[np.ix_(s, s)].sum()) for s in subsets]
    fitted = PGVNS(random_state=0).fit(x, y)
    assert fitted.merit_ == pytest.approx(max(merits))
    assert fitted.get_support(indices=True).tolist() == subsets[np.argmax(merits)]


def test_mdl_cuts_where_classes_part_and_nowhere_else():
    y = np.repeat([0, 1, 2], 20)
    x = np.column_stack([np.arange(60) / 7, np.tile(np.arange(20) / 7, 3)])
    assert binned(x, y, "mdl", 3).T.tolist() == [y.tolist(), [0] * 60]


@pytest.mark.parametrize(
    ("binning", "values", "levels"),
    [
        ("quantile", [0.1, 0.2, 0.3, 0.4, 0.5, 90], [0, 0, 1, 1, 2, 2]),
        ("uniform", [0.1, 0.2, 0.3, 0.4, 0.5, 90], [0, 0, 0, 0, 0, 2]),
        ("quantile", [0.1, 9.5, 9.5, 9.5, 9.5, 9.5], [0, 2, 2, 2, 2, 2]),
        ("quantile", [-2, -1, 0, 1, 2, 2], [0, 1, 2, 3, 4, 4]),
        ("quantile", [0, 1, 2, 256, 257, 258], [0, 0, 1, 1, 2, 2]),
    ],
)
def test_unsupervised_bins(binning, values, levels):
    assert binned(np.array(values, float)[:, None], np.zeros(6, int), binning, 3).ravel().tolist() == levels
