"""What is printed or exported is what predicts. C and Excel are in tests/formula/test_export.py."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.optimize import minimize
from sklearn.metrics import log_loss
from strategies import AWKWARD_NAMES
from user_cases.subjects import SEARCHES, fitted, for_each, formulas, law, outputs, whole_front

from sapwood import Formula, GeneticRegressor, SymbolicClassifier, SymbolicRegressor
from sapwood.fitting.constants import inexact_constants, with_values

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")


def assert_exports_agree(formula, X, expected):
    def exported(language):
        exec(formula.export(language), names := {})
        return names["predict"]

    scalar = exported("python")
    as_sympy = sympy.lambdify([sympy.Symbol(name) for name in X], formula.sympy(), dummify=True)
    with np.errstate(all="ignore"):
        through_sympy = as_sympy(*X.to_numpy().T) + np.zeros(len(X))
    for values in (
        Formula.parse(str(formula))(X),
        exported("numpy")(X),
        [scalar(row) for row in X.to_numpy().tolist()],
        through_sympy,
    ):
        assert np.shape(values) == (len(X),)
        np.testing.assert_allclose(values, expected, rtol=1e-12, atol=1e-9 * expected.std())


@for_each()
def test_every_member_in_every_export_under_awkward_names(kind):
    X, y = law(noise=0.3, names=["lambda", "a b", "E"])
    for name in AWKWARD_NAMES:
        X[name] = X.get(name, np.random.default_rng(len(X.columns)).uniform(1, 2, 100))
    for model in whole_front(fitted(kind, X, y)):
        for formula, values in zip(formulas(model), outputs(model, X).T, strict=True):
            assert set(formula.variables) <= set(X)
            assert_exports_agree(formula, X, values)


def test_protected_operators_agree_where_the_protection_acts():
    X = pd.DataFrame({"x": np.linspace(-2, 2, 100)})
    model = fitted(GeneticRegressor, X, np.sqrt(abs(X.x)), operators="+ * / sqrt log")
    points = pd.DataFrame({"x": [-1.4, 0, 1e-4]})
    assert model.formula_.definitions
    assert_exports_agree(model.formula_, points, np.sqrt(abs(points.x)).to_numpy())


@for_each(SymbolicRegressor, SymbolicClassifier)
def test_max_size_counts_the_printed_formula(kind):
    X, y = law(noise=0.3)
    for model in whole_front(fitted(kind, X * [1e3, 1, 1] + 5, y, max_size=7)):
        assert all(Formula.parse(str(formula)).size <= 7 for formula in formulas(model))


@for_each(*SEARCHES)
def test_constants_are_short_and_no_weight_is_zero(kind):
    X, y = law(noise=1)
    for model in whole_front(fitted(kind, X * [1e5, 1, 1], y)):
        for formula in formulas(model):
            values = [formula.nodes[i] for i in inexact_constants(formula.nodes)]
            assert all(float(f"{value:.6g}") == value for value in values)
            assert formula.size == 1 or 0.0 not in formula.nodes


def test_scipy_cannot_improve_the_constants_of_a_nested_law():
    X, _ = law()
    y = 68 * X.a * (X.b + 0.165 * X.c) + np.random.default_rng(1).normal(0, 2, 100)
    nodes = fitted(SymbolicRegressor, X, y).formula_.nodes
    free = inexact_constants(nodes)

    def loss(values):
        return np.mean((Formula(tuple(with_values(nodes, free, values)))(X) - y) ** 2)

    start = np.array([nodes[i] for i in free])
    assert loss(start) < 1.001 * minimize(loss, start, method="Nelder-Mead").fun < 5


def test_the_listed_loss_of_two_classes_is_that_of_the_probabilities():
    X, y = law(noise=1)
    for model in whole_front(fitted(SymbolicClassifier, X, y)):
        loss = log_loss(y > np.median(y), model.predict_proba(X))
        assert model.front_.train_loss[model.choice_] == pytest.approx(loss)
