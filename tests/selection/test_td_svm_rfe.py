import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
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


def masked():
    """Columns 0 to 3 tell the classes apart, under noise that only columns 4 to 7 can cancel."""
    random = np.random.default_rng(1)
    y, x = np.arange(120) % 2, random.normal(size=(120, 150))
    x[:, :8] = 0.3 * x[:, :8] + 2 * random.normal(size=(120, 1))
    x[:, :4] += y[:, None]
    x[:, 8:40] += 0.5 * y[:, None]
    return x, y


def test_a_lighter_penalty_is_learned_only_where_it_pays():
    x, y = masked()
    learned, heavy = (
        TDSVMRFE(4, random_state=0, **options).fit(x, y) for options in ({}, {"penalties": [16]})
    )
    assert learned.penalty_ < 16 == heavy.penalty_
    assert set(learned.order_[:4]) & {4, 5, 6, 7} and not set(heavy.order_[:4]) & {4, 5, 6, 7}
    x[:, 100:104] += 4 * y[:, None]
    assert TDSVMRFE(4, random_state=0).fit(x, y).penalty_ == 16


def test_a_warm_start_keeps_the_penalty_unless_the_choices_change():
    selector = TDSVMRFE(4, warm_start=True, random_state=0).fit(*masked())
    learned, values = selector.penalty_, selector.memory_["penalty_values"].copy()
    assert selector.set_params(learn=False).fit(*masked()).penalty_ == learned
    assert selector.memory_["penalty_values"].tolist() == values.tolist()
    assert not selector.set_params(penalties=(2, 3)).fit(*masked()).memory_["penalty_values"].any()


@pytest.mark.parametrize("labelled", [False, True])
def test_a_tall_table_pays_for_no_trials(labelled):
    x, y = signals(300, 20)
    fitted = TDSVMRFE(3, episodes=4, random_state=0).fit(x, y > 0 if labelled else y)
    assert fitted.memory_["trials"] == 0 and fitted.penalty_ == splits.PENALTY


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(4, 12), st.integers(2, 3), st.none() | st.integers(1, 70), st.booleans(), st.booleans())
def test_any_wide_table_gets_scores_that_fall_along_its_order(rows, classes, wanted, shortlist, time_ordered):
    x = np.random.default_rng(rows).normal(size=(rows, 70))
    fitted = TDSVMRFE(wanted, episodes=3, shortlist=shortlist, time_ordered=time_ordered, random_state=0)
    fitted.fit(x, (np.arange(rows) % classes).astype(str))
    assert sorted(fitted.order_) == list(range(70)) and (np.diff(fitted.scores_[fitted.order_]) <= 0).all()
    assert np.isfinite(fitted.memory_["penalty_values"]).all()


@pytest.mark.parametrize("penalties", [(), (0,), (1, -1), (np.inf,), (np.nan,)])
def test_impossible_penalties_are_refused(penalties):
    with pytest.raises(InputError, match="above 0"):
        TDSVMRFE(penalties=penalties).fit(*signals(50, 20))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_trials_error_is_the_balanced_error_when_no_call_is_close(classes, monkeypatch):
    monkeypatch.setattr(splits, "STEEPNESS", 1e9)
    x, y = signals(200, 12)
    labels, features = np.digitize(y, [1, -1][: classes - 1][::-1]), np.arange(12)
    split = splits.RowSplit(x.T, one_against_rest(labels), True, np.arange(120), np.arange(120, 200))
    weights, bias = split._solve(x[:120].T, 12)
    outputs = weights @ x[120:].T + bias
    predicted = outputs.argmax(axis=0) if classes > 2 else outputs[0] > 0
    assert split.error(features, 1) == pytest.approx(1 - balanced_accuracy_score(labels[120:], predicted))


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
