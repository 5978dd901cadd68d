import math
import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import sapwood
from sapwood import GeneticClassifier, GeneticRegressor, SymbolicRegressor, Units


@sapwood.loss
def upper_decile(y, prediction):
    return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))


def poisson(y, prediction):
    return prediction - y + np.where(y > 0, y * np.log(y / prediction), 0)


def quick(loss, **settings):
    return SymbolicRegressor(loss=loss, **{"effort": 0.2, "random_state": 0} | settings)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("scale", [1, 1e-9])
def test_a_quantile_is_fitted_and_the_listed_loss_is_the_users(rng, scale):
    X = rng.uniform(1, 3, (3000, 2))
    y = scale * (X[:, 0] * X[:, 1] + rng.normal(size=3000))
    model = quick(upper_decile).fit(X, y)
    predicted = model.predict(X)
    assert np.mean(y < predicted) == pytest.approx(0.9, abs=0.015) and model.formula_.size <= 7
    listed = model.front_.train_loss[model.choice_]
    assert listed == pytest.approx(upper_decile(y, predicted).mean())
    assert pickle.loads(pickle.dumps(model)).loss == upper_decile


def test_a_loss_that_is_undefined_for_some_predictions(rng):
    X = rng.uniform(0, 3, (1000, 2))
    model = quick(poisson).fit(X, rng.poisson(np.exp(X[:, 0])))
    assert np.abs(model.predict(X) / np.exp(X[:, 0]) - 1).mean() < 0.08


@pytest.mark.parametrize("loss", [lambda y, p: (y - p) ** 2, lambda y, p: abs(y - p), "absolute"])
def test_a_law_comes_back_exactly(rng, loss):
    X = rng.uniform(1, 3, (100, 3))
    model = quick(loss, effort=1).fit(X, 2.5 * X[:, 0] * X[:, 1] + X[:, 2])
    assert str(model.formula_) == "2.5*x0*x1 + x2"


@pytest.mark.parametrize("n_rows", [200, 6000])
def test_weights_come_as_given_and_with_their_own_rows_in_every_layer(rng, n_rows):
    """Each weight is an error bar, and only the few rows with small ones show the law."""
    X, bars = rng.uniform(1, 3, (n_rows, 2)), rng.choice([0.001, 1.0], n_rows, p=[0.2, 0.8])
    law = X[:, 0] / X[:, 1]
    y = law + rng.normal(0, bars)
    model = quick(lambda y, p, bar: ((y - p) / bar) ** 2).fit(X, y, bars)
    assert np.abs(model.predict(X) - law).max() < 0.002
    assert model.front_.train_loss[model.choice_] == pytest.approx(1, rel=0.2)
    assert model.history_.layer.max() == (4 if n_rows > 200 else 1)


@pytest.mark.parametrize("n_rows", [400, 5000])
def test_intervals_for_a_weighted_and_lopsided_loss(rng, n_rows):
    X = rng.uniform(1, 3, (n_rows, 1))
    y = X[:, 0] * rng.uniform(0, 10, n_rows)
    model = quick(lambda y, p, w: w * upper_decile(y, p), template="k*x0", max_size=3).fit(X, y)
    (slope,) = model.intervals(X, y, n_replicates=60).constants().itertuples()
    assert slope.low < slope.value < slope.high and slope.value == pytest.approx(9, abs=0.5)
    assert slope.standard_error == pytest.approx(3 / np.sqrt(n_rows), rel=0.5)


def test_classic_gp_takes_one_too(rng):
    X = rng.uniform(-1, 1, (200, 2))
    small = {"population_size": 100, "n_generations": 10, "random_state": 0}
    y = X[:, 0] * X[:, 1] + X[:, 0] ** 3
    own = GeneticRegressor(loss=lambda y, p, w: w * abs(p - y), **small).fit(X, y)
    assert own.formula_ == GeneticRegressor(loss="absolute", **small).fit(X, y).formula_
    own = GeneticClassifier(loss=lambda y, p: np.maximum(1 - y * p, 0), **small).fit(X, y > 0)
    assert own.formula_ == GeneticClassifier(loss="hinge", **small).fit(X, y > 0).formula_


@pytest.mark.parametrize("is_weighted", [False, True])
def test_classic_gp_gains_nothing_from_costs_below_zero(rng, is_weighted):
    X = rng.uniform(0, 3, (200, 1))
    y, weights = rng.poisson(5 * X[:, 0]) * (X[:, 0] > 1.5), rng.uniform(1, 2, 200)
    model = GeneticRegressor(loss=poisson, population_size=100, n_generations=40, random_state=0)
    model.fit(X, y, weights if is_weighted else None)
    assert model.history_.train_loss.min() > 0 and model.predict(X).min() > -10


def test_it_reaches_worker_processes(rng):
    X = rng.uniform(1, 3, (60, 1))
    assert cross_val_score(quick(upper_decile), X, X[:, 0] ** 2, cv=2, n_jobs=2).min() > 0.999


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y: y, "takes 1 argument"),
        (lambda y, p: np.mean((y - p) ** 2), "one cost for each row"),
        (lambda y, p, w: np.average(abs(y - p), weights=w), "one cost for each row"),
        (lambda y, p: math.fabs(y - p), "NumPy"),
        (lambda y, p: y - p if y > p else 0, "np.where"),
        (lambda y, p: y**2, "both the target and the prediction"),
    ],
)
def test_mistakes_are_named_at_definition(function, message):
    with pytest.raises(ValueError, match=message):
        sapwood.loss(function)


@pytest.mark.parametrize("kind", [SymbolicRegressor, GeneticRegressor])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, p: y - p, "negative"),
        (lambda y, p: 1 / (1 + (y - p) ** 2), "must be lowest"),
        (lambda y, p: (y - p - 0.5) ** 2, "must be lowest"),
        (lambda y, p: (np.log(y - 5) - p) ** 2, "nan for the target"),
    ],
)
def test_other_mistakes_are_named_before_the_search(kind, function, message):
    with pytest.raises(ValueError, match=message):
        kind(loss=function).fit(np.arange(9.0)[:, None], np.arange(9.0))


def test_pure_number_units_are_refused():
    with pytest.raises(ValueError, match="let constants carry units"):
        quick(upper_decile, units=Units({"x0": "m"}, "m")).fit([[1], [2], [3]], [1, 2, 3])
