"""Nodes to SymPy, by tracing each operator's NumPy function."""

import math
import operator as python
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from sapwood.formula.postfix import Node, fold
from sapwood.operators import Operator
from sapwood.operators.tracing import Tracer


class _Case(ExprCondPair):
    def __new__(cls, value: sympy.Expr, condition: Any) -> "_Case":
        return sympy.Tuple.__new__(cls, value, condition)


class Piecewise(sympy.Piecewise):
    """A Piecewise that leaves nested conditions alone: SymPy's multiplies them out, for hours."""

    def __new__(cls, *cases: Any, **options: Any) -> sympy.Expr:
        possible = [_Case(value, when) for value, when in cases if when is not sympy.false]
        if possible[0].cond is sympy.true:
            return possible[0].expr
        return sympy.Basic.__new__(cls, *possible)

    def _eval_power(self, exponent: sympy.Expr) -> None:
        """SymPy would take 1/x into the cases, and make complex infinity of one that is 0."""


def _unevaluated(function: Callable[..., sympy.Expr]) -> Callable[..., sympy.Expr]:
    """SymPy's automatic simplification of functions is very slow on large arguments."""
    return lambda *arguments: function(*arguments, evaluate=all(a.is_Number for a in arguments))


_RULES: dict[str, Callable[..., sympy.Expr]] = {
    "add": python.add,
    "subtract": python.sub,
    "multiply": python.mul,
    "divide": python.truediv,
    "power": python.pow,
    "negative": python.neg,
    "square": lambda a: a**2,
    "sqrt": sympy.sqrt,
    "expm1": lambda a: _RULES["exp"](a) - 1,
    "log1p": lambda a: _RULES["log"](1 + a),
    "bitwise_and": sympy.And,
    "bitwise_or": sympy.Or,
    "invert": sympy.Not,
    "where": lambda condition, a, b: Piecewise((a, condition), (b, sympy.true)),
} | {
    name: _unevaluated(function)
    for name, function in {
        "exp": sympy.exp,
        "log": sympy.log,
        "sin": sympy.sin,
        "cos": sympy.cos,
        "tan": sympy.tan,
        "tanh": sympy.tanh,
        "arcsin": sympy.asin,
        "arccos": sympy.acos,
        "arctan": sympy.atan,
        "absolute": sympy.Abs,
        "minimum": sympy.Min,
        "maximum": sympy.Max,
        "floor": sympy.floor,
        "less": sympy.Lt,
        "less_equal": sympy.Le,
        "greater": sympy.Gt,
        "greater_equal": sympy.Ge,
        "equal": sympy.Eq,
        "not_equal": sympy.Ne,
    }.items()
}


class _Symbolic(Tracer):
    rules: ClassVar = _RULES

    def __init__(self, expression: sympy.Expr) -> None:
        self.expression = expression

    def lift(self, value: Any) -> sympy.Expr:
        if isinstance(value, np.bool_):
            return sympy.true if value else sympy.false
        return value.expression if isinstance(value, _Symbolic) else _leaf(float(value))

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> "_Symbolic":
        return _Symbolic(super()._apply(name, arguments))


def _leaf(node: str | float) -> sympy.Expr:
    if isinstance(node, str):
        return sympy.Symbol(node)
    if abs(node) == math.pi:
        return sympy.pi if node > 0 else -sympy.pi
    if node.is_integer() and abs(node) <= 1000:  # exact powers of larger ones grow without bound
        return sympy.Integer(int(node))
    return sympy.Float(repr(node) if math.isfinite(node) else node)


def _branch(operator: Operator, arguments: list[sympy.Expr]) -> sympy.Expr:
    if all(argument.is_number for argument in arguments):
        # SymPy would work out a tower such as 9**9**9 to the last digit.
        with np.errstate(all="ignore"):
            value = operator.function(*(np.float64(complex(a).real) for a in arguments))
        if not np.isfinite(value):
            return sympy.Float(float(value))
    return operator.function(*map(_Symbolic, arguments)).expression


def to_sympy(nodes: Sequence[Node]) -> sympy.Expr:
    return fold(nodes, _leaf, _branch)
