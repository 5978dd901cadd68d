import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapwood import Formula
from sapwood.data import Data
from sapwood.search.scaling import Scaling, promised_box


def scaling_of(X, excluded=(), kept=()):
    data = Data.of(X, X[:, 0], "abcd"[: X.shape[1]])
    return Scaling.of(data, X.min(axis=0), X.max(axis=0), excluded, kept)


@given(st.floats(-30, 30), st.sampled_from([0, 3, -3, 1e7]))
def test_the_kernels_columns_are_of_order_1_and_map_back(exponent, offset):
    X = 10**exponent * (np.random.default_rng(0).uniform(-1, 1, (50, 1)) + offset)
    scaling = scaling_of(X)
    z = scaling.apply(X)
    assert np.abs(z).mean() == pytest.approx(1, rel=1e-5) and np.ptp(z) > 0.05
    (nodes,) = scaling.in_user_units()
    np.testing.assert_allclose(Formula(tuple(nodes), ("a",))(X), z[:, 0], atol=1e-5)
    back = Formula(tuple(scaling.standardised(["a"])), ("a",))(z.astype(float))
    np.testing.assert_allclose(back, X[:, 0], atol=1e-5 * np.ptp(X))


def test_zero_stays_the_origin_unless_it_is_far_away(rng):
    X = rng.uniform(0, 100, (30, 2)) + np.array([300, 1.7e9])
    assert scaling_of(X).origin == pytest.approx([0, 1.7e9 + 50], abs=10)


def test_constant_copied_and_excluded_columns_are_dropped_unless_kept(rng):
    a, d = rng.normal(size=(2, 20))
    X = np.column_stack([a, np.ones(20), a, d])
    assert scaling_of(X, excluded=["d"]).names == ("a",)
    assert scaling_of(X, kept=["c"]).names == ("a", "c", "d")


def test_the_box_is_a_tenth_wider_but_keeps_each_sign():
    box = promised_box("abc", np.array([-1.0, 0.1, -10]), np.array([1.0, 10, -0.1]))
    assert box["a"] == pytest.approx((-1.2, 1.2))
    assert 0 < box["b"][0] < 0.1 and -0.1 < box["c"][1] < 0
