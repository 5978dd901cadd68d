"""FormulaRegressor on one experiment: its minima, its statistics and its errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import curve_fit
from sklearn.utils.estimator_checks import parametrize_with_checks

import sapwood
from sapwood import Formula, FormulaRegressor

SATURATION = "a*x/(b + x)"


def saturation(x, a, b):
    return a * x / (b + x)


@pytest.fixture
def rows(rng):
    X = pd.DataFrame({"x": np.geomspace(0.1, 20, 16), "note": list("ab") * 8})
    return X, pd.Series(saturation(X.x, 5, 2) + rng.normal(0, 0.1, 16), name="rate")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([FormulaRegressor("a*x0 + b")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["even", "weights", "sigma"])
def test_the_statistics_are_the_classical_ones(kind, rows):
    (X, y), bars = rows, np.ones(16) if kind == "even" else np.linspace(0.08, 0.2, 16)
    options = {"even": {}, "weights": {"sample_weight": bars**-2}, "sigma": {"sigma": bars}}[kind]
    model = FormulaRegressor(SATURATION).fit(X, y, **options)
    values, covariance = curve_fit(saturation, X.x, y, [5, 2], bars, kind == "sigma")
    np.testing.assert_allclose(model.constants_.loc[["a", "b"], "value"], values, rtol=1e-5)
    np.testing.assert_allclose(model.covariance_, covariance, rtol=1e-4)
    multiple = stats.t.ppf(0.975, np.inf if kind == "sigma" else 14)
    highs = values + multiple * np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(model.constants_.high, highs, rtol=1e-4)
    squares = np.sum(((y - saturation(X.x, *values)) / bars) ** 2)
    aicc = squares + 4 + 12 / 13 if kind == "sigma" else 16 * np.log(squares / 16) + 6 + 24 / 12
    assert (model.chi_square_, model.aicc_) == pytest.approx((squares, aicc))
    assert model.degrees_of_freedom_ == 14 and not model.notes_


HARD = [
    ("a*exp(b*x)", {"a": 3e-69, "b": 0.08}, 1990, 2025),
    ("a*x**n/(K + x**n)", {"a": 3.4, "n": 2.8, "K": 6e-16}, 2e-7, 1.2e-5),
    ("a*exp(-x/t)*sin(w*x + p)", {"a": 2, "t": 8, "w": 5.3, "p": 0.7}, 0, 20),
    ("(a + b*x)/(1 + c*x + d*x**2)", {"a": 2, "b": 0.03, "c": -0.004, "d": 1e-5}, 0, 900),
    (
        "a/(1 + ((x - m)/w)**2) + b/(1 + ((x - n)/v)**2) + c",
        {"a": 4, "m": 1520, "w": 6, "b": 9, "n": 1655, "v": 11, "c": 1},
        1400,
        1800,
    ),
]


@pytest.mark.parametrize(("text", "truth", "low", "high"), HARD)
def test_hard_minima_need_no_guess(text, truth, low, high, rng):
    X = pd.DataFrame({"x": np.linspace(low, high, 150)})
    curve = Formula.parse(text)(X.assign(**truth))
    y = curve + rng.normal(0, 0.002 * np.ptp(curve), 150)
    model = FormulaRegressor(text).fit(X, y)
    assert model.chi_square_ <= np.sum((y - curve) ** 2)
    found = model.constants_.loc[list(truth)]
    assert (abs(found.value - list(truth.values())) < 5 * found.standard_error).all()


@settings(max_examples=15)
@given(st.integers(-12, 12), st.integers(-12, 12))
def test_units_do_not_matter(of_x, of_y):
    x = np.geomspace(0.1, 20, 9)
    model = FormulaRegressor(SATURATION).fit(
        x[:, None] * 10.0**of_x, saturation(x, 5, 2) * 10.0**of_y
    )
    np.testing.assert_allclose(model.constants_.value, [5 * 10.0**of_y, 2 * 10.0**of_x], rtol=1e-8)


def test_a_guess_tells_equal_minima_apart_and_a_bad_one_does_no_harm():
    x, text = np.linspace(0, 6, 30)[:, None], "a*exp(-k*x) + b*exp(-m*x)"
    y = 3 * np.exp(-2 * x[:, 0]) + np.exp(-0.3 * x[:, 0])
    for guess, k in [(None, 0.3), ({"k": 5, "m": 0.1}, 2), ({"k": 4e3, "m": 9e3}, 0.3)]:
        model = FormulaRegressor(text, guess=guess).fit(x, y)
        assert model.constants_.value["k"] == pytest.approx(k)


@pytest.mark.parametrize(("name", "ends"), [("a", (0, 4.5)), ("b", (2.5, 9))])
def test_bounds_hold_and_are_noted(name, ends, rows):
    X, y = rows
    with pytest.warns(UserWarning, match=f"{name} is at its"):
        model = FormulaRegressor(SATURATION, {name: ends}).fit(X, y)
    box = np.array([ends if one == name else (0, 99) for one in "ab"]).T
    expected = curve_fit(saturation, X.x, y, box.mean(axis=0), bounds=box)[0]
    np.testing.assert_allclose(model.constants_.value, expected, rtol=1e-4)
    assert model.constants_.loc[name, ["low", "high"]].between(*ends).all()


def test_constants_that_cannot_be_told_apart_are_named(rows):
    with pytest.warns(UserWarning, match="cannot tell a and c apart"):
        model = FormulaRegressor("a*c*x/(b + x)").fit(*rows)
    plain = FormulaRegressor(SATURATION).fit(*rows)
    errors = model.constants_.standard_error
    assert np.isinf(errors[["a", "c"]]).all()
    assert errors["b"] == pytest.approx(plain.constants_.standard_error["b"], rel=1e-5)
    bands = [one.intervals().predict(rows[0]) for one in (model, plain)]
    np.testing.assert_allclose(*bands, rtol=1e-4, atol=1e-6)


def test_error_bars_that_are_too_small_are_noted(rows):
    with pytest.warns(UserWarning, match="times as large as sigma says"):
        FormulaRegressor(SATURATION).fit(*rows, sigma=0.01)


def test_rows_that_lack_an_input_are_left_out(rows):
    X, y = rows
    with pytest.warns(UserWarning, match="left out: 2"):
        model = FormulaRegressor(SATURATION).fit(X.assign(x=X.x.where(X.index > 1)), y)
    np.testing.assert_allclose(
        model.constants_, FormulaRegressor(SATURATION).fit(X[2:], y[2:]).constants_, 1e-6
    )


def test_a_found_formula_is_refitted_from_its_numbers(rows):
    model = FormulaRegressor(Formula.parse("x/(1.7 + x)")).fit(*rows)
    assert str(model.form_) == "c1*(x/(c2 + x))"
    np.testing.assert_allclose(
        model.constants_, FormulaRegressor(SATURATION).fit(*rows).constants_, 1e-6
    )


def test_a_found_formula_keeps_its_origin_of_time():
    X = pd.DataFrame({"day": pd.date_range("2001-01-01", periods=12, freq="YS")})
    y = 3 * np.arange(12.0) ** 2
    found = FormulaRegressor("a*years[day]**2").fit(X, y).formula_
    again = FormulaRegressor(found).fit(X[5:], 2 * y[5:])
    assert again.constants_.value["c1"] == pytest.approx(6, rel=1e-3)


def test_it_saves_loads_and_exports(rows, tmp_path):
    (X, y), bars = rows, np.linspace(0.08, 0.2, 16)
    model = FormulaRegressor(SATURATION, {"b": (0, None)}, {"a": 3}).fit(X, y, sigma=bars)
    model.save(tmp_path / "m.json")
    loaded = sapwood.load(tmp_path / "m.json")
    assert loaded.get_params() == model.get_params() and loaded.constants_.equals(model.constants_)
    assert loaded.intervals().predict(X).equals(model.intervals().predict(X))
    assert loaded.formula_.export("c") == model.formula_.export("c")
    with pytest.raises(ValueError, match="not the rows and weights"):
        loaded.intervals(X, y, bootstrap=True)
    again = loaded.intervals(X, y, sigma=bars, bootstrap=True, n_replicates=30).constants()
    assert again.equals(model.intervals(X, y, bootstrap=True, n_replicates=30).constants())


def test_the_bootstrap_matches_the_sandwich_formula(rng):
    x = rng.uniform(0, 3, (300, 1))
    errors = x[:, 0] ** 2 * rng.normal(size=300)
    y = 1.7 * x[:, 0] + 0.4 + errors
    found = FormulaRegressor("a*x + b").fit(x, y).intervals(x, y, bootstrap=True).constants()
    expected = np.sqrt(np.linalg.pinv(np.column_stack([x, np.ones(300)])) ** 2 @ errors**2)
    np.testing.assert_allclose(found.standard_error, expected, rtol=0.12)


def test_intervals_cover_as_often_as_they_say(rng):
    x, hits = np.geomspace(0.3, 20, 10)[:, None], []
    curve = saturation(x[:, 0], 5, 2)
    for _ in range(60):
        y, new = curve + rng.normal(0, 0.1, (2, 10))
        band = FormulaRegressor(SATURATION).fit(x, y).intervals().predict(x, 0.8)
        hits += [
            [
                band.mean_low.le(curve) & band.mean_high.ge(curve),
                band.low.le(new) & band.high.ge(new),
            ]
        ]
    assert np.mean(hits, axis=(0, 2)) == pytest.approx([0.8, 0.8], abs=0.09)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formula": 3}, "formula must be text"),
        ({"formula": "a*hill(x)"}, "unknown function"),
        ({"formula": "a*t + b"}, "none of the columns"),
        ({"formula": "a*x + Note"}, "mean the column"),
        ({"formula": "a*x + b*rate"}, "is the target"),
        ({"formula": "a*x + b*note"}, "no numbers. Use note=b"),
        ({"formula": "a*x + `dose (mg)`"}, "is not a column"),
        ({"formula": "log(-x*a**2)"}, "undefined on some rows"),
        ({"formula": "+".join(f"k{n}*x**{n}" for n in range(17))}, "only 16 rows"),
        ({"bounds": {"a": (5, 1)}}, "5 must be below 1"),
        ({"bounds": {"a": (np.nan, 1)}}, "must be below"),
        ({"bounds": {"a": 0}}, "two numbers or None"),
        ({"bounds": [(0, 1)]}, "must be a dict"),
        ({"bounds": {"K": (0, 1)}}, "the constants are a, b"),
        ({"guess": {"x": 1}}, "the constants are a, b"),
        ({"guess": {"a": "1"}}, "finite number"),
        ({"guess": {"a": -1}, "bounds": {"a": (0, None)}}, "outside its bounds"),
        ({"by": "run"}, "DataFrame with that column"),
        ({"by": "x"}, "copy the column"),
        ({"shared": ["a"]}, "needs by"),
        ({"by": "note", "shared": ["K"]}, "the constants are a, b"),
    ],
)
def test_mistakes_get_a_clear_error(settings, message, rows):
    with pytest.raises(ValueError, match=message):
        FormulaRegressor(**{"formula": SATURATION} | settings).fit(*rows)


@pytest.mark.parametrize("sigma", [0, -1, np.nan, "sd", [1, 2]])
def test_bad_error_bars_are_refused(sigma, rows):
    with pytest.raises(ValueError, match="sigma must be"):
        FormulaRegressor(SATURATION).fit(*rows, sigma=sigma)


def test_a_pole_is_not_put_beside_an_outlier(rng):
    x = np.linspace(1, 10, 24)
    y = saturation(x, 5, 2) + rng.normal(0, 0.05, 24)
    y[11] = 80
    assert FormulaRegressor(SATURATION).fit(x[:, None], y).constants_.value["b"] > -1
    search = sapwood.SymbolicRegressor(template="a*x0/(b + x0)", effort=0.01, random_state=0)
    with pytest.warns(UserWarning, match="Row 11 has a target far from the rest"):
        constants = search.fit(x[:, None], y).templates_.constants[0]
    assert constants == pytest.approx({"a": 5, "b": 2}, rel=0.05)


def test_a_found_lookup_keeps_its_values_and_a_note_says_so(rng):
    X = pd.DataFrame({"x": rng.uniform(1, 3, 90), "city": list("abcdefghijklmnopqr") * 5})
    y = 2.3 * X.x + X.city.map(ord) % 7 + rng.normal(0, 0.05, 90)
    found = sapwood.SymbolicRegressor(effort=0.05, random_state=0).fit(X, y).formula_
    with pytest.warns(UserWarning, match="keeps the values"):
        again = FormulaRegressor(found).fit(X[9:], y[9:] + X.x[9:])
    np.testing.assert_allclose(again.predict(X), y + X.x, atol=0.2)


@pytest.mark.parametrize("name", ["`note=c`", "effect[town]"])
def test_a_label_that_is_not_there_is_no_constant_of_a_template(name, rows):
    with pytest.raises(ValueError, match="not a variable"):
        sapwood.SymbolicRegressor(template=f"a*x + {name}").fit(*rows)
