"""Formulas in PyTorch and JAX: columns go by name, and gradients are the true ones."""

from math import exp, log
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from strategies import CUSTOM

from sapwood import Formula
from sapwood.operators import OPERATORS


def parse(text):
    return Formula.parse(text, ["x0", "x1"], CUSTOM.values())


@pytest.fixture(params=["torch", "jax"])
def library(request):
    name, module = request.param, pytest.importorskip(request.param)
    transforms = module.func if name == "torch" else module
    tensor = module.tensor if name == "torch" else module.numpy.asarray

    def derivative(formula, points, transform="grad", dtype="float64"):
        function = getattr(formula, name)(dtype)
        found = getattr(transforms, transform)(lambda X: function(X).sum())
        return np.asarray(found(tensor(np.array(points, dtype))))

    with module.enable_x64() if name == "jax" else module.enable_grad():
        yield SimpleNamespace(function=lambda f: getattr(f, name)(), derivative=derivative)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(("a", "b"), [("a", "b"), ("x0", "x1")])
def test_a_frames_columns_go_by_name(library, frame, a, b):
    table = frame({b: [1.0, 2.0], "note": ["x", "y"], a: [5, 9]})
    for columns in ([a, b], None):
        assert library.function(Formula.parse(f"{a} - {b}", columns))(table).tolist() == [4, 7]
    assert library.function(Formula.parse("3"))(table).tolist() == [3, 3]
    with pytest.raises(ValueError, match=f"lacks the columns \\['{a}'\\]"):
        library.function(Formula.parse(f"{a} - {b}"))(frame({b: [1.0], "c": [2.0]}))


EXTREMES = [
    ("pdiv(x0, exp(x1))", (2, -400), (0, 0)),
    ("pdiv(x0, x1) + plog(x1) + psqrt(x1) + x0", (2, 0), (1, 0)),
    ("x0*plog(exp(x1)) + x1", (2, -720), (0, 1)),
    ("guarded(x0, x1) + root(x1) + x0", (2, 0), (1, 0)),
    ("max(x0, -1/exp(x1))", (2, -400), (1, 0)),
    ("min(x0, exp(x1))", (2, 800), (1, 0)),
    ("x0/exp(x1)", (2, -400), (exp(400), -2 * exp(400))),
    ("x0*exp(x1)**-1", (2, -400), (exp(400), -2 * exp(400))),
    ("x0/tanh(exp(x1))", (2, -400), (exp(400), -2 * exp(400))),
    ("log(x0/x1)", (2, 1e-200), (0.5, -1e200)),
    ("log(exp(x0*x1))", (26.6, 26.6), (26.6, 26.6)),
    ("x0/(1 + 2*exp(x1)) + x1", (2, 800), (0, 1)),
    ("exp(x0)/(exp(x0) + exp(x1))", (400, 400), (0.25, -0.25)),
    ("tanh(x0/x1) + atan(x0/x1) + x0", (2, 1e-200), (1, -0.5)),
    ("exp(-1/square(x1)) + x0", (2, 1e-120), (1, 0)),
    ("asin(x0) + sqrt(x1) + x0 + x1", (1, 0), (1, 1)),
    ("x0**x1", (0, 1), (1, 0)),
    ("2**x0*x1**2", (3, -1), (8 * log(2), -16)),
    ("exp(x0) + 1e-300*x1", (709.7, 1), (exp(709.7), 1e-300)),
    ("3", (1, 2), (0, 0)),
]


@pytest.mark.parametrize(("text", "point", "expected"), EXTREMES)
def test_the_gradient_is_true_though_a_step_overflows(library, text, point, expected):
    assert np.isfinite(parse(text)([point]))
    for transform in ("grad", "jacfwd"):
        found = library.derivative(parse(text), [point], transform)
        np.testing.assert_allclose(found, [expected], rtol=1e-12)


def test_the_same_holds_in_float32(library):
    found = library.derivative(parse("pdiv(1, exp(x0)) + 1/exp(x1)"), [[-60, -60]], dtype="float32")
    np.testing.assert_allclose(found, [[0, -exp(60)]], rtol=1e-5)


def test_every_operators_gradient_matches_differences(library, rng):
    points = rng.uniform(0.05, 0.8, (5, 2))
    for operator in (OPERATORS | CUSTOM).values():
        formula = Formula((*["x0", "x1"][: operator.arity], operator))
        slopes = [(formula(points + h) - formula(points - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
        found = library.derivative(formula, points)
        np.testing.assert_allclose(found.T, slopes, 1e-5, 1e-7, err_msg=operator.name)


def test_second_derivatives_are_kept(library):
    found = library.derivative(parse("x0**2 + x0*x1**3"), [[0, 2]], "hessian")
    np.testing.assert_allclose(found.reshape(2, 2), [[2, 12], [12, 0]])


def test_the_gradient_survives_compiling():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        for text, point, expected in EXTREMES:
            gradient = jax.jit(jax.grad(lambda X, text=text: parse(text).jax()(X).sum()))
            found = gradient(np.array([point], float))
            np.testing.assert_allclose(found, [expected], rtol=1e-12, err_msg=text)


def test_backward_fills_in_the_gradient_and_can_be_repeated():
    torch = pytest.importorskip("torch")
    X = torch.tensor([[2.0, -400.0], [2.0, 0.0]], dtype=torch.float64, requires_grad=True)
    parse("pdiv(x0, exp(x1))").torch()(X).sum().backward()
    assert X.grad.tolist() == [[0, 0], [1, -2]]
    assert torch.autograd.gradgradcheck(parse("x0*sin(x1)").torch(), X)
