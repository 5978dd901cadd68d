import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import erf
from sklearn.base import clone
from strategies import CUSTOM

import sapwood
from sapwood import GeneticRegressor, SymbolicRegressor, Units
from sapwood.kernels.terms.primitives import primitives_for
from sapwood.operators import OPERATORS, PROTECTED
from sapwood.operators.catalogue import UNRESERVED
from sapwood.priors.constraints import _nestings

softplus, hyp = CUSTOM["softplus"], CUSTOM["hyp"]


@sapwood.operator
def shift(a, b):  # named as one of the search's forms, and with no symmetry
    return np.tanh(a) * np.exp(-((a - b) ** 2))


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.uniform(-2, 2, (200, 2)) * [1, 3], columns=["a", "b"])


@pytest.mark.parametrize(
    ("law", "own"),
    [
        ("b + 2*softplus(3*a)", softplus),
        ("softplus(-3*a)", softplus),
        ("hyp(a, b)", hyp),
        ("shift(2*a, b/2)", shift),
    ],
)
def test_a_law_comes_back_exactly(law, own, X):
    law = sapwood.Formula.parse(law, operators=[own])
    model = SymbolicRegressor(operators=["+", "*", "/", own], random_state=0).fit(X, law(X))
    assert model.formula_.size <= law.size
    np.testing.assert_allclose(model.predict(5 * X), law(5 * X), rtol=1e-12, atol=1e-12)


def test_namesakes_get_loops_of_their_own(X):
    for function in (np.sinh, np.cosh):
        own = sapwood.operator(function, "own")
        options = {"operators": ["+", own], "random_state": 0}
        for model in (
            SymbolicRegressor(**options),
            GeneticRegressor(population_size=50, n_generations=5, **options),
        ):
            model.fit(X, function(X["a"]))
            np.testing.assert_allclose(model.predict(X), function(X["a"]))


def test_clones_pickles_and_worker_processes_give_the_same_formula(X):
    y = softplus(X["a"]) * X["b"]
    model = SymbolicRegressor(operators=["+", "*", softplus], effort=0.05, random_state=0)
    formula = pickle.loads(pickle.dumps(model.fit(X, y))).formula_
    assert formula.custom_operators == (softplus,)
    with joblib.parallel_config("loky"):
        assert clone(model).set_params(n_jobs=2).fit(X, y).formula_ == formula


def test_with_units_an_operator_takes_pure_numbers(X):
    X = X.abs() + 0.5
    units = Units({"a": "m", "b": "m"}, "m")
    model = SymbolicRegressor(operators=["*", "/", softplus], units=units, random_state=0)
    assert str(model.fit(X, X["a"] * softplus(X["b"] / X["a"])).formula_) == "a*softplus(b/a)"


def test_abs_tan_and_atan_are_built_in(X):
    y = abs(X["a"]) + np.arctan(X["b"]) + np.tan(X["a"] / 2)
    model = SymbolicRegressor(operators="+ * abs tan atan", random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)


def test_a_step_is_found_with_erf(X):
    y = 3 * erf(2 * X["a"])
    model = SymbolicRegressor(operators="+ * erf", effort=0.05, random_state=0).fit(X, y)
    assert str(model.formula_) == "3*erf(2*a)"


def test_there_is_room_for_16_and_too_many_are_refused():
    many = [sapwood.operator(np.sinh, f"f{k}") for k in range(40)]
    plain = [op for op in OPERATORS.values() if op not in PROTECTED.values()]
    plain = [op for op in plain if op.name not in UNRESERVED]
    assert len(primitives_for([*plain, *many[:16]])) == len(primitives_for(plain)) + 16
    with pytest.raises(ValueError, match="too many"):
        SymbolicRegressor(operators=many).fit([[1], [2], [3]], [1, 2, 3])


def test_starts_templates_and_nestings_may_name_an_operator(X):
    options = {"operators": ["+", "*", softplus, hyp], "effort": 0.1, "random_state": 0}
    y = softplus(3 * hyp(X["a"], X["b"]) - 6)
    for given in (
        {"start": "softplus(2*hyp(a, b) - 5)"},
        {"template": "softplus(k*hyp(a, b) + m)"},
    ):
        np.testing.assert_allclose(SymbolicRegressor(**options, **given).fit(X, y).predict(X), y)
    constraints = sapwood.Constraints(forbidden_nestings={"softplus": "hyp"})
    model = SymbolicRegressor(constraints=constraints, **options).fit(X, y)
    assert not any(("softplus", "hyp") in _nestings(f.nodes) for f in model.front_["formula"])


def test_a_value_times_itself_is_known_not_to_be_negative():
    bump = sapwood.operator(lambda a: 1 / (1 + a * a), "bump")
    X = np.linspace(-3, 3, 100)[:, None]
    model = sapwood.SymbolicRegressor(operators=["+", bump], effort=0.03, random_state=0)
    assert model.fit(X, 3 * bump(X[:, 0])).notes_ == []
