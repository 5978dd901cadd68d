import ctypes
import itertools
import re

import numpy as np
import pytest
from strategies import CUSTOM

import sapwood
from sapwood.kernels import loops
from sapwood.kernels.lanewise import padded
from sapwood.kernels.terms import records
from sapwood.kernels.terms.primitives import describe, primitives_for
from sapwood.losses import IDENTITY, LOSSES
from sapwood.operators import OPERATORS
from sapwood.operators.derivatives import partials
from sapwood.operators.intervals import Interval

every_operator = pytest.mark.parametrize("operator", OPERATORS.values(), ids=list(OPERATORS))
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def call(loop, n_rows, *vectors):
    loop.ctypes(n_rows, 0.0, *[vector.ctypes.data for vector in vectors] * 2)


def run_and_compare(operator, dtype, arguments):
    n_rows = arguments.shape[1]
    buffers = padded(3, n_rows, dtype)
    buffers[1:, :n_rows] = arguments
    call(loops.operator_loop(operator, dtype), n_rows, *buffers)
    with np.errstate(all="ignore"):
        expected = operator.function(*buffers[1 : 1 + operator.arity].astype(float)).astype(dtype)
    limits = np.finfo(dtype)
    # exp(b*log(a)) magnifies the logarithm's last bit by the size of the exponent.
    units = {"pow": limits.maxexp, "erf": 16}.get(operator.name, 4)
    if operator.name in ("erfc", "gamma", "lgamma"):
        units = 2 * limits.maxexp
    # Beside its zeros, lgamma is a difference of larger numbers.
    least = 64 * limits.eps if operator.name == "lgamma" else 4 * limits.tiny
    if operator.name == "lgamma":  # it has no value at minus infinity, and libraries differ
        expected[buffers[1] == -np.inf] = np.nan
    np.testing.assert_allclose(buffers[0], expected, rtol=units * limits.eps, atol=least)


@every_operator
@both_precisions
def test_accurate_from_tiny_to_huge_arguments(operator, dtype, rng):
    scales = np.repeat([1e-20, 1e-3, 1, 10, 1e3, 1e6, 1e9, 1e15, 1e30], 500)
    run_and_compare(operator, dtype, rng.normal(size=(2, len(scales))) * scales)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_waves_are_accurate_at_every_large_exponent_of_float32(name, rng):
    mantissas = rng.uniform(1, 1.99, 2000) * rng.choice([-1, 1], 2000)
    arguments = np.ldexp(mantissas, np.arange(19, 128)[:, None])
    run_and_compare(OPERATORS[name], np.float32, arguments.reshape(1, -1))


@every_operator
@both_precisions
def test_zero_nan_and_overflow_are_as_in_numpy(operator, dtype):
    largest = np.finfo(dtype).max / 2
    edges = [0, 1, -1, 2, -3, 0.5, 88, 100, -200, 1000, largest, np.inf, -np.inf, np.nan, 1e-41]
    run_and_compare(operator, dtype, np.array(list(itertools.product(edges, edges))).T)


@every_operator
def test_every_operator_is_vector_code(operator, monkeypatch):
    modules = []
    monkeypatch.setattr(loops, "address_of", lambda name, write: modules.append(write()))
    loops.operator_loop(operator, np.float32)
    code = str(modules[0])
    assert "store <16 x" in code
    assert not re.search(r"= f(add|sub|mul|div) float", code)


@pytest.mark.parametrize("loss", [kind() for kind in LOSSES.values()], ids=list(LOSSES))
@pytest.mark.parametrize("n_rows", [1, 16, 37])
@both_precisions
def test_losses_sum_only_the_real_rows(loss, n_rows, dtype, rng):
    output, target = padded(2, n_rows, dtype)
    output[:], target[:] = (
        np.nan,
        rng.choice([-1, 1] if loss.link is IDENTITY else [1, 3], len(target)),
    )
    output[:n_rows] = rng.normal(size=n_rows) * 5
    sums = np.ones(2)
    call(loops.loss_loop(loss, dtype), n_rows, sums, output, target)
    costs = loss(target[:n_rows].astype(float), loss.link.prediction(output[:n_rows].astype(float)))
    np.testing.assert_allclose(sums, [1 + costs.sum(), 1 + (costs**2).sum()], rtol=1e-5)


@pytest.mark.parametrize("function", [np.log1p, np.expm1])
@both_precisions
def test_primitives_that_are_no_operators_are_accurate(function, dtype, rng):
    edges = [0, -1, 88, -200, np.inf, -np.inf, np.nan]
    values = rng.normal(size=3000) * np.repeat([1e-20, 1e-6, 0.1, 1, 30, 1e30], 500)
    run_and_compare(sapwood.operator(function), dtype, np.array([[*values, *edges]] * 2))


@pytest.mark.parametrize("operator", CUSTOM.values(), ids=list(CUSTOM))
def test_custom_loops_give_numpys_values_slopes_and_bounds(operator, rng):
    primitive = primitives_for([operator])[-1]
    table = np.zeros(1, records.PRIMITIVE)
    describe([primitive], table)
    a, b, a_high, b_high, first, second, third = vectors = padded(7, 160, np.float32)
    vectors[:2] = rng.uniform(-2, 2, (2, 160))
    vectors[2:4] = vectors[:2] + rng.uniform(0, 1, (2, 160))

    def run(kind, *arguments):
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_double, *[ctypes.c_int64] * 6)
        signature(int(table[kind][0]))(160, 1.0, *[v.ctypes.data for v in (arguments * 2)[:6]])

    def check(found, expected):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)

    with np.errstate(all="ignore"):
        run("forward", first, a, b)
        check(first, primitive.function(a, b, 1.0))
        run("bounds", first, second, a, a_high, b, b_high)
        bounds = primitive.function(Interval(a, a_high), Interval(b, b_high), 1.0)
        check([first, second], [bounds.low, bounds.high])
        first[:] = 1
        run("backward", first, a, b, second, third)
        by_a, _, by_c = partials(primitive.function, a, b, 1.0)
        check(first, by_a)
        check(third, by_c)
