"""Bounds, curvature, points to pass through and plateaus steer the search, and hold afterwards."""

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood import Constraints, SymbolicClassifier, SymbolicRegressor, Units

RNG = np.random.default_rng(0)
X = pd.DataFrame({"c": RNG.uniform(1, 5, 80), "k": RNG.uniform(1, 2, 80)})
NOISE = RNG.normal(size=80)
GRID = pd.DataFrame({"c": np.linspace(1, 5, 200), "k": 1.5})


def fit(y, units=None, loss="auto", **limits):
    options = {"effort": 0.3, "random_state": 0, "units": units, "loss": loss}
    return SymbolicRegressor(constraints=Constraints(**limits), **options).fit(X, y)


def test_bounds_hold_beyond_the_data():
    y = 5 * np.exp(-0.6 * X.c) + 0.15 * NOISE
    model = fit(y, bounds=(0, None))
    wider = pd.DataFrame({"c": np.linspace(1, 9, 200), "k": 1.5})
    assert all(formula(wider).min() >= 0 for formula in model.front_.formula)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(("limit", "sign"), [("convex", 1), ("concave", -1)])
def test_curvature_has_its_sign_although_the_data_wiggles(limit, sign):
    y = sign * (X.c - 3) ** 2 + np.sin(3 * X.c)
    model = fit(y, **{limit: "c"})
    assert all((sign * np.diff(f(GRID), 2)).min() > -1e-9 for f in model.front_.formula)
    assert model.score(X, y) > 0.7


def test_a_formula_passes_through_the_origin_whatever_the_other_columns():
    y = 3 * X.k * X.c / (0.7 + X.c) + 0.1 * NOISE
    model = fit(y, through=[({"c": 0}, 0)])
    for formula in model.front_.formula:
        np.testing.assert_allclose(formula(X.assign(c=0)), 0, atol=1e-6)
    assert model.score(X, y) > 0.95 and model.formula_.size < 16


def test_a_formula_passes_through_several_points():
    y = 1 + np.sqrt(X.c) + 0.05 * NOISE
    model = fit(y, through=[({"c": 0}, 1.2), ({"c": 9}, 4.1)])
    np.testing.assert_allclose(model.predict(X[:2].assign(c=[0, 9])), [1.2, 4.1], atol=1e-6)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("loss", ["auto", "gamma"])
def test_a_curve_that_still_rises_in_the_data_levels_off(loss):
    y = np.log(1 + X.c) * (1 + 0.02 * NOISE)
    model = fit(y, loss=loss, levels_off="c")
    far, farther = model.predict(X[:2].assign(c=[1e6, 1e9], k=1.5))
    assert far == pytest.approx(farther, rel=0.01) and y.max() < far < 10
    assert model.score(X, y) > 0.95


def test_limits_steer_a_search_with_units():
    y = X.k * ((X.c / X.k - 2.5) ** 2 + 0.8 * np.sin(4 * X.c / X.k) + 0.3)
    model = fit(y, Units({"c": "m", "k": "m"}, "m"), convex="c", bounds=(0, None))
    assert np.diff(model.predict(GRID), 2).min() > -1e-9 and model.predict(GRID).min() >= 0
    assert model.score(X, y) > 0.6


def test_limits_are_saved(tmp_path):
    model = fit(X.c * X.k, bounds=(0, None), through=[({"c": 0}, 0)], convex="c")
    assert str(model.formula_) == "c*k"
    model.save(tmp_path / "model.json")
    assert sapwood.load(tmp_path / "model.json").constraints == model.constraints


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"bounds": (1, 0)}, "low below high"),
        ({"bounds": 3}, "low below high"),
        ({"convex": "c", "concave": "c"}, "cannot be convex and concave"),
        ({"through": [({"d": 0}, 0)]}, "'d', which is not a column"),
        ({"through": ({"c": 0}, 0)}, "takes pairs"),
        ({"through": [({"c": 0}, -1)], "bounds": (0, None)}, "breaks bounds"),
    ],
)
def test_mistakes_are_named(limits, message):
    with pytest.raises(ValueError, match=message):
        fit(X.c, **limits)


def test_the_classifier_refuses_limits_on_a_number():
    with pytest.raises(ValueError, match="are for a number"):
        SymbolicClassifier(constraints=Constraints(convex="c")).fit(X, X.c > 2)
