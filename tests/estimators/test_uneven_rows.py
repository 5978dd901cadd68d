import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from sapwood import SymbolicClassifier, SymbolicRegressor
from sapwood.data import Data
from sapwood.data.outliers import down_weighted, without_outliers


def table(n_rows, seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(1, 3, (n_rows, 3)), columns=[*"abc"])
    return X, (2.5 * X.a * X.b + X.c).to_numpy(copy=True)


def noisy(n_rows, seed, noise=0.02):
    X, y = table(n_rows, seed)
    return X, y + noise * np.random.default_rng(seed).normal(size=n_rows)


def fit(X, y, weights=None, groups=None, **settings):
    model = SymbolicRegressor(effort=0.3, random_state=0, **settings)
    return model.fit(X, y, weights, groups=groups)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_rows", [100, 1500])
def test_a_slightly_wrong_target_gets_no_spike_of_its_own(n_rows, seed):
    X, y = noisy(n_rows, seed, 0.005)
    y[0] *= 0.1
    assert fit(X, y).score(*table(20_000, 9)) > 0.9


@pytest.mark.parametrize("seed", range(2))
def test_nor_does_an_outlier_which_is_named(seed):
    X, y = noisy(2000, seed)
    y[0] = 500
    with pytest.warns(UserWarning, match="far from the rest, such as 500"):
        assert fit(X, y).score(*table(20_000, 9)) > 0.9


@pytest.mark.filterwarnings("error")
def test_a_rare_large_effect_is_not_taken_for_a_mistake():
    X, y = noisy(500, 0)
    X["fault"] = np.arange(500) < 4
    y += 200 * X.fault * X.a
    assert fit(X, y).score(X[:4], y[:4]) > 0.99


@pytest.mark.parametrize("loss", ["huber", "absolute"])
@pytest.mark.parametrize("groups", [None, np.arange(100) % 8])
def test_a_robust_loss_finds_the_law_beside_outliers(loss, groups):
    X, y = noisy(100, 0)
    y[:5] *= 1000
    model = fit(X, y, groups=groups, loss=loss)
    assert model.score(*table(1000, 9)) > 0.999
    if loss == "absolute":
        listed = model.front_.train_loss[model.choice_]
        assert listed == pytest.approx(np.abs(model.predict(X) - y).mean())


@pytest.mark.parametrize("n_idle", [0, 100])
@pytest.mark.parametrize("regime", ["a > 2.8", "1.9 < a < 2.1", "a > 2.4 and b < 1.6"])
def test_a_second_regime_keeps_its_weight_and_a_mistake_beside_it_does_not(regime, n_idle, rng):
    X, y = noisy(400, 0)
    if n_idle and regime.startswith("1.9"):
        X["band"] = X.eval(regime)
    y += 500 * X.eval(regime).to_numpy()
    y[0] = 1e6
    X = np.column_stack([X.astype(float), rng.random((400, n_idle))])
    weights = down_weighted(Data.of(X, y, ())).weights
    assert list(np.flatnonzero(weights < 1)) == [0]


def test_an_outlier_among_many_zeros():
    X, _ = table(200, 0)
    exact = (np.maximum(X.a - 2.3, 0) * X.b).to_numpy()
    y = exact * np.random.default_rng(0).normal(1, 0.05, 200)
    y[y.argmax()] *= 1000
    assert fit(X, y, loss="huber").score(X, exact) > 0.99


def test_an_outlier_does_not_widen_every_prediction():
    X, y = noisy(300, 0, 0.2)
    y[0] = 9999
    band = fit(X, y, loss="huber").intervals(X, y, n_replicates=100).predict(X)
    assert 0.6 < (band.high - band.low).mean() < 1.1


def test_a_class_that_is_made_very_light_is_still_told_apart():
    X, y = noisy(400, 0, 1.0)
    is_high = y > np.median(y)
    model = SymbolicClassifier(effort=0.1, class_weight={False: 1, True: 1000}, random_state=0)
    assert roc_auc_score(is_high, model.fit(X, is_high).decision_function(X)) > 0.95


@given(st.lists(st.floats(-1e300, 1e300), min_size=2, max_size=40))
def test_any_targets_keep_most_rows_and_usable_weights(targets):
    y = np.array(targets)
    rows = Data.of(np.arange(len(y), dtype=float)[:, None], y, ["x"])
    assert len(without_outliers(rows).y) >= 0.75 * len(y)
    weights = down_weighted(rows).weights
    assert weights.mean() == pytest.approx(1) and np.median(weights) == weights.max()


def test_weights_of_one_over_the_variance_cost_no_evidence():
    x = np.linspace(0.1, 10, 30)
    curve = 3 * x**2 + x
    y = curve * (1 + 0.02 * np.random.default_rng(1).normal(size=30))
    assert fit(x[:, None], y, 1 / y**2).predict(x[:, None]) == pytest.approx(curve, rel=0.03)


def test_error_bars_that_span_decades():
    X, y = table(100, 0)
    rng = np.random.default_rng(0)
    sigma = 0.1 * np.exp(2 * rng.normal(size=100))
    assert fit(X, rng.normal(y, sigma), sigma**-2).score(*table(1000, 9)) > 0.9999


def test_rows_with_next_to_no_weight_are_no_evidence_of_a_signal():
    X, _ = table(300, 0)
    weights = np.where(np.arange(300) < 30, 1, 1e-8)
    with pytest.warns(UserWarning, match="Nothing was found"):
        fit(X, np.random.default_rng(0).normal(size=300), weights)
