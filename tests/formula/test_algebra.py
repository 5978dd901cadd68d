import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import formulas

from sapwood import Formula
from sapwood.formula.algebra import Simplifier
from sapwood.formula.domain import bounds, singularities
from sapwood.formula.evaluation import derivatives
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS, PROTECTED

PLAIN = tuple(name for name, op in OPERATORS.items() if op not in PROTECTED.values())
POINTS = np.random.default_rng(0).uniform([0.1, -2], [2, 2], (60, 2))


def simplified(formula, shape="keep", positive=(), **style):
    expression = Simplifier(positive, shape)(formula.nodes)
    return Formula(tuple(Writer(sorted(formula.variables), **style)(expression)), formula.columns)


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("2*(x/4)*3 + x - 1*y + 0*z", "keep", "2.5*x - y"),
        ("x*y*x/y/x**3", "keep", "1/x"),
        ("sqrt(4*x)*sqrt(y)", "keep", "2*sqrt(x*y)"),
        ("exp(2*log(x) - log(y))", "keep", "x**2/y"),
        ("sin(-2*x + 4) + cos(-y)", "keep", "cos(y) - sin(2*(x - 2))"),
        ("-3*y*(x - 1)", "keep", "3*y*(1 - x)"),
        ("x*0.07957747154594767/y", "keep", "x/(4*pi*y)"),
        ("x**0.3333333333333333*0.6666666666666666", "keep", "2*x**(1/3)/3"),
        ("sqrt(x**2)", "keep", "sqrt(x**2)"),
        ("x*(1 + y/x)", "expand", "x + y"),
        ("2*x*y + 2*x*z", "factor", "2*x*(y + z)"),
    ],
)
def test_known_simplifications(text, shape, expected):
    formula = simplified(Formula.parse(text), shape, positive="y", spells=True)
    assert str(formula) == expected


@pytest.mark.filterwarnings("ignore:invalid value")
@settings(max_examples=400)
@given(formulas(operators=PLAIN), st.sampled_from(["keep", "factor", "expand"]), st.booleans())
def test_simplifying_keeps_the_values(formula, shape, powers):
    box = {"x0": (0.1, 2), "x1": (-2, 2)}
    expected = formula(POINTS)
    is_tame = np.abs(formula(POINTS * (1 + 1e-9)) - expected) < 1e-6
    try:
        result = simplified(
            formula, shape, ["x0"], operators=OPERATORS if powers else ["sqrt", "div"], spells=True
        )
    except ValueError, ArithmeticError:
        assert singularities(formula.nodes, box)
        return
    np.testing.assert_allclose(result(POINTS)[is_tame], expected[is_tame], rtol=1e-6, atol=1e-6)
    assert Formula.parse(str(result)).size == result.size


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=list(OPERATORS))
def test_every_operators_derivative_matches_finite_differences(operator):
    formula = Formula((*["x0", "x1"][: operator.arity], operator))
    X = POINTS / 2.2
    _, slopes = derivatives(
        formula.nodes, range(operator.arity), {"x0": X[:, 0], "x1": X[:, 1]}, 60
    )
    for column, step in enumerate(1e-6 * np.eye(2)[: operator.arity]):
        expected = (formula(X + step) - formula(X - step)) / 2e-6
        np.testing.assert_allclose(slopes[:, column], expected, rtol=1e-5, atol=1e-8)


@settings(max_examples=300)
@given(formulas(operators=PLAIN), st.floats(-3, 3), st.floats(0.01, 3))
def test_bounds_hold_every_value_in_the_box(formula, low, width):
    box = {"x0": (low, low + width), "x1": (0.5, 1.5)}
    grid = np.stack(np.meshgrid(*(np.linspace(*ends, 15) for ends in box.values())), -1)
    values = formula(grid.reshape(-1, 2))
    if not singularities(formula.nodes, box):
        least, most = bounds(formula.nodes, box)
        slack = 1e-9 * (1 + np.abs(values))
        assert np.all((least - slack <= values) & (values <= most + slack))


def test_gaps_are_named():
    nodes = Formula.parse("sqrt(1 - x) + 1/(x - y) + log(y)").nodes
    assert singularities(nodes, {"x": (0, 2), "y": (1, 3)}) == ["1 - x < 0", "x - y = 0"]


def test_a_repeated_variable_makes_no_false_pole():
    box = {"x": (-2.0, 2.0)}
    assert singularities(Formula.parse("1/(x**2 - x + 1)").nodes, box) == []
    assert singularities(Formula.parse("1/(x**2 - x - 1)").nodes, box) == ["x**2 - x - 1 = 0"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("1/(x**2 - x + 1)", []),
        ("(a + b + c + d + e + f)*log(x**2 - 2*x + 1.001)", []),
        ("sqrt(x**2 - x*a + a**2 + 1)", []),
        ("log(1/(x**2 - x + 1) - 0.5)", ["1/(x**2 - x + 1) - 0.5 <= 0"]),
        ("1/(x**2 - 2*x + 0.999999)", ["x**2 - 2*x + 0.999999 = 0"]),
    ],
)
def test_a_wide_range_or_other_variables_make_no_false_pole_and_hide_no_true_one(text, found):
    box = dict.fromkeys("abcdef", (-3.0, 3.0)) | {"x": (-100.0, 1000.0)}
    assert singularities(Formula.parse(text).nodes, box) == found
