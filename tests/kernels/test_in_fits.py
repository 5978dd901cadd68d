"""Whole fits at the edges of the kernels' arrays. With NUMBA_BOUNDSCHECK=1, an overrun fails."""

import numpy as np
import pytest
from strategies import CUSTOM

from sapwood import (
    Constraints,
    GeneticClassifier,
    GeneticRegressor,
    SymbolicClassifier,
    SymbolicRegressor,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OWN = ["+", "*", CUSTOM["softplus"], CUSTOM["hyp"]]
WALKS = {
    "two rows": (2, 1, {}),
    "one more than a vector": (17, 2, {"operators": OWN}),
    "smallest": (30, 2, {"max_size": 1}),
    "largest": (300, 12, {"max_size": 200, "effort": 0.3}),
    "wide": (20, 300, {}),
    "layers": (2100, 3, {}),
}


def rough_table(n_rows, n_columns):
    """No small formula fits it, so that models grow until they meet their limits."""
    rng = np.random.default_rng(n_rows)
    X = rng.uniform(0.5, 3, (n_rows, n_columns))
    return X, np.sin(3 * X * np.roll(X, 1, axis=1)).sum(axis=1) + rng.normal(0, 0.01, n_rows)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "settings"),
    [
        *WALKS.values(),
        (50, 3, {"loss": "absolute", "constraints": Constraints(required=[1], rising=0)}),
    ],
    ids=[*WALKS, "constraints"],
)
def test_walks_for_numbers(n_rows, n_columns, settings):
    X, y = rough_table(n_rows, n_columns)
    model = SymbolicRegressor(**{"effort": 0.05, "random_state": 0} | settings).fit(X, y)
    assert model.front_["size"].max() <= model.max_size and np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(("n_rows", "n_columns", "settings"), WALKS.values(), ids=WALKS)
def test_walks_for_classes(n_rows, n_columns, settings):
    X, y = rough_table(n_rows, n_columns)
    model = SymbolicClassifier(**settings | {"effort": 0.05, "random_state": 0})
    probabilities = model.fit(X, 3 * y.argsort().argsort() // n_rows).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("kind", [GeneticRegressor, GeneticClassifier])
@pytest.mark.parametrize(
    ("n_rows", "settings"),
    [
        (2, {"population_size": 2, "max_depth": 1, "sampling": None}),
        (17, {"operators": OWN, "fitness": "bs", "n_replicates": 3}),
        (1025, {"operators": "sin", "max_depth": 1000, "init_depth": (0, 15), "n_jobs": 2}),
        (100, {"n_elites": 39, "fitness": "bsrt", "init_depth": (10, 10)}),
    ],
)
def test_classic_gp(kind, n_rows, settings):
    X, y = rough_table(n_rows, 2)
    model = kind(**{"population_size": 40, "n_generations": 15, "random_state": 0} | settings)
    model.fit(X, y > np.median(y))
    assert np.isfinite(model.formula_(X)).all() and len(list(model.staged_predict(X))) > 15
