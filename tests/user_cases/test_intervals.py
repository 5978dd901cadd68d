"""Intervals belong to the rows and weights of the fit."""

import numpy as np
import pytest

import sapwood

X = np.random.default_rng(0).uniform(1, 3, (120, 2))
IS_GOOD = np.arange(120) % 2 == 0
Y = 2.37 * X[:, 0] + np.where(IS_GOOD, 0.02, 1) * np.random.default_rng(1).normal(1, 1, 120)
WEIGHTS = np.where(IS_GOOD, 2500, 1.0) + 0.5


@pytest.fixture(scope="module", params=["numbers", "classes"])
def fitted(request):
    if request.param == "numbers":
        return sapwood.SymbolicRegressor(effort=0.1, random_state=0).fit(X, Y, WEIGHTS), Y
    labels = Y + np.random.default_rng(2).normal(size=120) > 5
    return sapwood.SymbolicClassifier(effort=0.1, random_state=0).fit(X, labels, WEIGHTS), labels


def test_the_weights_of_the_fit_are_used(fitted):
    model, y = fitted
    found = model.intervals(X, y).constants()
    assert len(found) and found.equals(model.intervals(X, y, WEIGHTS).constants())
    assert found.value.between(found.low, found.high).all()
    reordered = model.intervals(X[::-1], y[::-1], 3 * WEIGHTS[::-1]).constants()
    np.testing.assert_allclose(reordered.standard_error, found.standard_error, rtol=0.3)


def test_other_rows_or_weights_are_refused(fitted, tmp_path):
    model, y = fitted
    for other in [(X[:60], y[:60]), (X, y[::-1]), (1.01 * X, y), (X, y, np.ones(120))]:
        with pytest.raises(ValueError, match="not the rows and weights"):
            model.intervals(*other)
    model.save(tmp_path / "m.json")
    loaded = sapwood.load(tmp_path / "m.json")
    with pytest.raises(ValueError, match="sample_weight"):
        loaded.intervals(X, y)
    assert loaded.intervals(X, y, WEIGHTS).constants().equals(model.intervals(X, y).constants())
