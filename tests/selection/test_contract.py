"""What every selector promises."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from loadsel.errors import InputError
from loadsel.selection import ConsensusNMF, PCALogistic
from loadsel.selection._base import task_of
from loadsel.selection.methods import SELECTION_METHODS

every_method = pytest.mark.parametrize("method", SELECTION_METHODS)


def build(method, count=None, **wishes):
    return SELECTION_METHODS[method].build(n_features_to_select=count, random_state=0, **wishes)


def planted(classes=2, rows=120, columns=40):
    """Column 3 marks class 0, and column 8 class 1."""
    y = np.arange(rows) % classes
    x = np.random.default_rng(0).normal(size=(rows, columns))
    x[:, 3] += 4 * (y == 0)
    x[:, 8] += 4 * (y == 1)
    return x, y


@every_method
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass(method):
    check_estimator(build(method, episodes=3, groupings=2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks_pass_for_consensus_nmf():
    check_estimator(ConsensusNMF(restarts=3, max_iter=100))


@every_method
def test_planted_features_are_found_and_named(method):
    x, y = planted(classes=3)
    frame = pd.DataFrame(x).add_prefix("gene")
    selector = build(method, 2).fit(frame, np.array(["a", "b", "c"])[y])
    assert selector.get_feature_names_out().tolist() == ["gene3", "gene8"]
    assert sorted(selector.ranking_) == [1, *range(1, 40)]


@every_method
def test_a_pipeline_classifies(method):
    pipeline = make_pipeline(StandardScaler(), build(method, 2, episodes=8), LogisticRegression())
    assert cross_val_score(pipeline, *planted(), cv=2).mean() > 0.9


@every_method
def test_constant_columns_come_last_and_duplicates_do_no_harm(method):
    x, y = planted()
    x[:, 0], x[:, 1], x[:, 20] = 0.1, 0, x[:, 3]
    selector = build(method, 39).fit(x, y)
    assert selector.order_[0] in (3, 8, 20) and selector.order_[-2:].tolist() == [0, 1]
    assert selector.get_support().sum() == 39


@every_method
def test_pure_noise_still_gives_a_selection(method):
    x, y = planted(rows=30)
    assert build(method).fit(x[:, 10:], y).get_support().any()


@every_method
def test_a_class_of_one_sample_is_ranked_with_the_rest(method):
    x, y = planted()
    y[0] = 2
    assert {3, 8} & set(build(method, 3).fit(x, y).order_[:3])


@every_method
def test_bad_input_gets_a_clear_error(method):
    x, y = planted()
    with pytest.raises(InputError, match="is 41, but X has 40"):
        build(method, 41).fit(x, y)
    with pytest.raises(InputError, match="only one class"):
        build(method).fit(x, 0 * y)
    with pytest.raises(InputError, match="every column is constant"):
        build(method).fit(0 * x, y)
    x[5, 5] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        build(method).fit(x, y)


@pytest.mark.parametrize("rows", [8, 120])
def test_row_names_are_not_taken_for_classes(rows):
    x, _ = planted(rows=rows)
    with pytest.raises(InputError, match="names most rows differently"):
        build("td-svm-rfe").fit(x, [f"row {row}" for row in range(len(x))])


def test_a_gene_selector_refuses_a_quantity():
    x, _ = planted()
    with pytest.raises(InputError, match="continuous"):
        PCALogistic().fit(x, x[:, 0])


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([True, False], "classification"),
        ([0.0, 1.0, 2.0] * 3, "classification"),
        ([0.5, 1.5, 2.5] * 3, "regression"),
        (list(range(100)) * 5, "regression"),
    ],
)
def test_the_task_follows_the_target(y, task):
    assert task_of(np.array(y)) == task


@every_method
@pytest.mark.parametrize("columns", [2, 4, 7])
def test_the_last_of_a_few_columns_can_win(method, columns):
    x = np.random.default_rng(0).normal(size=(120, columns))
    assert build(method, 1).fit(x, x[:, -1] > 0).order_[0] == columns - 1


@pytest.mark.parametrize("method", ["fcbf", "mifs", "mrmr", "cmim"])
def test_a_copy_counts_as_redundant(method):
    x = np.random.default_rng(0).normal(size=(1000, 6))
    x[:, 5] = x[:, 0]
    selector = build(method).fit(x, 1.5 * x[:, 0] + x[:, 1] + x[:, 2] > 0)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]
