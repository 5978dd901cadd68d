"""Solving for an input, choosing the next measurement, and errors that are not independent."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

import sapwood
from sapwood import FormulaRegressor, SymbolicRegressor

X = pd.DataFrame({"dose": np.repeat(np.append(0, np.geomspace(1e-9, 1e-5, 9)), 2)})
Y = 100 / (1 + (X.dose / 8e-8) ** 1.3) + np.random.default_rng(0).normal(0, 2, 20)
HILL = FormulaRegressor("top/(1 + (dose/K)**n)").fit(X, Y)


def quick(**more):
    return SymbolicRegressor(effort=0.05, random_state=0, **more)


@settings(max_examples=4)
@given(st.floats(15, 85), st.booleans())
def test_a_solution_meets_the_target_and_its_ends_meet_the_band(target, observed):
    (found,) = HILL.solve("dose", target, observed=observed).itertuples()
    band = HILL.intervals().predict(pd.DataFrame({"dose": [found.low, found.value, found.high]}))
    low, high = (band.low, band.high) if observed else (band.mean_low, band.mean_high)
    assert [low[0], band.prediction[1], high[2]] == pytest.approx([target] * 3)


def test_a_calibration_on_a_line_has_fiellers_interval(rng):
    x = np.linspace(1, 10, 8)
    y = 2 + 3 * x + rng.normal(0, 1, 8)
    slope, intercept = np.polyfit(x, y, 1)
    width = stats.t.ppf(0.975, 6) ** 2 * np.sum((y - intercept - slope * x) ** 2) / 6
    miss = 20 - y.mean()
    terms = [slope**2 - width / (8 * x.var()), -2 * slope * miss, miss**2 - width * 9 / 8]
    found = FormulaRegressor("a + b*x").fit(x[:, None], y).solve(0, 20, observed=True)
    np.testing.assert_allclose(
        found[["low", "high"]].iloc[0], np.sort(np.roots(terms)) + x.mean(), 1e-5
    )


def test_a_peak_has_two_solutions_a_pole_none_and_a_plateau_no_limit(rng):
    x = np.linspace(0.25, 9.75, 20)[:, None]
    peak = FormulaRegressor("a*exp(-(x - m)**2)").fit(x, 2 * np.exp(-((x[:, 0] - 4) ** 2)))
    np.testing.assert_allclose(peak.solve(0, 2 / np.e).value, [3, 5], rtol=1e-6)
    pole = FormulaRegressor("a/(x - m)").fit(x, 1 / (x[:, 0] - 5))
    np.testing.assert_allclose(pole.solve(0, 1).value, [6], rtol=1e-6)
    with pytest.warns(UserWarning, match="does not reach 200"):
        found = HILL.solve("dose", [200, 0.5], observed=True)
    assert np.isnan(found.value[0]) and found.high[1] == np.inf


def test_other_inputs_must_be_given_and_experiments_are_each_solved():
    rows = pd.DataFrame({"x": [1.0, 2, 3] * 2, "z": [2.0, 1, 4] * 2, "run": [7] * 3 + [9] * 3})
    model = FormulaRegressor("a*x*z", by="run").fit(
        rows, rows.x * rows.z * rows.run + 1e-7 * rows.index
    )
    found = model.solve("x", 42, at={"z": 3})
    assert found.run.tolist() == [7, 9] and found.value.tolist() == pytest.approx([2, 14 / 9])
    for arguments, message in [(("x", 1), "also uses z"), (("run", 1), "as a number")]:
        with pytest.raises(ValueError, match=message):
            model.solve(*arguments)
    assert set(model.suggest(4).run) == {7, 9}


def test_suggestions_for_a_parabola_are_the_optimal_design(rng):
    x = np.linspace(-1, 1, 6)
    model = FormulaRegressor("a + b*x + c*x**2").fit(x[:, None], x**2 + rng.normal(0, 0.1, 6))
    assert set(model.suggest(9).x0.round(1)) == {-1, 0, 1}
    assert model.suggest(1, candidates=[[0.5], [3.0], [-2.0]]).x0.tolist() == [3]


def test_a_search_solves_and_suggests_the_gap_in_its_rows(rng):
    x = np.append(rng.uniform(0, 1, 12), rng.uniform(9, 10, 3))[:, None]
    y = 3 * x[:, 0] + rng.normal(0, 0.2, 15)
    model = quick().fit(x, y)
    (found,) = model.solve(0, 15, x, y).itertuples()
    assert found.low < 5 < found.high < 1.2 * found.low
    assert model.suggest(1, x, y).x0[0] > 2
    with pytest.raises(ValueError, match="need X and y"):
        model.solve(0, 15)


def drifting(rng, memory):
    t = pd.DataFrame({"time": np.arange(400.0)})
    return t, 0.1 * t.time + lfilter([1], [1, -memory], rng.normal(size=600))[200:]


@pytest.mark.filterwarnings("ignore:Neighbouring")
@pytest.mark.parametrize("memory", [0, 0.9])
def test_intervals_hold_whether_or_not_errors_are_correlated(memory, rng):
    figures = []
    for _ in range(40):
        t, y = drifting(rng, memory)
        model = FormulaRegressor("a*time + b").fit(t[:300], y[:300])
        band, slope = model.intervals().predict(t[300:]), model.constants_.loc["a"]
        held = y[300:].between(band.low, band.high).mean()
        figures.append([bool(model.notes_), slope.low < 0.1 < slope.high, held])
    assert np.mean(figures, axis=0) == pytest.approx([float(memory > 0), 0.95, 0.95], abs=0.08)


def test_a_search_warns_of_correlation_in_time_order_and_widens_its_intervals(rng):
    t, y = drifting(rng, 0.9)
    order = rng.permutation(400)
    with pytest.warns(UserWarning, match="correlated .* order of time"):
        model = quick(max_size=5).fit(t.iloc[order], y[order])
    found = model.intervals(t, y, n_replicates=100)
    constants = found.constants()
    assert (constants.high - constants.low > 12 * constants.standard_error).all()
    band = found.predict(pd.DataFrame({"time": [200, 800]}))
    assert np.diff(band.high - band.low) > 2


def test_a_table_that_is_sorted_by_its_target_is_not_taken_for_a_series(rng):
    x = rng.normal(size=(500, 1))
    y = x[:, 0] + rng.normal(size=500)
    assert not FormulaRegressor("a*x").fit(x[y.argsort()], np.sort(y)).notes_


@pytest.mark.parametrize("kind", [FormulaRegressor("a*exp(-k*x)"), quick()])
def test_a_target_that_is_never_negative_has_no_negative_bound(kind, rng):
    x = rng.uniform(0, 6, (60, 1))
    y = np.abs(5 * np.exp(-x[:, 0]) + rng.normal(0, 0.3, 60))
    band = kind.fit(x, y).intervals(x, y, n_replicates=50).predict(x)
    assert band.low.min() >= 0 and (band.low < band.prediction).all()


def test_intervals_take_labels_and_gaps_as_they_are(rng):
    rows = pd.DataFrame(
        {"x": rng.uniform(1, 3, 200), "city": rng.choice(list("abcdefghijklmnopqrst"), 200)}
    )
    y = 2.3 * rows.x + rows.city.map(ord) % 7 + rng.normal(0, 0.1, 200)
    rows.loc[:4, "x"] = np.nan
    model = quick().fit(rows, y)
    found = model.intervals(rows, y, n_replicates=50)
    assert "effect[city]" in model.formula_.variables
    assert found.predict(rows).equals(found.predict(model.encode(rows)))
    np.testing.assert_allclose(found.predict(rows).prediction, model.predict(rows))


def test_known_error_bars_steer_the_search(rng, tmp_path):
    x, bars = rng.uniform(1, 3, (40, 1)), np.resize([0.01, 3], 40)
    y = 2.37 * x[:, 0] ** 2 + bars * rng.normal(size=40)
    model = quick().fit(x, y, sigma=bars)
    assert (
        re.fullmatch(r"2.37\d*\*x0\*\*2", str(model.formula_)) and "for 39 degrees" in model.noise_
    )
    model.save(tmp_path / "m.json")
    found = sapwood.load(tmp_path / "m.json").intervals(x, y, sigma=bars, n_replicates=50)
    assert found.constants().equals(model.intervals(x, y, n_replicates=50).constants())
    with pytest.warns(UserWarning, match="as large as sigma says"):
        quick().fit(x, y, sigma=bars / 5)
    with pytest.raises(ValueError, match="least squares"):
        quick(loss="absolute").fit(x, y, sigma=bars)


def test_an_experiment_keeps_its_own_dose(rng, tmp_path):
    rows = pd.DataFrame({"run": np.repeat([1, 2, 3], 6), "t": np.tile(np.arange(6.0), 3)})
    rows["dose"] = rows.run.map(doses := {1: 4.0, 2: 9.0, 3: 6.0})
    y = rows.dose * np.exp(-0.2 * rows.run * rows.t) + rng.normal(0, 0.01, 18)
    FormulaRegressor("dose*exp(-k*t)", by="run").fit(rows[:12], y[:12]).save(tmp_path / "m.json")
    model = sapwood.load(tmp_path / "m.json").add_experiments(rows[12:], y[12:])
    solved = model.solve("t", 3)
    np.testing.assert_allclose(solved.value, np.log(solved.dose / 3) / (0.2 * solved.run), 0.02)
    for found in (solved, model.suggest(6), model.solve("t", 3, at={"run": 2})):
        assert found.dose.tolist() == found.run.map(doses).tolist()
    assert model.solve("t", 3, at={"dose": 5}).dose.tolist() == [5] * 3
    assert len(model.solve("dose", 3, at={"t": 1})) == 3


def test_solutions_and_their_ends_may_be_negative_or_far_out_but_not_past_a_pole():
    x, y = np.arange(5.0)[:, None], [2.02, 2.97, 4.05, 4.96, 6.01]
    found = FormulaRegressor("a + b*x").fit(x, y).solve("x", [0, 2.05, 12], observed=True)
    np.testing.assert_allclose(found.value, [-2, 0.05, 10], atol=0.05)
    assert found.low[1] < 0 and found.high[2] < 11
    with pytest.warns(UserWarning, match="does not reach 9"):
        FormulaRegressor("a*x/(b + x)").fit(x, 5 * x[:, 0] / (2 + x[:, 0])).solve("x", 9)


@pytest.mark.parametrize("kind", [FormulaRegressor("a*x"), quick(max_size=3)])
def test_the_bootstrap_follows_known_error_bars(kind, rng):
    x, options = rng.uniform(1, 3, (80, 1)), {"bootstrap": True} if hasattr(kind, "guess") else {}
    y = 2.37 * x[:, 0] + rng.normal(0, 0.1, 80)
    found = kind.fit(x, y, sigma=0.3).intervals(x, y, **options).constants()
    assert found.standard_error.iloc[0] == pytest.approx(0.3 / np.linalg.norm(x), rel=0.2)


def test_the_column_of_error_bars_is_no_constant():
    rows = X.assign(sigma=np.linspace(1, 2, 20))
    with pytest.raises(ValueError, match="column of error bars"):
        FormulaRegressor("a*exp(-dose/sigma)").fit(rows, Y, sigma=rows.sigma)
