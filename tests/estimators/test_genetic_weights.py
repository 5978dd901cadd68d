import numpy as np
import pytest

from sapwood import GeneticClassifier, GeneticRegressor, Layered
from sapwood.estimators import METHODS


def quick(kind=GeneticRegressor, **settings):
    return kind(**{"population_size": 200, "n_generations": 15, "random_state": 0} | settings)


@pytest.fixture
def rows(rng):
    """A third of them are heavy, and follow another law than the rest."""
    X, is_heavy = rng.uniform(1, 2, (150, 2)), np.arange(150) % 3 == 0
    return X, is_heavy, np.where(is_heavy, 50.0, 0.01) * rng.uniform(1, 2, 150)


@pytest.mark.parametrize("method", METHODS)
def test_the_heavy_rows_decide(method, rows):
    X, is_heavy, weights = rows
    product, wide = X[:, 0] * X[:, 1], X[:, 0] > X[:, 1]
    regressor = quick(**METHODS[method]).fit(X, np.where(is_heavy, product, X[:, 0]), weights)
    np.testing.assert_allclose(regressor.predict(X), product)
    classifier = quick(GeneticClassifier, **METHODS[method]).fit(X, wide == is_heavy, weights)
    assert classifier.score(X, wide) > 0.95


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
@pytest.mark.parametrize("loss", ["squared", lambda y, p: (y - p) ** 2])
def test_the_listed_loss_is_the_weighted_mean(loss, scale, rows, rng):
    (X, _, weights), y = rows, rng.normal(size=150)
    model = quick(loss=loss, sampling=None).fit(X, y, scale * weights, X_val=X[:9], y_val=y[:9])
    best, costs = model.history_.iloc[-1], (list(model.staged_predict(X))[-1] - y) ** 2
    assert best.train_loss == pytest.approx(np.average(costs, weights=weights))
    assert best.validation_loss == pytest.approx(costs[:9].mean())


def test_a_loss_that_takes_weights_gets_them_as_given_with_their_own_rows(rng):
    X, bars = rng.uniform(1, 2, (100, 2)), rng.integers(1, 4, 100)
    y = X[:, 0] * X[:, 1] + rng.choice([-0.01, 0.01], 100) * bars
    model = quick(loss=lambda y, p, bar: np.abs(y - p) / bar).fit(X, y, bars)
    last = model.history_.iloc[-1]
    assert last.rows == 75
    assert [last.train_loss, last.validation_loss] == pytest.approx([0.01, 0.01], rel=0.05)


@pytest.mark.parametrize("sampling", [None, Layered()])
def test_weights_of_one_change_nothing_and_rows_of_no_weight_are_left_out(sampling, rng):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    weighted = quick(sampling=sampling).fit(X, y, np.arange(60) < 40)
    assert weighted.formula_ == quick(sampling=sampling).fit(X[:40], y[:40]).formula_


def test_validation_rows_can_be_given_by_position(rng):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    by_name = quick().fit(X[:40], y[:40], X_val=X[40:], y_val=y[40:]).history_
    by_position = quick().fit(X[:40], y[:40], X[40:], y[40:]).history_
    assert by_position.validation_loss.equals(by_name.validation_loss)


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 1], [1, np.nan, 1], [1, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        quick().fit([[1], [2], [3]], [1, 2, 3], weights)
