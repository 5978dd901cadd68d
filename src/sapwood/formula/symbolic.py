"""Nodes to SymPy, by tracing each operator's NumPy function."""

import math
import operator as python
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy

from sapwood.formula.piecewise import Piecewise
from sapwood.formula.postfix import MAX_NESTING, MAX_TERMS, Node, check_for_algebra, fold
from sapwood.operators import Operator
from sapwood.operators.codegen import SYMPY_NAMES, short_name
from sapwood.operators.expression import SPECIAL, Tracer

_MOST_PRINTED_NODES = 1_000_000
_LARGEST_EXACT_CONSTANT = 16  # nodes; SymPy is exponentially slow to compare larger ones
_MOST_EXACT_BITS = 2000
_FUNCTIONS = "exp log sin cos tan sinh cosh tanh arcsin arccos arctan floor erf erfc gamma"


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """SymPy would work out the 2**(10**9) of (2*x)**(10**9) to the last digit."""
    factors = sympy.Mul.make_args(base)
    exact = (n for factor in factors if factor.is_number for n in factor.atoms(sympy.Rational))
    bits = sum((number.p * number.q).bit_length() for number in exact)
    if bits * abs(exponent.as_coeff_Add()[0]) > _MOST_EXACT_BITS:
        base = sympy.Mul(*(factor.evalf(17) if factor.is_number else factor for factor in factors))
    return base**exponent


def _unevaluated(function: Callable[..., sympy.Expr]) -> Callable[..., sympy.Expr]:
    """SymPy's automatic simplification of functions is very slow on large arguments."""
    return lambda *arguments: function(*arguments, evaluate=all(a.is_Number for a in arguments))


_RULES: dict[str, Callable[..., sympy.Expr]] = {
    "add": python.add,
    "subtract": python.sub,
    "multiply": python.mul,
    "divide": python.truediv,
    "power": _power,
    "negative": python.neg,
    "square": lambda a: _power(a, sympy.Integer(2)),
    "sqrt": sympy.sqrt,
    "expm1": lambda a: _RULES["exp"](a) - 1,
    "log1p": lambda a: _RULES["log"](1 + a),
    "log10": lambda a: _RULES["log"](a) / sympy.log(10),
    "gammaln": lambda a: sympy.re(sympy.loggamma(a.n(17))) if a.is_number else sympy.loggamma(a),
    "bitwise_and": sympy.And,
    "bitwise_or": sympy.Or,
    "invert": sympy.Not,
    "where": lambda condition, a, b: Piecewise((a, condition), (b, sympy.true)),
} | {
    name: _unevaluated(getattr(sympy, SYMPY_NAMES.get(name) or short_name(name)))
    for name in (*SYMPY_NAMES, *_FUNCTIONS.split())
}


class _Symbolic(Tracer):
    """`size` counts a shared part each time, as SymPy's methods will visit it."""

    rules: ClassVar = _RULES

    def __init__(self, expression: sympy.Expr, size: int = 1, nesting: int = 0) -> None:
        self.expression, self.size, self.nesting = expression, size, nesting
        if size > _MOST_PRINTED_NODES or nesting > MAX_NESTING or len(expression.args) > MAX_TERMS:
            raise ValueError(
                f"For SymPy, a formula with its operators spelled out may have at most "
                f"{_MOST_PRINTED_NODES:,} nodes, nested {MAX_NESTING} deep, and {MAX_TERMS} "
                "different terms in a sum or product."
            )

    def lift(self, value: Any) -> sympy.Expr:
        if isinstance(value, np.bool_):
            return sympy.true if value else sympy.false
        return value.expression if isinstance(value, _Symbolic) else _leaf(float(value))

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> _Symbolic:
        result = super()._apply(name, arguments)
        if not result.args:
            return _Symbolic(result)
        parts = [argument for argument in arguments if isinstance(argument, _Symbolic)]
        merges = result.func if result.is_Add or result.is_Mul else None
        nesting = max(part.nesting + (part.expression.func is not merges) for part in parts)
        return _Symbolic(result, 1 + sum(part.size for part in parts), nesting)


def _leaf(node: str | float) -> sympy.Expr:
    if isinstance(node, str):
        return sympy.Symbol(node)
    if abs(node) == math.pi:
        return sympy.pi if node > 0 else -sympy.pi
    if node.is_integer() and abs(node) <= 1000:  # exact powers of larger ones grow without bound
        return sympy.Integer(int(node))
    return sympy.Float(repr(node) if math.isfinite(node) else node)


def _branch(operator: Operator, arguments: list[_Symbolic]) -> _Symbolic:
    if all(argument.expression.is_number for argument in arguments):
        # SymPy would work out a tower such as 9**9**9 to the last digit, or turn complex.
        with np.errstate(all="ignore"):
            value = operator(*(np.float64(complex(a.expression).real) for a in arguments))
        is_large = operator.is_custom or sum(a.size for a in arguments) > _LARGEST_EXACT_CONSTANT
        # mpmath overflows on erfc(1e308).
        if is_large or operator.function.__name__ in SPECIAL or not np.isfinite(value):
            return _Symbolic(_leaf(float(value)))
    return operator(*arguments)


def to_sympy(nodes: Sequence[Node]) -> sympy.Expr:
    check_for_algebra(nodes, "SymPy")
    return fold(nodes, lambda leaf: _Symbolic(_leaf(leaf)), _branch).expression
