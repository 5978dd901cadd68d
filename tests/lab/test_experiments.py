"""Constants for each experiment."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import sapwood
from sapwood import FormulaRegressor

DECAY = "a*exp(-k*t) + c"


def decays(count, rng, n_times=10):
    """Each run has its own height and rate, on one baseline."""
    runs, t = np.repeat(np.arange(count), n_times), np.tile(np.linspace(0, 9, n_times), count)
    a, k = rng.lognormal([2, -0.7], 0.3, (count, 2)).T
    y = a[runs] * np.exp(-k[runs] * t) + 1.5 + rng.normal(0, 0.05, len(t))
    order = rng.permutation(len(t))
    return pd.DataFrame({"run": runs + 1, "t": t}).iloc[order], y[order]


def test_blocks_give_what_one_large_fit_gives(rng):
    X, y = decays(4, rng)
    X, y = X[3:], y[3:]
    model = FormulaRegressor(DECAY, by="run", shared=["c"]).fit(X, y)

    def joint(t, *values):
        a, k = np.reshape(values[:8], (2, 4))[:, X.run - 1]
        return a * np.exp(-k * t) + values[8]

    values, covariance = curve_fit(joint, X.t.to_numpy(), y, [7] * 4 + [0.5] * 4 + [1])
    np.testing.assert_allclose(model.constants_.value[:9], values, rtol=1e-5)
    errors = model.constants_.standard_error[:9]
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-4)
    assert model.covariance_.loc[("k", 2), "c"] == pytest.approx(covariance[5, 8], rel=1e-3)
    assert model.shared_ == ["c"] and model.degrees_of_freedom_ == 37 - 9
    assert str(model.formula_).startswith("a[run]*exp(-k[run]*t) + 1.")
    for same in ("a[run]*exp(-k[run]*t) + c", model.formula_):
        np.testing.assert_allclose(
            FormulaRegressor(same).fit(X, y).constants_, model.constants_, 1e-5
        )


def test_hundreds_of_experiments_all_reach_their_minima(rng):
    X, y = decays(300, rng)
    model = FormulaRegressor(DECAY, by="run", shared="c").fit(X, y)
    assert pd.Series((model.predict(X) - y) ** 2).groupby(X.run.to_numpy()).mean().max() < 0.1**2
    assert model.constants_.value["c", 1] == pytest.approx(1.5, abs=0.01)


def test_terms_that_could_swap_have_the_same_name_in_each_experiment(rng):
    X = pd.DataFrame(
        {"run": np.repeat(list("abcdef"), 20), "t": np.tile(np.geomspace(0.05, 9, 20), 6)}
    )
    fast, slow = np.repeat(rng.lognormal([1.2, -1.2], 0.2, (6, 2)), 20, axis=0).T
    y = 3 * np.exp(-fast * X.t) + np.exp(-slow * X.t) + rng.normal(0, 0.005, 120)
    values = FormulaRegressor("a*exp(-k*t) + b*exp(-m*t)", by="run").fit(X, y).constants_.value
    np.testing.assert_allclose([values["k"], values["m"]], [slow[::20], fast[::20]], rtol=0.1)


def test_it_saves_and_an_unknown_experiment_is_an_error(rng, tmp_path):
    X, y = decays(3, rng)
    model = FormulaRegressor(DECAY, by="run").fit(X, y)
    model.save(tmp_path / "m.json")
    loaded = sapwood.load(tmp_path / "m.json")
    assert loaded.constants_.equals(model.constants_)
    np.testing.assert_array_equal(loaded.predict(X.astype({"run": float})), model.formula_(X))
    for method in (loaded.predict, loaded.intervals().predict):
        with pytest.raises(ValueError, match="no constants for run 7"):
            method(X.assign(run=7))


def test_the_bootstrap_agrees_with_the_classical_errors(rng):
    X, y = decays(3, rng, n_times=60)
    model = FormulaRegressor(DECAY, by="run", shared=["c"]).fit(X, y)
    found = model.intervals(X, y, bootstrap=True, n_replicates=150)
    np.testing.assert_allclose(
        found.constants().standard_error, model.constants_.standard_error, 0.4
    )
    np.testing.assert_allclose(found.predict(X), model.intervals().predict(X), atol=0.05)


def test_a_new_experiment_is_shrunk_only_while_its_rows_are_few(rng):
    X, y = decays(13, rng)
    is_new, errors = (X.run == 13).to_numpy(), []
    whole = FormulaRegressor(DECAY, by="run", shared=["c"]).fit(X, y).constants_.xs(13, level="run")
    for times in ([0], [0, 2], range(10)):
        model = FormulaRegressor(DECAY, by="run", shared=["c"]).fit(X[~is_new], y[~is_new])
        known, rows = model.constants_, is_new & X.t.isin(times)
        found = model.add_experiments(X[rows], y[rows]).constants_
        assert found.loc[known.index].equals(known)
        errors.append(found.standard_error["k", 13])
        if len(times) == 1:  # it says nothing of the rate
            assert known.value["k"].min() < found.value["k", 13] < known.value["k"].max()
    assert errors == sorted(errors, reverse=True)
    np.testing.assert_allclose(found.xs(13, level="run"), whole, rtol=0.1)
    np.testing.assert_allclose(model.predict(X[is_new]), y[is_new], atol=0.15)
    with pytest.raises(ValueError, match="already has run 13"):
        model.add_experiments(X[is_new], y[is_new])


def test_a_row_without_an_experiment_and_an_experiment_without_rows_are_errors(rng):
    X, y = decays(3, rng)
    with pytest.raises(ValueError, match="Row 4 has no run"):
        FormulaRegressor(DECAY, by="run").fit(X.assign(run=X.run.where(X.index != 4)), y)
    with pytest.raises(ValueError, match="3 constants of an experiment for run 9"):
        FormulaRegressor(DECAY, by="run").fit(X.assign(run=X.run.where(X.index != 4, 9)), y)
