"""The default finds out how the errors spread, and asks more evidence of what is hard to read."""

import warnings

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood import SymbolicRegressor
from sapwood.search.stability import form_of


def fit(X, y, weights=None, effort=0.15, **settings):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return SymbolicRegressor(effort=effort, random_state=0, **settings).fit(X, y, weights)


def names_in(formula):
    return {node.name for node in formula.nodes if hasattr(node, "name")}


def test_proportional_noise_is_found_told_saved_and_used_for_intervals(rng, tmp_path):
    X = 10 ** rng.uniform(-2, 0, (1000, 2))
    y = X.prod(axis=1) * rng.normal(1, 0.01, 1000)
    fit(X, y).save(tmp_path / "m.json")
    model = sapwood.load(tmp_path / "m.json")
    assert form_of(model.formula_) == "?*x0*x1" and "grow with the value" in model.noise_
    listed = model.front_.train_loss[model.choice_]
    assert listed == pytest.approx(np.mean((model.predict(X) - y) ** 2))
    band = model.intervals(X, y, n_replicates=100).predict(np.array([[0.02, 0.02], [0.9, 0.9]]))
    assert ((band.high - band.low) / band.prediction).tolist() == pytest.approx([0.04] * 2, rel=0.3)


def test_even_and_heavy_tailed_errors_are_told_and_the_mean_is_predicted(table, rng):
    assert "even, at about 0.1" in fit(table[0], table[1] + rng.normal(0, 0.12, 100)).noise_
    X = rng.uniform(0, 1, (3000, 2))
    y = 5 * X[:, 0] + rng.lognormal(0, 1, 3000)
    model = fit(X, y, effort=0.05)
    assert "heavy tails" in model.noise_ and model.formula_.variables == ("x0",)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.01)


def test_a_named_loss_is_obeyed(table):
    X, y = table[0], table[1].copy()
    y[0] = 900
    model = fit(X, y, loss="squared")
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.02) and not model.noise_


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_law_with_poles_that_spans_many_decades(noise, rng):
    X = 10 ** rng.uniform(-1, 1, (1000, 5)) * [1e-10, 1e-8, 1e-27, 1e10, 1e10]
    X[:, [0, 3, 4]] *= rng.choice([-1, 1], (1000, 3))
    law = sapwood.Formula.parse("x0*x1/(x2*(x3**2 - x4**2))")
    model = fit(X, law(X) * rng.normal(1, noise, 1000), effort=0.3)
    assert np.median(np.abs(model.predict(X) / law(X) - 1)) < 1e-9 + noise / 5
    assert model.formula_.size <= law.size + 4


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_target_that_is_zero_but_for_a_few_rows_gives_the_mean(count, rng):
    X, y = rng.uniform(1, 3, (30, 3)), np.zeros(30)
    y[:count] = rng.uniform(1, 9, count)
    assert fit(X, y, effort=0.4).predict(X) == pytest.approx(y.mean(), rel=0.05)


def test_one_very_precise_row_hides_no_law(rng):
    X, sigma = rng.uniform(0, 3, (60, 2)), np.where(np.arange(60) == 7, 0.001, 0.3)
    model = fit(X, rng.normal(2 * X[:, 0] + X[:, 1] ** 2, sigma), sigma**-2)
    assert form_of(model.formula_) == "?*x0 + ?*x1**2"


