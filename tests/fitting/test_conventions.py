import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from strategies import formulas

from sapwood import Formula, Units
from sapwood.data import Data
from sapwood.fitting.conventions import Conventions
from sapwood.fitting.finishing import Finisher
from sapwood.fitting.intervals import bootstrap
from sapwood.formula.algebra import Simplifier
from sapwood.formula.evaluation import apply
from sapwood.formula.writing import Writer
from sapwood.losses.regression import Squared
from sapwood.operators import OPERATORS, PROTECTED
from sapwood.priors.units import Dimensions

BOX = {"a": (1, 5), "b": (1, 5), "c": (1, 5), "year": (1961, 2019), "big": (1e6, 3e6)}
NAMES = list(BOX)
X = np.random.default_rng(0).uniform(*np.transpose(list(BOX.values())), (200, len(BOX)))
PLAIN = tuple(name for name, op in OPERATORS.items() if op not in PROTECTED.values())


def data_of(text, noise):
    y = Formula.parse(text, NAMES)(X)
    return Data.of(X, y + noise * y.std() * np.random.default_rng(1).normal(size=len(y)), NAMES)


def finished(text, noise=0.0, operators=tuple(OPERATORS), max_size=60, allows=lambda nodes: True):
    data, writer = data_of(text, noise), Writer(NAMES, operators)
    loss = Squared().scaled_to(data)
    finisher = Finisher(data, 200, 200, loss, BOX, writer, max_size, allows, True, False)
    fit = finisher.fit(finisher.tidy(Formula.parse(text).nodes))
    formula = finisher.rounded(fit)
    assert loss.mean(data, formula(X)) <= 1.005 * fit.loss + 1e-20
    return formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("12.3/(0.83/a + 1)", "12.3*a/(0.83 + a)"),
        ("12.3/(1 + (0.83 + 0.37*b)/a)", "12.3*a/(a + 0.37*b + 0.83)"),
        ("1/(1/a + 1/b)", "a*b/(a + b)"),
        ("7.1/(1 + (a/2.3)**1.7)", "7.1/(1 + (a/2.3)**1.7)"),
        ("7.1/(1 + (2.3/a)**1.7)", "7.1/(1 + (2.3/a)**1.7)"),
        ("71/(1 + 13.7*exp(-0.93*a))", "71/(1 + 13.7*exp(-0.93*a))"),
        ("100/(1 + 50*exp(-0.93*a))", "100/(1 + 50*exp(-0.93*a))"),
        ("1/(1 + 13.7*exp(-0.93*a))", "1/(1 + 13.7*exp(-0.93*a))"),
        ("71/(1 + exp(-0.13*(year - 1987.3)))", "71/(1 + exp(-0.13*(year - 1987."),
        ("213*(1 - exp(-0.57*a))", "213*(1 - exp(-0.57*a))"),
        ("5*(1 - exp(-0.57*a))", "5*(1 - exp(-0.57*a))"),
        ("-213*(exp(-0.57*a) - 1)", "213*(1 - exp(-0.57*a))"),
        ("9.7*(exp(-0.13*a) - exp(-1.9*a))", "9.7*(exp(-0.13*a) - exp(-1.9*a))"),
        ("exp(-0.093*a**1.7)", "exp(-(a/4.043"),
        ("3.1*exp(0.083*(year - 1990))", "3.1*exp(0.083*(year - 1990))"),
        ("0.53*(big/2000000)**9.3", "0.53*(big/2000000)**9.3"),
        ("0.53*(2000000/big)**9.3", "0.53*(2000000/big)**9.3"),
        ("3.7e-13*(a*big + 170000*b*c)**2", "*((a*big + 170000*b*c)/8000000)**2"),
        ("1.3 + 0.11*a - 7.3*b + 0.093*year", "-7.3*b + 0.093*year + 0.11*a + 1.3"),
        ("a*(cos(b) + 1)", "a*(1 + cos(b))"),
    ],
)
def test_formulas_take_their_conventional_form(text, expected):
    assert expected in str(finished(text))


