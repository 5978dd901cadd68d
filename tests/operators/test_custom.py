import itertools
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
import sympy
from hypothesis import given
from hypothesis import strategies as st
from strategies import CUSTOM, formulas

import sapwood
from sapwood import Formula
from sapwood.formula.algebra import Simplifier
from sapwood.formula.writing import Writer
from sapwood.operators import OPERATORS, find_operators, operator_from_data
from sapwood.operators.derivatives import partials
from sapwood.operators.expression import PRIMITIVES
from sapwood.operators.intervals import Interval
from sapwood.operators.recording import record
from sapwood.operators.rewrites import REWRITES

every_custom = pytest.mark.parametrize("operator", CUSTOM.values(), ids=list(CUSTOM))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@sapwood.operator
def softplus(a):
    return np.log(1 + np.exp(a))


def test_one_definition_gives_values_text_and_latex():
    formula = Formula.parse("2*softplus(3*x0)", operators=["+", softplus])
    assert formula([[1.0]]) == pytest.approx([2 * math.log(1 + math.exp(3))])
    assert formula.definitions == ("softplus(a) = log(1 + exp(a))",)
    assert formula.latex().endswith(r"= \ln\left(1 + \exp\left(a\right)\right)")
    assert repr(formula) == "Formula.parse('2*softplus(3*x0)', operators=[softplus])"
    assert Formula.parse(str(formula), operators=formula.custom_operators) == formula


@pytest.mark.parametrize(
    ("latex", "printed"),
    [
        ("", r"\operatorname{my\_op}\left(a + 1, b\right) \cdot 2"),
        (r"\sigma", r"\sigma\left(a + 1, b\right) \cdot 2"),
        (r"#1 \oplus_{p} #2", r"\left(\left(a + 1\right) \oplus_{p} b\right) \cdot 2"),
    ],
)
def test_latex_is_a_symbol_or_a_pattern(latex, printed):
    own = sapwood.operator(name="my_op", latex=latex)(np.hypot)
    assert Formula.parse("my_op(a + 1, b)*2", operators=[own]).latex().startswith(printed)
    assert operator_from_data(own.to_data()) == own


def test_shared_parts_are_stored_and_printed_once():
    @sapwood.operator
    def logistic_map(a):
        for _ in range(40):
            a = 2.5 * a * (1 - a)
        return a

    assert len(logistic_map.function.steps) == 122
    assert logistic_map.definition.endswith("t39 = 2.5*t38*(1 - t38)")
    assert len(Formula(("x0", logistic_map)).latex()) < 5000


def test_closures_defaults_and_other_operators():
    rate = 3.0
    steep = sapwood.operator(lambda a, top=2: top * softplus(rate * a) + abs(a), "steep")
    rate = 0.0
    assert steep(-1.0) == pytest.approx(2 * softplus(-3.0) + 1)


def test_the_idiom_for_a_guarded_division():
    own = sapwood.operator(lambda a, b: np.divide(a, b, out=np.ones_like(a), where=b != 0), "own")
    assert own(np.array([6.0, 6.0]), np.array([0.0, 3.0])).tolist() == [1, 2]


_UFUNCS = [getattr(np, name, None) or getattr(scipy.special, name) for name in REWRITES]


@pytest.mark.parametrize(
    "function", [f for f in _UFUNCS if isinstance(f, np.ufunc) and "bitwise" not in f.__name__]
)
def test_rewritten_functions_are_accurate_near_zero_and_far_out(function, rng):
    largest = 30 if function.__name__ in ("remainder", "floor_divide") else 1e100
    sizes = [1 / largest, 1e-12 if largest > 30 else 1, 0.3, 1, 30, largest]
    points = rng.normal(size=(function.nin, 600)) * rng.choice(sizes, (function.nin, 600))
    expected = np.asarray(function(*points), float)
    np.testing.assert_allclose(record(function, function.nin)(*points), expected, rtol=1e-10)


_CALLS = itertools.count()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: a if a > 0 else 0, "np.where in place of `if`"),
        (lambda a: max(a, 0), "np.maximum"),
        (lambda a: math.sin(a), "np.sin in place of math.sin"),
        (lambda a: scipy.special.j0(a), "j0 is not supported.* log1p,"),
        (lambda a: a - np.mean(a), "mean is not supported"),
        (lambda a: a - a.mean(), "`.mean` is not supported"),
        (lambda a: a[0], "each row alone"),
        (lambda a: np.asarray(a), "arrays already"),
        (lambda a: a * np.arange(3), "one real number"),
        (lambda a: None, "one real number"),
        (lambda: 1, "takes 0"),
        (lambda a, b, c: a, "takes 3"),
        (lambda a: 1.0, "does not depend on its argument 1"),
        (lambda a, b: a, "does not depend on its argument 2"),
        (lambda a: a + np.random.default_rng().random(), "no random numbers"),
        (lambda a: a + next(_CALLS), "no state"),
        (lambda a: sum(np.sin(k * a) for k in range(100)), "more than 200 steps"),
    ],
)
def test_mistakes_are_explained_at_definition(function, message):
    with pytest.raises(ValueError, match=message):
        sapwood.operator(function, "own")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name="),
        ({"name": "a b"}, "identifier"),
        ({"name": "sin"}, "built-in"),
        ({"name": "own", "latex": "f({0})"}, "#1"),
    ],
)
def test_bad_names_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        sapwood.operator(lambda a: a + 1, **options)


