"""Whatever the text, each job gives a sound result, or a ValueError that names a limit."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import CUSTOM, formulas

from sapwood import Formula
from sapwood.formula.algebra import Simplifier
from sapwood.formula.export import LANGUAGES
from sapwood.formula.postfix import MAX_DEPTH
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS

_TOKENS = [*"x0 pi 0 2 .5 1e308 1e-320 9 ** ``".split(), *"(),+-*/^`eµ² \n\0"]  # noqa: SIM905
_TOKENS += [f"{name}(" for name in ("sin", "log", "max", "pdiv", "hyp", "eval")]
_EXTREMES = st.sampled_from([0.0, 1.0, -1.0, 2.0, 9.0, 1000.0, 0.5, 1e308, -1e-320])


def unless_refused(job, *limits):
    """The job's result, or None if it names one of these limits."""
    try:
        return job()
    except ValueError as error:
        assert any(limit in str(error) for limit in limits), error
        return None


def run(source):
    namespace = {}
    exec(source, namespace)
    return namespace


def try_everything(formula):
    """Returns the names of the jobs that were refused."""
    assert Formula.parse(str(formula), operators=CUSTOM.values()) == formula
    names = formula.variables
    formula, row = Formula(formula.nodes, names or ["x0"]), [0.5] * max(1, len(names))
    sources = {to: formula.export(to) for to in LANGUAGES if to != "excel"}
    found = run(sources["python"])["predict"](row), *run(sources["numpy"])["predict"]([row])
    np.testing.assert_allclose(found, formula([row])[0], rtol=1e-6)
    assert "formula" in compile(sources["sympy"], "exported", "exec").co_names
    for to in ("c", "latex") if all(map(str.isidentifier, names)) else ():
        assert all(sources[to].count(a) == sources[to].count(b) for a, b in ("()", "{}"))

    sheet = unless_refused(lambda: formula.export("excel"), "A spreadsheet allows at most")
    assert sheet is None or sheet.splitlines()[-1].startswith("=")
    expression = unless_refused(formula.sympy, "For SymPy, a formula")
    if expression is not None:
        assert expression.free_symbols <= set(map(sympy.Symbol, names))
        assert all(symbol.name in str(expression) for symbol in expression.free_symbols)
    nodes = simplified(formula)
    assert nodes is None or {node for node in nodes if isinstance(node, str)} <= set(names)
    results = {"excel": sheet, "sympy": expression, "simplify": nodes}
    return {job for job, result in results.items() if result is None}


def simplified(formula):
    def job():
        return Writer(operators=["mul", "div"])(Simplifier()(formula.nodes))

    return unless_refused(job, "For simplification", "To be simplified", "too long to write out")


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
    refused = try_everything(nested(pattern, depth))
    assert depth > 33 or not refused & {"excel", "sympy"}
    assert depth < 500 or refused >= {"sympy", "simplify"}


@pytest.mark.parametrize(
    "text", ["erfc(1e308)", "(1/9)**9**9", "(2*x0)**9**9", "(x0 - x0 + 9)**9**9**2"]
)
def test_sympy_works_out_no_huge_integers(text):
    assert "sympy" not in try_everything(Formula.parse(text))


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
