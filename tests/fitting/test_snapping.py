import numpy as np
import pytest

from sapwood import Formula
from sapwood.data import Data
from sapwood.fitting.constants import fit_constants, inexact_constants
from sapwood.fitting.snapping import roundings, snaps
from sapwood.losses.regression import Squared


def fitted(start, law, noise):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 5, (200, 1))
    data = Data.of(X, Formula.parse(law, ["x"])(X) + noise * rng.normal(size=200), ["x"])
    nodes = Formula.parse(start).nodes
    return fit_constants(nodes, inexact_constants(nodes), data, Squared().scaled_to(data))


def snapped(fit, in_user_units=True):
    steps = [step.nodes for step in snaps(fit, 200, in_user_units)]
    return [node for node in [fit.nodes, *steps][-1] if isinstance(node, float)]


def test_exponents_zeros_and_multiples_of_pi_become_exact():
    fit = fitted("6.13*x**0.473 + 0.137", "2*pi*sqrt(x)", 1e-4)
    assert snapped(fit) == [2 * np.pi, 0.5, 0]
    assert snapped(fit, in_user_units=False) == [pytest.approx(2 * np.pi, rel=1e-4), 0.5, 0]


def test_a_value_that_the_data_tells_from_an_exact_one_stays():
    fit = fitted("1.13*x**1.913", "3.0713*x**2.0319", 1e-3)
    assert snapped(fit) == fit.values.tolist()


def test_a_vague_value_is_not_taken_for_an_exact_one():
    fit = fitted("1.13*x", "pi*x", 3)
    assert snapped(fit) == fit.values.tolist()


@pytest.mark.parametrize(("noise", "expected"), [(1, 2.72), (1e-3, 2.71936)])
def test_rounding_keeps_the_digits_that_the_data_fixes(noise, expected):
    fit = fitted("1.13*x", "2.71936*x", noise)
    value = next(roundings(fit, 200))[0]
    assert len(repr(value)) <= len(repr(expected)) + 1
    assert value == pytest.approx(fit.values[0], abs=0.3 * noise / np.sqrt(200 * 10))
