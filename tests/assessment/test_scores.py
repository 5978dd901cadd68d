import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor
from sklearn.metrics import log_loss, mean_pinball_loss, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sapwood import Formula, SymbolicClassifier, SymbolicRegressor
from sapwood.assessment import Baselines, Split, hold_out


def assess(rng, law, formula, scale=1.0):
    X = pd.DataFrame(rng.uniform(1, 3, (200, 2)), columns=["a", "b"])
    y = scale * (Formula.parse(law)(X) + pd.Series(rng.normal(0, 0.05, 200)))
    split = hold_out(X, y)
    model = SymbolicRegressor(effort=0.001, random_state=0).fit(split.X, split.y)
    model.formula_ = Formula.parse(f"{scale}*({formula})", X.columns)
    return Baselines(model, split).assess(model), model, split


@pytest.mark.parametrize("scale", [1, 1e-12, 1e40])
def test_scores_agree_with_scikit_learns(rng, scale):
    assessment, model, split = assess(rng, "a*b*b", "a*b*b", scale)
    linear = LinearRegression().fit(split.X, split.y).score(split.X_test, split.y_test)
    mean = r2_score(split.y_test, np.full(50, split.y.mean()))
    assert assessment.score == pytest.approx(model.score(split.X_test, split.y_test))
    assert assessment.scores["linear"]["r2"] == pytest.approx(linear, abs=0.005)
    assert assessment.scores["constant"]["r2"] == pytest.approx(mean)
    assert assessment.verdict == []


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("a", "no better than guessing the mean"),
        ("a*b/2 + 2", "no better than a linear model"),
        ("log(a - 2)", "undefined on"),
    ],
)
def test_a_poor_formula_is_called_so(rng, formula, words):
    assert words in assess(rng, "a + b", formula)[0].verdict[0]


@pytest.mark.parametrize(
    ("formula", "verdict"),
    [("a*b*b + 12.8", ""), ("a*b*b", "no better than the best constant"), ("24", "no better")],
)
def test_the_verdict_goes_by_the_fitted_loss(rng, formula, verdict):
    def decile(y, prediction):
        return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))

    X = pd.DataFrame(rng.uniform(0, 3, (4000, 2)), columns=["a", "b"])
    split = hold_out(X, X.a * X.b**2 + rng.normal(0, 10, 4000))
    model = SymbolicRegressor(loss=decile, effort=0.001, random_state=0).fit(split.X, split.y)
    model.formula_ = Formula.parse(formula, X.columns)
    found = Baselines(model, split).assess(model)
    linear = QuantileRegressor(quantile=0.9, alpha=0).fit(split.X, split.y)
    for name, each in {"formula": model, "linear": linear}.items():
        expected = mean_pinball_loss(split.y_test, each.predict(split.X_test), alpha=0.9)
        assert found.scores[name]["loss"] == pytest.approx(expected, rel=0.005)
    assert found.table()[0][-1] == "decile loss"
    assert verdict in found.verdict[0] if verdict else not found.verdict


def test_classes_get_accuracy_and_log_loss(rng):
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = pd.Series(np.where(X.a * X.b + rng.normal(0, 0.1, 200) > 0, "same", "other"))
    split = hold_out(X, y, classes=True)
    model = SymbolicClassifier(effort=0.05, random_state=0).fit(split.X, split.y)
    scores = Baselines(model, split).assess(model).scores
    assert scores["formula"]["accuracy"] == pytest.approx(model.score(*split.scored))
    assert scores["formula"]["log_loss"] == pytest.approx(
        log_loss(split.y_test, model.predict_proba(split.X_test))
    )
    assert scores["constant"]["accuracy"] == np.mean(split.y_test == split.y.mode()[0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_linear_rival_for_classes_is_logistic_regression(rng, n_classes):
    X = pd.DataFrame({"time": 1.7e9 + rng.uniform(0, 100, 90), "b": rng.normal(size=90), "c": 0.0})
    y = pd.qcut(X.time + 30 * X.b + rng.normal(0, 20, 90), n_classes, labels=False)
    model = SymbolicClassifier(effort=0.001, random_state=0).fit(X, y)
    chances = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y).predict_proba(X)
    scores = Baselines(model, Split(X, y)).assess(model).scores
    assert scores["linear"]["log_loss"] == pytest.approx(log_loss(y, chances), rel=1e-4)


def test_scoring_makes_no_copy_of_a_large_table(rng, monkeypatch):
    monkeypatch.setattr("sapwood.assessment.rows._MOST_CELLS", 10_000)
    X = pd.DataFrame(rng.normal(size=(20_000, 50))).add_prefix("c")
    model = SymbolicRegressor(effort=0.001, random_state=0).fit(X[:50], X.c0[:50])
    tracemalloc.start()
    Baselines(model, Split(X, X.c0)).assess(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.to_numpy().nbytes / 2


def test_one_undefined_row_is_named_and_the_others_are_scored(rng):
    X = pd.DataFrame({"a": rng.uniform(1, 9, 400)})
    y = np.log(X.a) + rng.normal(0, 0.05, 400)
    X.loc[399, "a"] = 0
    model = SymbolicRegressor(effort=0.001, random_state=0).fit(X[:200], y[:200])
    model.formula_ = Formula.parse("log(a)", ["a"])
    found = Baselines(model, Split(X[:200], y[:200], X[200:], y[200:])).assess(model)
    assert found.score > 0.98 and found.n_rows == 199
    assert found.verdict[-1].endswith("undefined: 399.")
