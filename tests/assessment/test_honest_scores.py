import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score, roc_auc_score

from sapwood import SymbolicClassifier, SymbolicRegressor
from sapwood.assessment import assess, hold_out, replicates
from sapwood.assessment.leaks import leak_warnings
from sapwood.assessment.plans import Plan, time_column
from sapwood.assessment.rows import Rows

QUICK = {"effort": 0.02, "random_state": 0, "n_jobs": 1}


@pytest.fixture
def rows(rng):
    X = pd.DataFrame(rng.uniform(1, 3, (120, 2)), columns=["a", "b"])
    return X, (3 * X.a * X.b + rng.normal(0, 0.1, 120)).rename("y")


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 1000), st.integers(3, 30), st.booleans(), st.booleans())
def test_no_search_sees_a_scored_row_its_group_or_its_time(seed, n_groups, by_group, by_time):
    rng = np.random.default_rng(seed)
    groups, time = pd.Series(np.arange(200) % n_groups), pd.Series(rng.permutation(200) // 4)
    rows = Rows.of(pd.DataFrame({"x": rng.normal(size=200)}), rng.normal(size=200))
    plan = Plan.of(rows, groups if by_group else None, time if by_time else None, None, seed, True)
    for train, test in plan.folds:
        assert not {*train} & {*test}
        assert not by_group or not {*groups[train]} & {*groups[test]}
        assert not by_time or time[train].max() < time[test].min()
    scored = np.concatenate([test for _, test in plan.folds])
    assert len(scored) == len({*scored}) == pytest.approx(50 if by_time else 200, abs=2)


def test_a_repeated_identifier_is_the_groups(rng):
    patient = np.arange(40).repeat(6)
    X = pd.DataFrame({"patient_id": patient, "noise": rng.normal(size=240)})
    y = pd.Series(np.sort(rng.normal(size=40))[patient] + rng.normal(0, 0.1, 240))
    found = assess(SymbolicRegressor(**QUICK), X, y)
    assert found.score < 0.05 and "same 'patient_id'" in found.method
    split = hold_out(X, y)
    assert not {*split.X.patient_id} & {*split.X_test.patient_id}


def test_an_identifier_or_a_gap_does_not_hide_replicates():
    X = pd.DataFrame({"id": range(36), "x": np.r_[np.nan, 1:12].repeat(3)})
    assert replicates(X).tolist() == np.arange(12).repeat(3).tolist()


@pytest.mark.parametrize("step", [1, -1])
def test_rows_in_the_order_of_their_dates_are_scored_on_the_latest(rows, rng, step):
    X, y = rows
    X["day"] = pd.date_range("2024-01-01", periods=40).repeat(3).astype(str)[::step]
    found = assess(SymbolicRegressor(**QUICK), X, y)
    assert list(found.predictions.index) == list(X.index[X.day >= "2024-01-31"])
    assert "from 2024-01-31 on" in found.method
    assert time_column(X.sample(frac=1, random_state=0)) is None


def test_weights_count_in_the_scores_and_the_baselines(rows, rng):
    X, y = rows
    weights = np.where(np.arange(120) % 2, 1.0, 1e-4)
    y = y + (weights < 1) * rng.normal(8, 1, 120)
    found = assess(SymbolicRegressor(loss="squared", **QUICK), X, y, sample_weight=weights)
    assert found.score == pytest.approx(
        r2_score(y, found.predictions.predicted, sample_weight=weights)
    )
    assert found.scores["linear"]["r2"] > 0.9 and abs(found.scores["constant"]["r2"]) < 0.1


@pytest.mark.parametrize("column", ["y", "a"])
def test_a_sentinel_that_the_fit_leaves_out_does_not_wreck_the_score(rows, column):
    X = rows[0].assign(y=rows[1])
    X.loc[17, column] = -9999
    y = X.pop("y")
    found = assess(SymbolicRegressor(**QUICK), X, y)
    assert found.score > 0.99 > found.scores["linear"]["r2"] > 0.9 and found.n_rows == 119
    assert "the outlier in row 17. With it, R² is" in found.method


def test_a_rare_class_is_judged_by_log_loss_and_gets_an_auc(rng):
    X = pd.DataFrame({"a": rng.uniform(-2, 2, 2400)})
    y = pd.Series(rng.uniform(size=2400) < 0.1 * X.a**2)
    found = assess(SymbolicClassifier(**QUICK), X, y)
    table, scores = found.predictions, found.scores
    assert scores["formula"]["auc"] == pytest.approx(
        roc_auc_score(table.observed, table.iloc[:, -1])
    )
    assert scores["formula"]["accuracy"] < scores["constant"]["accuracy"] + 0.01
    assert found.verdict == [] and f"AUC {scores['formula']['auc']:.4f}" in found.headline


@pytest.mark.parametrize(
    ("target", "columns"),
    [
        (lambda t: t.a.round(2) - t.c.round(2), "'a', 'c'"),
        (lambda t: (100 * t.b * t.d).round(2), "'b', 'd'"),
        (lambda t: t.a + t.gaps.fillna(2), "'a', 'gaps'"),
        (lambda t: t.a + t.b + 1e-3 * np.sin(1000 * t.c), None),
        (lambda t: t.a.round(), None),
    ],
)
def test_an_exact_function_is_pointed_out_whatever_the_search_found(rng, target, columns):
    X = pd.DataFrame(rng.uniform(1, 3, (100, 5)).round(2), columns=[*"abcd", "gaps"])
    X.loc[:5, "gaps"] = np.nan
    y = target(X).rename("y")
    found = leak_warnings(Rows.of(X, y), pd.DataFrame({"observed": y, "predicted": 0.0}), [])
    assert f"'y' is an exact function of {columns}." in found[0] if columns else not found


def test_one_later_year_is_enough_to_beat_the_mean(rows):
    found = assess(SymbolicRegressor(**QUICK), *rows, time=2020 + np.arange(120) % 4)
    assert found.n_rows == 30 and found.verdict == []
