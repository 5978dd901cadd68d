"""Losses for counts, amounts and quantiles, and exposures."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

import sapwood
from sapwood import SymbolicRegressor

QUICK = {"effort": 0.15, "random_state": 0}
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 2, (800, 3)), columns=[*"abc"])
MEAN = np.exp(1.2 * X.a - 0.8 * X.b)
COUNTS = RNG.poisson(MEAN)


@pytest.mark.parametrize(
    ("loss", "power", "y"),
    [
        ("poisson", 1, COUNTS),
        ("gamma", 2, RNG.gamma(3, MEAN / 3)),
        ("tweedie", 1.3, RNG.gamma(2 * COUNTS + 1e-9, 0.5) * (COUNTS > 0)),
    ],
)
def test_the_mean_is_found_and_the_listed_loss_is_the_deviance(loss, power, y, tmp_path):
    model = SymbolicRegressor(loss=loss, tweedie_power=1.3, **QUICK).fit(X, y)
    assert np.median(np.abs(model.predict(X) / MEAN - 1)) < 0.08 and model.formula_.size < 14
    listed = model.front_.train_loss[model.choice_]
    assert listed == pytest.approx(mean_tweedie_deviance(y, model.predict(X), power=power))
    assert model.predict(-5 * X).min() >= 0
    model.save(tmp_path / "model.json")
    assert sapwood.load(tmp_path / "model.json").result_.loss.parameter == power


def test_with_an_exposure_the_formula_is_the_rate():
    years = RNG.uniform(0.1, 20, 800)
    claims = RNG.poisson(years * MEAN)
    model = SymbolicRegressor(loss="poisson", **QUICK).fit(X, claims, exposure=years)
    np.testing.assert_allclose(model.predict(X), MEAN, rtol=0.06)
    assert model.predict(X, exposure=years).sum() == pytest.approx(claims.sum(), rel=0.01)
    assert len(model.intervals(X, claims, n_replicates=20).constants()) == 3


def test_a_quantile_has_its_share_of_rows_below_it():
    y = 2 * X.a + (0.2 + X.b) * RNG.normal(size=800)
    model = SymbolicRegressor(loss="quantile", quantile=0.9, **QUICK).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.02)
    assert set(model.formula_.variables) == {"a", "b"}
    listed = model.front_.train_loss[model.choice_]
    assert listed == pytest.approx(mean_pinball_loss(y, model.predict(X), alpha=0.9))


@pytest.mark.parametrize("loss", ["auto", "quantile"])
def test_a_target_that_stops_at_zero_gets_no_negative_prediction(loss, rng):
    y = np.maximum(2 * X.a + X.b - 1.2 + rng.normal(size=800), 0)
    model = SymbolicRegressor(loss=loss, quantile=0.3, **QUICK).fit(X, y)
    assert model.predict(X).min() >= 0
    assert np.nanmin(model.predict(X - 0.5)) >= 0  # a root may be undefined so far out


@pytest.mark.parametrize(
    ("options", "y", "exposure", "message"),
    [
        ({"loss": "poisson"}, COUNTS - 1, None, "counts or amounts, but the target has -1"),
        ({"loss": "gamma"}, COUNTS, None, "use 'tweedie'"),
        ({"loss": "tweedie", "tweedie_power": 2.5}, COUNTS, None, "tweedie_power"),
        ({"loss": "quantile", "quantile": 90}, COUNTS, None, "quantile"),
        ({"loss": "poisson"}, COUNTS, -np.ones(800), "exposure must not be negative"),
        ({"loss": "poisson"}, COUNTS, np.arange(800) % 2, "exposure of 0"),
        ({"loss": "poisson"}, COUNTS, [1, 2], "one value for each"),
    ],
)
def test_mistakes_are_named(options, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(**options).fit(X, y, exposure=exposure)


def test_heavy_tails_do_not_hide_a_weak_trend():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.uniform(0, 2, (3000, 3)), columns=[*"abc"])
    y = (0.5 + wide.a) * rng.lognormal(0, 1.6, 3000)
    model = SymbolicRegressor(**QUICK).fit(wide, y)
    assert "a" in model.formula_.variables and model.formula_.size < 10
    assert model.predict(wide).mean() == pytest.approx(y.mean(), rel=0.15)
