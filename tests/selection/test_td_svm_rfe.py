import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from loadsel.errors import InputError
from loadsel.selection import TDSVMRFE
from loadsel.selection._arrays import one_against_rest
from loadsel.selection._td import splits
from loadsel.selection._td.agent import Agent


def signals(rows=2000, columns=60):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    return x, x[:, 3] - x[:, 7] + 0.6 * x[:, 11] + random.normal(size=rows)


@pytest.mark.parametrize("labelled", [False, True])
def test_it_chooses_the_number_of_features(labelled):
    x, y = signals()
    fitted = TDSVMRFE(random_state=0).fit(x, y > 0 if labelled else y)
    assert fitted.get_support(indices=True).tolist() == [3, 7, 11]
    assert fitted.losses_[3] < fitted.losses_[2] < fitted.losses_[1] < 1


def test_a_quantity_with_more_columns_than_rows():
    assert {3, 7} <= set(TDSVMRFE(4, random_state=0).fit(*signals(100, 300)).get_support(indices=True))


def test_units_do_not_matter():
    x, y = signals()
    plain = TDSVMRFE(3, random_state=0).fit(x, y)
    scaled = TDSVMRFE(3, random_state=0).fit(x * np.logspace(-6, 9, 60) + np.logspace(-3, 12, 60), 1e9 * y)
    assert scaled.order_[:3].tolist() == plain.order_[:3].tolist()


def test_learning_demotes_a_signal_that_has_stopped_working():
    x, _ = signals(4000, 20)
    noise = np.random.default_rng(1).normal(size=4000)
    y = 0.5 * x[:, 0] + np.where(np.arange(4000) < 2000, 1.2, -0.2) * x[:, 1] + noise
    on, off = (
        TDSVMRFE(1, time_ordered=True, learn=learn, random_state=0).fit(x, y) for learn in (True, False)
    )
    assert (on.order_[0], off.order_[0]) == (0, 1)
    assert on.scales_[1] < 1 and (off.scales_ == 1).all() and not off.q_values_.any()


def test_the_policy_learns_to_save_work():
    x, y = signals(2000, 200)
    on, off = (TDSVMRFE(3, learn=learn, shortlist=False, random_state=0).fit(x, y) for learn in (True, False))
    assert on.work_ < 0.8 * off.work_


def test_a_warm_start_follows_features_by_name():
    x, y = signals()
    frame = pd.DataFrame(x).add_prefix("m")
    selector = TDSVMRFE(3, warm_start=True, random_state=0).fit(frame, y)
    before = dict(zip(frame.columns, selector.scales_, strict=True))
    reordered = frame[frame.columns[:1:-1]]
    selector.set_params(learn=False).fit(reordered, y)
    assert selector.scales_.tolist() == [before[name] for name in reordered.columns]
    assert len(set(before.values())) > 1 and selector.q_values_.any()


def test_sarsa_update():
    agent = Agent(["a"], {})
    agent.q[1, 0, 2] = 4
    agent.learn((2, 0), 1, reward=1, following=((1, 0), 2))  # the first visit takes all of 1 + 0.5 * 4
    agent.learn((2, 0), 1, reward=1, following=None)  # the second goes half way from 3 to 1
    assert agent.q[2, 0, 1] == 2


@given(st.integers(8, 500), st.floats(0, 0.4), st.integers(0, 99))
def test_a_time_ordered_split_tests_after_the_gap(rows, share, seed):
    edges, gap = np.unique(np.linspace(0, rows, 21).astype(int)), int(share * rows)
    train, test = splits._forward(edges, gap, np.random.default_rng(seed))
    assert edges[train.max() + 1] + gap <= edges[test.min()]


def test_a_gap_that_leaves_nothing_is_refused():
    with pytest.raises(InputError, match="smaller gap"):
        TDSVMRFE(gap=2000).fit(*signals())


@pytest.mark.parametrize("columns", [3, 80])
def test_the_classifier_is_a_linear_svm(columns):
    x, y = signals(60, 80)
    x, labels, rows = 5 * x[:, 3:][:, :columns], (y > 0.5).astype(int), np.arange(60)
    fit = splits.RowSplit(x.T, one_against_rest(labels), True, rows, rows).fit(np.arange(x.shape[1]))
    penalty = splits.PENALTY * x.shape[1]
    oracle = LinearSVC(
        C=0.5 / penalty, class_weight="balanced", intercept_scaling=4 * penalty**0.5, dual=False, tol=1e-12
    )
    assert fit.weights == pytest.approx(oracle.fit(x, labels).coef_, abs=1e-5)


def test_the_regressor_and_its_credit():
    x, y = signals(400, 12)
    split = splits.MomentSplit(splits._moments(x[:300], y[:300]), splits._moments(x[300:], y[300:]))
    fit, weights = split.fit(np.arange(12)), Ridge(splits.PENALTY * 12).fit(x[:300], y[:300]).coef_
    assert fit.weights[0] == pytest.approx(weights)
    assert fit.loss == pytest.approx(np.var(y[300:] - x[300:] @ weights))
    nudged = [np.var(y[300:] - x[300:] @ (weights * (1 + 1e-6 * one))) for one in np.eye(12)]
    assert fit.credit == pytest.approx((fit.loss - np.array(nudged)) / 1e-6, abs=1e-4)
