import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from sapwood import Formula, SymbolicRegressor
from sapwood.data import Data
from sapwood.fitting.intervals import BootstrapIntervals, bootstrap
from sapwood.losses.noise import Noise
from sapwood.losses.regression import Squared
from sapwood.search.stability import form_of

LINE = Formula.parse("1.7*x0 + 0.41", ["x0"])


def intervals(formula, X, y, rng, n_replicates=200):
    sample = Data.of(X, y, ["x0"])
    return bootstrap(formula, sample, Squared().scaled_to(sample), n_replicates, rng)


@pytest.mark.parametrize("n_rows", [300, 5000])
def test_standard_errors_match_the_sandwich_formula(n_rows, rng):
    X = rng.uniform(0, 3, (n_rows, 1))
    errors = X[:, 0] ** 2 * rng.normal(size=n_rows)
    influence = np.linalg.pinv(np.column_stack([X, np.ones(n_rows)]))
    expected = np.sqrt(influence**2 @ errors**2)
    found = intervals(LINE, X, LINE(X) + errors, rng, 1000).constants()
    np.testing.assert_allclose(found.standard_error, expected, rtol=0.1)


def test_coverage_by_simulation(rng):
    law, hits = Formula.parse("0.012*x0/(x0 + 0.83)", ["x0"]), []
    for _ in range(40):
        X = rng.uniform(0.05, 6, (130, 1))
        y = law(X) + rng.normal(0, 3e-4, 130)
        fitted = curve_fit(lambda x, a, b: a * x / (x + b), X[:30, 0], y[:30], [0.012, 0.83])[0]
        formula = Formula.parse("{}*x0/(x0 + {})".format(*fitted), ["x0"])
        found = intervals(formula, X[:30], y[:30], rng, 60)
        constants, new = found.constants(0.8), found.predict(X[30:], 0.8)
        hits.append(
            [
                (constants.low.le([0.012, 0.83]) & constants.high.ge([0.012, 0.83])).mean(),
                new.low.le(y[30:]).mul(new.high.ge(y[30:])).mean(),
            ]
        )
    assert np.mean(hits, axis=0) == pytest.approx([0.8, 0.8], abs=0.1)


def test_unwritten_weights_get_an_interval_but_exact_exponents_and_pi_none(rng):
    formula, X = Formula.parse("2*pi*x0**(1/3) + x0**2", ["x0"]), rng.uniform(1, 2, (30, 1))
    found = intervals(formula, X, formula(X) + rng.normal(0, 0.1, 30), rng)
    assert str(found.formulas[0]) == "2*pi*x0**(1/3) + 1*x0**2"
    assert found.constants().value.tolist() == [2, 1]
    assert (found.constants().standard_error > 0).all()


def test_forms_ignore_constants_and_order():
    texts = ["2.5*a*b + c", "0.9*c - b*a*3", "a*b + c"]
    assert {form_of(Formula.parse(text, "abc")) for text in texts} == {"?*a*b + ?*c"}
    assert form_of(Formula.parse("a**2 + b**0.713")) == "?*a**2 + ?*b**?"


def test_stability_tells_real_columns_from_idle_ones(table, rng):
    X = pd.DataFrame(table[0], columns=list("abc")).assign(idle=rng.normal(size=100))
    y = table[1] + rng.normal(0, 0.1, 100)
    model = SymbolicRegressor(effort=0.1, random_state=0).fit(X, y)
    columns, forms = model.stability(X, y, 2.0, n_resamples=5)
    assert columns.to_dict() == {"a": 1, "b": 1, "c": 1, "idle": 0}
    assert forms.form[0] == "?*a*b + ?*c" and forms.share.sum() == pytest.approx(1)
    band = model.intervals(X, y, n_replicates=50).predict(X[:7])
    assert (band.low < band.mean_low).all() and (band.mean_high < band.high).all()


def test_bounds_on_predictions_match_plain_quantiles_of_each_replicates_curve():
    rng, X = np.random.default_rng(0), np.linspace(-1, 2, 300)[:, None]
    replicates, noise = rng.normal([2, 0.5], 0.1, (333, 2)), rng.normal(size=333)
    intervals = BootstrapIntervals(
        [Formula.parse("2*log(x0 + 0.5)")], [[0, 2]], [], None, replicates, noise, 10**9, Noise()
    )
    with np.errstate(invalid="ignore"):
        curves = replicates[:, 0] * np.log(X + replicates[:, 1])
    found = intervals.predict(X, level=0.9)
    for names, values in ((["mean_low", "mean_high"], curves), (["low", "high"], curves + noise)):
        expected = np.quantile(values, [0.05, 0.95], axis=1, method="weibull").T
        np.testing.assert_allclose(found[names], expected, atol=1e-6)
