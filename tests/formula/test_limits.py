"""Whatever the text, each job gives a result or a ValueError."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import CUSTOM, formulas

from sapwood import Formula
from sapwood.formula.algebra import Simplifier
from sapwood.formula.export import LANGUAGES
from sapwood.formula.postfix import MAX_DEPTH
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS

_TOKENS = [
    *[
        "x0",
        "pi",
        "0",
        "2",
        ".5",
        "1e308",
        "1e-320",
        "9",
        "(",
        ")",
        ",",
        "+",
        "-",
        "*",
        "/",
        "**",
        "^",
        "`",
        "``",
        "e",
        "µ",
        "²",
    ],
    " ",
    "\n",
    "\0",
]
_TOKENS += [f"{name}(" for name in ("sin", "log", "max", "pdiv", "hyp", "eval")]
_EXTREMES = st.sampled_from([0.0, 1.0, -1.0, 2.0, 9.0, 1000.0, 0.5, 1e308, -1e-320])


def try_everything(formula):
    assert Formula.parse(str(formula), operators=CUSTOM.values()) == formula
    compile(formula.export("python"), "exported", "exec")
    for to in LANGUAGES:
        with suppress(ValueError):
            assert formula.export(to)
    with suppress(ValueError):
        assert repr([formula.sympy()])
    with suppress(ValueError, ArithmeticError):
        assert Writer(operators=["mul", "div"])(Simplifier()(formula.nodes))


@settings(max_examples=400)
@given(st.lists(st.sampled_from(_TOKENS), max_size=12).map("".join))
def test_any_tokens(text):
    try:
        formula = Formula.parse(text, operators=CUSTOM.values())
    except ValueError as error:
        assert "formula" in str(error)
    else:
        try_everything(formula)


@given(formulas(operators=(*OPERATORS, "hyp", "band", "stairs"), constants=_EXTREMES))
def test_any_tree_with_extreme_constants(formula):
    try_everything(formula)


def nested(pattern, depth):
    before, after = pattern.split("@")
    return Formula.parse(before * depth + "x0" + after * depth, operators=CUSTOM.values())


@pytest.mark.parametrize(
    "pattern",
    ["sin(@)", "square(2*@)", "square(1 + @)", "(3*@)**1000", "1/(1 + @)", "x1**(@)", "exp(@)"],
)
@pytest.mark.parametrize("depth", [33, 49, 99, 500])
def test_deep_nesting(pattern, depth):
    try_everything(nested(pattern, depth))


@pytest.mark.parametrize("text", ["(1/9)**9**9", "(2*x0)**9**9", "(x0 - x0 + 9)**9**9**2"])
def test_sympy_works_out_no_huge_integers(text):
    try_everything(Formula.parse(text))


def test_sympy_takes_a_deep_constant_as_one_number():
    formula = Formula.parse("square(" * 40 + "sqrt(3)" + " - 1)" * 40)
    assert float(formula.sympy()) == pytest.approx(formula([[0]])[0])


def test_each_limit_is_named():
    assert nested("-@", MAX_DEPTH).size == MAX_DEPTH + 1
    with pytest.raises(ValueError, match="10,000 operators deep"):
        nested("-@", MAX_DEPTH + 1)
    with pytest.raises(ValueError, match="100 deep"):
        nested("sin(@)", 101).sympy()
    with pytest.raises(ValueError, match="100 deep"):
        Simplifier()(nested("sin(@)", 101).nodes)
    with pytest.raises(ValueError, match="1,000,000 nodes"):
        nested("pdiv(x1, @)", 30).sympy()
    long = Formula.parse("+".join(f"x{k}" for k in range(501)))
    for job in (long.sympy, lambda: Simplifier()(long.nodes)):
        with pytest.raises(ValueError, match="500"):
            job()
