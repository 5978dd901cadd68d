"""The shrunk linear models, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.linear_model import lars_path_gram

from sapwood.fitting.linear import _least_angle_order, shrunk_linear_models


@pytest.mark.parametrize("seed", range(8))
def test_columns_enter_in_the_order_of_least_angle_regression(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 12)) + 0.5 * rng.normal(size=(60, 1))
    y = X @ rng.normal(size=12) + rng.normal(size=60)
    gram = X.T @ X + np.eye(12)
    expected = lars_path_gram(y @ X, gram, n_samples=1, max_iter=6)[1]
    assert _least_angle_order(gram, y @ X, 6) == list(expected)


def test_copies_and_constant_columns_do_no_harm(rng):
    x = rng.normal(size=40)
    X = np.column_stack([x, np.ones(40), x])
    *_, last = shrunk_linear_models(X, 3 * x + 1, np.ones(40), 5)
    np.testing.assert_allclose([*last.weights, last.intercept], [1.5, 0, 1.5, 1], atol=1e-3)
