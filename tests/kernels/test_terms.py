import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from scipy.optimize import least_squares

from sapwood import Formula
from sapwood.formula.algebra import Simplifier
from sapwood.formula.domain import singularities
from sapwood.kernels.terms import screening
from sapwood.kernels.terms.coding import Encoder, decode
from sapwood.kernels.terms.primitives import primitives_for
from sapwood.kernels.terms.problem import Limits, Problem
from sapwood.learners.searching import DEFAULT_OPERATORS
from sapwood.losses import find_loss
from sapwood.operators import find_operators
from sapwood.priors.criterion import Criterion

PRIMITIVES = primitives_for(find_operators(DEFAULT_OPERATORS + " abs atan"))
BOX = {"x0": (0.5, 2.0), "x1": (-1.0, 1.0)}


def table(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.uniform([0.5, -1], [2, 1], (n_rows, 2)).astype(np.float32).astype(float)
    y = np.exp(-0.7 * X[:, 0] * X[:, 1]) + np.sin(2 * X[:, 0]) + rng.normal(0, 0.2, n_rows)
    return X, y, rng.uniform(0.5, 1.5, n_rows)


def problem_of(X, y, weights, loss="squared"):
    boxes = np.array([np.transpose(list(BOX.values()))] * 2)
    return Problem(X, y, weights, PRIMITIVES, find_loss(loss), Limits(40, boxes), Criterion())


def formula_of(model):
    return Formula(tuple(decode(model, PRIMITIVES, [["x0"], ["x1"]])))


def model_of(formula):
    return Encoder(PRIMITIVES, {"x0": 0, "x1": 1})(Simplifier({"x0"})(formula.nodes))


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([7, 100, 1500]), st.sampled_from(["squared", "huber"]))
def test_every_model_of_a_chain_has_the_loss_that_numpy_gives_and_no_pole(seed, n_rows, loss):
    X, y, weights = table(seed, n_rows + 5)
    problem = problem_of(X, y, weights, loss)
    archive = problem.empty_archive()
    archive[1:2] = problem.refit(archive[1:2], n_rows)
    archive, _ = problem.explore(archive, n_rows, np.array([seed], np.uint64), 1e7, 60)
    found = archive[archive["score"] < np.inf]
    assert len(found) > 3
    for model in found:
        formula = formula_of(model)
        costs = find_loss(loss)(y, formula(X))[:n_rows]
        assert model["loss"] == pytest.approx(np.average(costs, weights=weights[:n_rows]), rel=5e-3)
        assert not singularities(
            formula.nodes, {k: (a + 1e-5, b - 1e-5) for k, (a, b) in BOX.items()}
        )
        np.testing.assert_allclose(formula_of(model_of(formula)[0])(X), formula(X), atol=5e-3)


def test_constants_come_out_as_scipy_fits_them():
    X, y, weights = table(0, 1300)
    start = Formula.parse("0.1 + 0.5*exp(-0.3*x0*x1) + 0.8*sin(1.7*x0)")
    (model,) = problem_of(X, y, weights).refit(model_of(start), 1300, n_steps=30)

    def errors(c):
        fitted = c[0] + c[1] * np.exp(c[2] * X[:, 0] * X[:, 1]) + c[3] * np.sin(c[4] * X[:, 0])
        return np.sqrt(weights / weights.sum()) * (fitted - y)

    best = 2 * least_squares(errors, [0, 1, -0.7, 1, 2]).cost
    assert model["loss"] == pytest.approx(best, rel=2e-4)


def test_a_model_with_a_pole_in_the_box_scores_infinity():
    models = model_of(Formula.parse("1/(x1 - 0.99999)"))
    assert problem_of(*table(0, 50)).refit(models, 50)["score"] == np.inf


@njit
def screened(chains, term, n_rows):
    count, before, without = screening.prepare(chains[0], 0, n_rows)
    return before, without, screening.gain(chains[0], term[0], count, 0, n_rows)


@pytest.mark.parametrize("n_rows", [9, 300])
@pytest.mark.parametrize("text", ["sin(1.9*x0)", "x1/x0", "x0"])
def test_screening_gives_the_gain_of_a_least_squares_refit(text, n_rows):
    X, y, weights = table(1, n_rows)
    problem, current = problem_of(X, y, weights), Formula.parse("0.3 + 0.2*x0 - 0.4*x1")
    chain = problem._chain(n_rows)
    chain["current"], chain["removed"] = model_of(current), 0
    term = model_of(Formula.parse(text))
    term["nodes"][0, :-1], term["length"] = term["nodes"][0, 1:].copy(), term["length"] - 2

    def least(*columns):
        design = np.column_stack([np.ones(n_rows), *columns]) * np.sqrt(weights)[:, None]
        target = y * np.sqrt(weights)
        return np.sum((design @ np.linalg.lstsq(design, target)[0] - target) ** 2)

    before, without, gain = screened(chain, term, n_rows)
    assert before == pytest.approx(weights @ (y - current(X)) ** 2, rel=1e-4)
    assert without == pytest.approx(least(X), rel=1e-4)
    expected = -1 if text == "x0" else least(X) - least(X, Formula.parse(text)(X))
    assert gain == pytest.approx(expected, rel=2e-3, abs=1e-5)