def test_bare_functions_are_wrapped_and_the_order_is_fixed():
    def cube(a):
        return a**3

    found = find_operators({softplus, np.arcsinh, cube, scipy.special.gammaln, "+"})
    assert [op.name for op in found] == ["add", "lgamma", "arcsinh", "cube", "softplus"]
    assert [op.is_custom for op in found] == [False, False, True, True, True]


def test_an_operator_may_take_the_name_of_a_special_function():
    own = sapwood.operator(lambda a: np.exp(a) + 1, "sinh")
    assert operator_from_data(own.to_data()) == own
    simple = Writer()(Simplifier()(Formula.parse("sinh(-x0)", operators=[own]).nodes))
    assert Formula(tuple(simple))([[1.0]]) == pytest.approx([math.exp(-1) + 1])


def test_namesakes_differ_and_cannot_be_mixed():
    other = CUSTOM["softplus"]
    assert other != softplus
    with pytest.raises(ValueError, match="Two different operators"):
        find_operators([softplus, other])
    with pytest.raises(ValueError, match="Two different operators"):
        Formula(("a", softplus, other))


def test_a_pickle_from_a_script_loads_without_the_script():
    script = (
        "import pickle, sys, numpy as np, sapwood\n"
        "@sapwood.operator\n"
        "def softplus(a): return np.log(1 + np.exp(a))\n"
        "sys.stdout.buffer.write(pickle.dumps(softplus))"
    )
    pickled = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert {pickle.loads(pickled.stdout)} == {softplus}


@pytest.mark.parametrize("operator", [*CUSTOM.values(), OPERATORS["pdiv"]])
def test_json_gives_the_same_operator_back(operator):
    assert operator_from_data(json.loads(json.dumps(operator.to_data()))) == operator


_STEPS = st.sampled_from(["1.5", "nan", "x", None, 3, []]) | st.builds(
    lambda name, operands: [name, *operands],
    st.sampled_from([*PRIMITIVES, "load", "save"]),
    st.lists(st.integers(-1, 3), min_size=1, max_size=3),
)


@given(st.sampled_from([1, 2, 3, True, "1", 10**9]), st.lists(_STEPS, max_size=3))
def test_any_data_gives_a_working_operator_or_a_value_error(count, steps):
    data = {"name": "f", "latex": "", "expression": {"n_arguments": count, "steps": steps}}
    try:
        operator = operator_from_data(data)
    except ValueError as error:
        assert str(error).endswith(".")
    else:
        assert operator(*np.ones((operator.arity, 3))).dtype == np.float64
        assert operator_from_data(operator.to_data()) == operator


def test_the_examples_use_every_primitive():
    used = {step[0] for operator in CUSTOM.values() for step in operator.function.steps}
    assert used >= set(PRIMITIVES)


@every_custom
def test_slopes_match_differences(operator, rng):
    points = rng.uniform(-2, 2, (operator.arity, 100))
    for slope, step in zip(partials(operator, *points), np.eye(operator.arity), strict=True):
        above, below = (operator(*points + h * step[:, None]) for h in (1e-6, -1e-6))
        np.testing.assert_allclose((above - below) / 2e-6, slope, rtol=1e-5, atol=1e-7)


def test_softplus_has_its_slope_at_zero():
    assert partials(CUSTOM["softplus"], np.float64(0)) == [0.5]


@every_custom
def test_bounds_hold_every_value(operator, rng):
    low, high = np.sort(rng.uniform(-2, 2, (2, operator.arity, 300)).round(1), axis=0)
    bounds = operator(*map(Interval, low, high, strict=True))
    is_bounded = np.isfinite([bounds.low, bounds.high]).all(axis=0)
    assert is_bounded.mean() > 0.3
    for share in (0, 1, *rng.random((20, *low.shape))):
        values = operator(*np.clip(low + share * (high - low), low, high))
        assert ((bounds.low - 1e-12 <= values) & (values <= bounds.high + 1e-12))[is_bounded].all()


@every_custom
def test_sympy_computes_the_same(operator, rng):
    formula = Formula((*"ab"[: operator.arity], operator), ("a", "b"))
    X = np.vstack([rng.uniform(-2, 2, (50, 2)), [[0, 0], [1, 0], [0, 1]]])
    function = sympy.lambdify(sympy.symbols("a b"), formula.sympy())
    np.testing.assert_allclose(function(*X.T), formula(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "simple"),
    [
        ("hyp(-2*a, -4*b)", "2*hyp(a, 2*b)"),
        ("double(-2*a)", "-8*double(a)"),
        ("softplus(-2*a)", "softplus(-2*a)"),
    ],
)
def test_simplifying_takes_out_the_factors_that_it_can(text, simple):
    nodes = Formula.parse(text, operators=CUSTOM.values()).nodes
    assert str(Formula(tuple(Writer()(Simplifier()(nodes))))) == simple


@given(formulas(operators=("add", "mul", "neg", *CUSTOM), max_leaves=6))
def test_simplifying_keeps_the_values(formula):
    X = np.array([[0.31, 1.27], [-1.43, 0.19], [0.73, -2.11]])
    simple = Formula(tuple(Writer()(Simplifier()(formula.nodes))))
    np.testing.assert_allclose(simple(X), formula(X), rtol=1e-7, atol=1e-9)
