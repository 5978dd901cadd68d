import copy
import dataclasses
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from strategies import AWKWARD_NAMES, formulas

from sapwood import Formula
from sapwood.operators import OPERATORS


def through_sympy(formula, X):
    function = sympy.lambdify(sympy.symbols(formula.columns), formula.sympy())
    with np.errstate(all="ignore"):
        return np.broadcast_to(function(*X.T), len(X))


@pytest.mark.parametrize(
    ("text", "value", "size"),
    [
        ("1 + 2*3", 7, 5),
        ("2**3**2", 512, 5),
        ("-2**2", -4, 4),
        ("2^-1*4", 2, 5),
        ("8/4/2", 1, 5),
        ("1 - 2 - 3", -4, 5),
        ("-x0*+3", -6, 4),
        ("max(x0, 1e1) + cos (pi)", 9, 6),
        ("-.5", -0.5, 1),
    ],
)
def test_text_means_what_it_does_in_python(text, value, size):
    formula = Formula.parse(text)
    assert formula([[2.0]]) == pytest.approx([value])
    assert formula.size == size


@given(formulas(AWKWARD_NAMES, constants=st.floats(allow_nan=False, allow_infinity=False)))
def test_printed_text_parses_to_the_same_tree(formula):
    assert Formula.parse(str(formula)) == formula


@given(st.text("x0 1.e+-*/^(),`sin", max_size=14))
def test_any_text_parses_or_gives_a_value_error(text):
    try:
        formula = Formula.parse(text)
    except ValueError as error:
        assert "formula" in str(error)
    else:
        assert Formula.parse(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a number"),
        ("(a + b", "not closed"),
        ("a)", "no bracket"),
        ("2 a", "character 3"),
        ("sin(a, b)", "1 argument"),
        ("__import__('os')", "unknown function"),
        ("1e999", "finite"),
        pytest.param("a+" * 1_000_001, "at most", id="too long"),
    ],
)
def test_bad_text_is_explained(text, message):
    with pytest.raises(ValueError, match=message):
        Formula.parse(text)


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=list(OPERATORS))
def test_every_operator_exports_what_it_computes(operator, rng):
    formula = Formula((*["a", "b"][: operator.arity], operator), ("a", "b"))
    edges = [(a, b) for a in (-1.4, 0, 1e-7, 1e-4, 0.5) for b in (-1.4, 0, 1e-7, 1e-4, 2)]
    X = np.vstack([edges, rng.uniform(-2, 2, (50, 2))])
    np.testing.assert_allclose(through_sympy(formula, X), formula(X), rtol=1e-12)
    assert formula.latex().count("{") == formula.latex().count("}")


@given(formulas(operators=("add", "sub", "mul", "neg", "pdiv", "plog", "psqrt", "sin", "max")))
def test_sympy_agrees_on_random_trees(formula):
    X = np.array([[0, 0], [0, 1.3], [-1.4, 0], [0.7, -2.1], [1e-4, 1.1]])
    np.testing.assert_allclose(through_sympy(formula, X), formula(X), rtol=1e-7, atol=1e-7)


def test_protection_is_spelled_out():
    formula = Formula.parse("pdiv(a, pdiv(b, plog(a)))")
    assert formula.sympy().has(sympy.Piecewise)
    assert formula.sympy().subs({"a": 1, "b": 3}) == 1
    assert float(formula.sympy().subs({"a": 2, "b": 3})) == pytest.approx(2 * math.log(2) / 3)
    assert formula.definitions[-1] == "pdiv(a, b) = 1 if abs(b) <= 1e-06 else a/b"
    assert r"\begin{cases}" in formula.latex()


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("0.012*S/(0.8 + S)", r"\frac{0.012 \cdot S}{0.8 + S}"),
        ("(x0 - alpha)**(n + 1)", r"{\left(x_{0} - \alpha\right)}^{n + 1}"),
        ("2e-7*`temp_%`", r"2 \times 10^{-7} \cdot \mathrm{temp\_\%}"),
    ],
)
def test_latex(text, latex):
    assert Formula.parse(text).latex() == latex


def test_trees_of_thousands_of_nodes():
    long = Formula.parse(" + ".join(["x0"] * 5000))
    deep = Formula.parse("abs(" * 5000 + "x0" + ")" * 5000)
    for formula, value in ((long, -10_000), (deep, 2)):
        assert formula([[-2.0]]) == [value]
        assert Formula.parse(str(formula)) == pickle.loads(pickle.dumps(formula)) == formula
        assert formula.latex().count("x_{0}") == formula.nodes.count("x0")
    assert long.sympy() == 5000 * sympy.Symbol("x0")


def test_dataframes_go_by_name_and_arrays_by_position():
    frame = pd.DataFrame({"note": ["u", "v"], "b": [1, 2], "a": [10, 20]})
    assert Formula.parse("a - b")(frame).tolist() == [9, 18]
    assert Formula.parse("a - b", ["b", "a"])([[1, 10]]) == [9]
    assert Formula.parse("x1 - x0")(frame[["b", "a"]]).tolist() == [9, 18]
    assert Formula.parse("3")(frame).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("formula", "X", "message"),
    [
        (Formula.parse("a"), [[1.0]], "no column named 'a'"),
        (Formula.parse("x2"), [[1.0]], "only 1 columns"),
        (Formula.parse("x0"), [1.0], "2-D"),
        (Formula.parse("a", ["a", "b"]), [[1.0]], "Expected 2 columns"),
        (Formula.parse("a"), pd.DataFrame({"b": [1]}), "lacks the columns"),
    ],
)
def test_the_wrong_table_is_explained(formula, X, message):
    with pytest.raises(ValueError, match=message):
        formula(X)


def test_immutable_and_copyable():
    formula = Formula.parse("pdiv(x0, 2)")
    with pytest.raises(dataclasses.FrozenInstanceError):
        formula.nodes = ()
    assert {formula} == {copy.deepcopy(formula)}


def test_needs_no_numba():
    script = (
        "import sys, sapwood; f = sapwood.Formula.parse('plog(x0)'); f([[1]]); f.latex();"
        "assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_sympy_of_hard_cases():
    formula = Formula.parse("pdiv(x1, plog(x0))", ["x0", "x1"])
    X = np.array([[0, 2.0], [3, 2]])
    np.testing.assert_allclose(through_sympy(formula, X), formula(X))
    assert (
        Formula.parse("9**9**9").sympy() == Formula.parse("exp(exp(exp(4.5)))").sympy() == sympy.oo
    )


def test_repr_keeps_the_order_of_columns():
    assert repr(Formula.parse("x0", ["x1", "x0"])) == "Formula.parse('x0', columns=('x1', 'x0'))"
