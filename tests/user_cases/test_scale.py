"""Units, offsets and dull columns. `SymbolicRegressor` has its own in tests/estimators."""

import numpy as np
import pandas as pd
import pytest
from user_cases.subjects import KINDS, fitted, for_each, formulas, law, quality, whole_front

from sapwood import (
    Formula,
    GeneticClassifier,
    GeneticRegressor,
    SymbolicClassifier,
    SymbolicFeatures,
)
from sapwood.search.stability import form_of

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")


@pytest.mark.parametrize("factor", [1e-12, 1e-3, 1e12, 1e40])
def test_the_targets_scale_changes_no_feature(factor):
    X, y = law(noise=0.3)
    plain, scaled = (fitted(SymbolicFeatures, X, y * f) for f in (1, factor))
    assert [*map(form_of, scaled.formulas_)] == [*map(form_of, plain.formulas_)]
    assert quality(scaled, X, y) == pytest.approx(quality(plain, X, y), abs=2e-4)


@pytest.mark.parametrize(("kind", "least"), [(SymbolicFeatures, 0.999), (SymbolicClassifier, 0.93)])
def test_a_unix_time_column(kind, least):
    X, y = law()
    X["a"] = 1.7e9 + 40 * X.a
    model = fitted(kind, X, y, effort=0.5)
    model.formulas_ = [Formula.parse(str(formula), list(X)) for formula in model.formulas_]
    assert quality(model, X, y) > least


@for_each(*KINDS[1:])
def test_boolean_integer_constant_and_duplicated_columns(kind, rng):
    X = pd.DataFrame({"same": 3.0, "flag": rng.random(100) < 0.7, "count": rng.integers(1, 9, 100)})
    X["copy"] = X["count"]
    y = (3.0 * X["flag"] * X["count"]).to_numpy()
    model = fitted(kind, X, y)
    assert quality(model, X, y) > 0.8
    assert not any("same" in f.variables for each in whole_front(model) for f in formulas(each))


@for_each()
def test_every_label_of_a_text_column_can_be_used(kind):
    X = pd.DataFrame({"metal": ["copper", "iron", "tin", "zinc"] * 25})
    model = fitted(kind, X, 1.0 * (X.metal == "zinc").to_numpy())
    assert {name for formula in formulas(model) for name in formula.variables} == {"metal=zinc"}


@for_each()
def test_only_constant_columns(kind):
    X = pd.DataFrame({"a": np.full(20, 3.0), "b": 1.0})
    assert not any(f.variables for f in formulas(fitted(kind, X, np.arange(20.0))))


def test_features_of_a_constant_target_are_finite():
    X, _ = law()
    assert np.isfinite(fitted(SymbolicFeatures, X, np.full(100, 0.1)).transform(X)).all()


def test_features_of_noise_come_with_a_plain_statement():
    with pytest.warns(UserWarning, match="Nothing was found"):
        fitted(SymbolicFeatures, law()[0], np.random.default_rng(1).normal(5, 1, 100))


def test_the_feature_of_a_saturation_curve(rng):
    X = pd.DataFrame(rng.uniform(0.05, 6, (60, 3)), columns=["noise", "S", "more"])
    y = 0.012 * X.S / (0.8 + X.S) * rng.normal(1, 0.03, 60)
    (feature,) = fitted(SymbolicFeatures, X, y, effort=1).formulas_
    assert form_of(feature).removeprefix("?*") == "S/(S + ?)"


@for_each(SymbolicClassifier, SymbolicFeatures, GeneticRegressor, GeneticClassifier)
@pytest.mark.parametrize("seed", range(2))
def test_formulas_are_finite_in_the_widened_box(kind, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.lognormal(size=80), rng.normal(size=80), rng.integers(0, 5, 80)])
    y = np.tanh(3 * X[:, 1]) + np.log(X[:, 0]) + rng.normal(0, 0.5, 80)
    low, high, margin = X.min(axis=0), X.max(axis=0), 0.1 * np.ptp(X, axis=0)
    low, high = np.where((low >= 0) & (low < margin), low, low - margin), high + margin
    points = np.clip(rng.uniform(2 * low - high, 2 * high - low, (20_000, 3)), low, high)
    for model in whole_front(fitted(kind, X, y)):
        assert all(np.isfinite(formula(points)).all() for formula in formulas(model))
