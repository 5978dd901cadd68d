"""Every estimator on a small budget, behind one way to fit it and to read it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

from sapwood import (
    GeneticClassifier,
    GeneticRegressor,
    SymbolicClassifier,
    SymbolicFeatures,
    SymbolicRegressor,
)

_SMALL = {"population_size": 100, "n_generations": 15}
_BUDGETS = {
    SymbolicRegressor: {"effort": 0.03},
    SymbolicClassifier: {"effort": 0.03},
    SymbolicFeatures: {"effort": 0.1},
    GeneticRegressor: _SMALL,
    GeneticClassifier: _SMALL,
}
KINDS = tuple(_BUDGETS)
SEARCHES = KINDS[:3]


def for_each(*kinds):
    return pytest.mark.parametrize("kind", kinds or KINDS)


def quick(kind, **settings):
    return kind(**_BUDGETS[kind] | {"random_state": 0} | settings)


def law(n_rows=100, noise=0.0, names="abc"):
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(0.5, 3, (3, n_rows))
    X = pd.DataFrame(dict(zip(names, (a, b, c), strict=True)))
    return X, 2.5 * a * b + c + rng.normal(0, noise, n_rows)


def target_for(model, y):
    return y > np.median(y) if is_classifier(model) else y


def fitted(kind, X, y, **settings):
    model = quick(kind, **settings)
    return model.fit(X, target_for(model, y))


def formulas(model):
    return model.formulas_ if hasattr(model, "formulas_") else [model.formula_]


def whole_front(model):
    """The model, with each row of its front chosen in turn."""
    if not hasattr(model, "front_"):
        return [model]
    return map(model.choose, range(len(model.front_)))


def outputs(model, X):
    """What the estimator says, with a column for each formula."""
    name = next(n for n in ("transform", "decision_function", "predict") if hasattr(model, n))
    return getattr(model, name)(X).reshape(len(X), -1)


def quality(model, X, y):
    """Accuracy or R². For features, the R² of a linear model of them."""
    if hasattr(model, "score"):
        return model.score(X, target_for(model, y))
    values = model.transform(X)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    target = (y - y.mean()) / y.std()
    return 1 - np.var(values @ np.linalg.lstsq(values, target)[0] - target)