@pytest.mark.parametrize(
    "law",
    [
        "6.674e-11*a*big/b**2",
        "8990000000*a/big**2",
        "398600000000000/(6371000 + big)**2",
        "5.67e-08*(year + 273.15)**4",
        "13000000000000*exp(-61000/year)",
        "a/sqrt(1 - (b/year)**2)",
        "a/(1 - (b/year)**2)",
        "1/(exp(a/b) - 1)",
        "a*b + a*c + b*c",
        "5 - 2*a",
        "a + b*year",
        "(a + b)/(1 + a*b/c**2)",
    ],
)
def test_laws_stay_as_they_are(law):
    assert str(finished(law)) == law


@pytest.mark.parametrize(
    "limit",
    [{"max_size": 5}, {"operators": ["mul", "pow"]}, {"allows": lambda nodes: len(nodes) < 6}],
)
def test_the_plain_form_is_kept_where_a_limit_would_be_broken(limit):
    assert str(finished("1.04e-58*big**9.3", **limit)) == "1.04e-58*big**9.3"


def test_a_reference_value_is_not_moved_by_rounding():
    assert str(finished("2.3e-72*exp(0.083*year)", noise=0.05)).endswith("(year - 1990))")


@pytest.mark.parametrize(
    ("text", "constants"),
    [
        ("3.1*exp(0.083*(year - 1990))", [3.1, 0.083]),
        ("2*exp(0.083*(year - 1990))", [2, 0.083]),
        ("0.5*(2000000/big)**9.3", [0.5, 9.3]),
        ("5/(1 + 3*exp(-0.93*a))", [5, 3, -0.93]),
        ("5/(1 + (a/2.3)**1.73)", [5, 2.3, 1.73]),
    ],
)
def test_only_fitted_constants_have_intervals(text, constants):
    data, rng = data_of(text, 0.01), np.random.default_rng(0)
    table = bootstrap(Formula.parse(text, NAMES), data, Squared().scaled_to(data), 20, rng).table
    assert table["value"].tolist() == constants
    assert (table["standard_error"] < 0.1 * table["value"].abs()).all()


def test_a_reference_value_has_the_units_of_its_column():
    units = Units(dict.fromkeys(NAMES, "m"), "s", constants_carry_units=True)
    dimensions = Dimensions.of(units, data_of("a", 0).schema)
    found = dimensions.of_constants(Formula.parse("0.53*(big/2000000)**9.3"))
    assert found == [(0.53, "s"), (2000000, "m")]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=500)
@given(
    formulas(
        ("a", "b", "year"),
        (*PLAIN, *["add", "mul", "div", "exp", "pow"] * 4),
        st.sampled_from([1.0, -1.0, 2.0, 0.083, -0.57, 1.7, -2.3, 9.3, 3.7e-9, -4.1e7]),
    )
)
def test_rewriting_keeps_the_values(formula):
    points, columns = X[:, [0, 1, 3]], dict(zip(NAMES, X.T, strict=True))
    writer, expected = Writer(NAMES, spells=True, gathers=True), formula(points)
    try:
        expression = Simplifier(NAMES)(formula.nodes)
        expected = Formula(tuple(Writer()(expression)), formula.columns)(points)
        nodes = Conventions(writer, lambda nodes: apply(nodes, columns), set())(expression)
        values = Formula(tuple(nodes), formula.columns)(points)
    except ValueError, ArithmeticError:  # the finisher then keeps the plain form
        assume(False)
    is_tame = np.abs(formula(points * (1 + 1e-9)) - expected) < 1e-6 * np.abs(expected)
    is_tame &= np.abs(formula(points) - expected) < 1e-9 * np.abs(expected)
    np.testing.assert_allclose(values[is_tame], expected[is_tame], rtol=1e-6, atol=1e-9)