def test_rare_huge_costs_get_no_spike(rng):
    X = rng.uniform(0, 1, (8000, 6))
    y = (rng.random(8000) < 0.7) * rng.lognormal(X[:, 0], 2)
    assert fit(X[:3000], y[:3000], effort=0.1).score(X[3000:], y[3000:]) > -0.01


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("column", ["a", "y"])
def test_a_code_for_a_missing_value_is_left_out_and_named(table, column, noise, rng):
    frame = pd.DataFrame(table[0], range(100, 200), [*"abc"])
    frame["y"] = rng.normal(table[1], noise)
    frame.loc[117, column] = -9999
    model = fit(frame[[*"abc"]], frame.y)
    assert form_of(model.formula_) == "?*a*b + ?*c" and "Row 117 " in model.notes_[0]
    constants = model.intervals(frame[[*"abc"]], frame.y, n_replicates=50).constants()
    assert constants.standard_error.max() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_wrong_rows_at_the_edge_get_no_corner_even_if_their_targets_tie(seed):
    x = np.sort(np.random.default_rng(seed).uniform(2, 5, 150))
    y = np.round(90 / x - 7, 1)
    y[[-1, 70]] = y[60], y[20]
    model = fit(x[:, None], y, effort=0.1)
    assert "Rows 70, 149 " in model.notes_[0]
    np.testing.assert_allclose(model.predict([[1.5], [6.0]]), [53, 8], rtol=0.01)


HOURS = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


@pytest.mark.parametrize(
    ("name", "x", "law"),
    [
        ("Bateman", HOURS, "10*(exp(-0.09*x) - exp(-1.4*x))"),
        ("logistic", np.linspace(9, 100, 10), "72/(1 + 14*exp(-0.08*x))"),
        ("Michaelis", np.geomspace(0.02, 1.5, 12), "210*x/(0.07 + x)"),
        ("Hill", np.repeat([0, 0.9, 1.9, 3.8, 7.5, 15, 30], 3), "7.8/(1 + (x/3.1)**2.6)"),
    ],
)
def test_a_few_points_of_a_standard_curve_get_its_name(name, x, law, rng):
    curve = sapwood.Formula.parse(law, ["x"])(x[:, None])
    model = fit(x[:, None], rng.normal(curve, 0.02 * np.ptp(curve)), effort=0.4)
    assert name in model.description_ and model.score(x[:, None], curve) > 0.995


def test_forms_that_the_data_cannot_tell_apart_are_both_shown():
    x, y = np.array([[1], [2], [3], [5], [7], [10.0]]), np.array([100, 141, 160, 190, 201, 222.0])
    model = fit(x, y, effort=0.4)
    assert len(model.alternatives_) and model.formula_ not in list(model.alternatives_.formula)
    assert model.alternatives_.train_loss.max() < 0.02 * y.var()


def test_a_true_sine_is_found_but_no_wave_looks_up_a_subject(rng):
    X = rng.uniform(0.5, 3, (100, 2))
    assert names_in(fit(X, rng.normal(np.sin(3.1 * X[:, 0]) * X[:, 1], 0.2)).formula_) & {
        "sin",
        "cos",
    }
    subject = rng.integers(20, size=3000)
    X = np.column_stack([rng.permutation(np.arange(45, 85))[subject], rng.random(3000)])
    y = rng.normal(size=20)[subject] + X[:, 1] + rng.normal(0, 0.2, 3000)
    assert not names_in(fit(X, y).formula_) & {"sin", "cos"}


def test_no_pole_lies_just_beyond_the_data(rng):
    year = rng.uniform(1880, 2010, (600, 1))
    model = fit(year, rng.normal(np.exp((year[:, 0] - 2010) / 35), 0.15))
    assert np.abs(model.predict(np.linspace(2010, 2060, 500)[:, None])).max() < 10


def test_a_column_that_differs_on_three_rows_gets_no_term_to_fit_them(rng):
    X = rng.normal(7, 1, (130, 3))
    X[:3, 1] = 0
    y = X[:, 0] + rng.normal(0, 0.5, 130) + np.pad([2.5, -2.5, 2.0], (0, 127))
    assert fit(X, y, effort=0.2).formula_.variables == ("x0",)


def test_errors_are_told_in_plain_numbers_and_not_blamed_on_a_constant_year(rng):
    X = pd.DataFrame({"year": 2013, "x": rng.uniform(1, 5, 600)})
    model = fit(X, 1000 * (X.x + rng.normal(0, 1, 60).repeat(10)), effort=0.03)
    assert "e+" not in model.noise_ and "row order" in model.notes_[0]
