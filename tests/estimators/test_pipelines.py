"""How validation rows pass through a Pipeline, as docs/moving.md describes it."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sapwood import GeneticRegressor, SymbolicRegressor


def validation_losses(model):
    is_classic = isinstance(model, GeneticRegressor)
    return list(model.history_.validation_loss if is_classic else model.front_.estimated_loss)


@pytest.mark.filterwarnings("ignore:Nothing was found")  # on the unscaled rows
@pytest.mark.parametrize(
    "model",
    [SymbolicRegressor(effort=0.02), GeneticRegressor(n_generations=5)],
    ids=["symbolic", "classic"],
)
def test_validation_rows_are_transformed_like_the_others(model, table, rng):
    X, y = table[0], rng.normal(table[1], 0.1)
    model = clone(model).set_params(random_state=0)
    scaled = StandardScaler().fit(X[:80]).transform(X)

    def alone(X_val):
        return validation_losses(clone(model).fit(scaled[:80], y[:80], X_val=X_val, y_val=y[80:]))

    steps = [("scale", StandardScaler()), ("model", model)]
    Pipeline(steps).fit(X[:80], y[:80], model__X_val=X[80:], model__y_val=y[80:])
    np.testing.assert_array_equal(validation_losses(model), alone(scaled[80:]))
    assert alone(scaled[80:]) != alone(X[80:])
