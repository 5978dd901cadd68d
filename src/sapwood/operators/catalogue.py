"""The record that defines an operator, and the built-in operators."""

import operator as python
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from sapwood.operators.expression import Expression, primitive

NAME = re.compile(r"[^\W\d]\w*")


class Precedence(IntEnum):
    """How tightly printed text binds, as in Python."""

    LOOSEST = -1
    COMPARISON = 0
    SUM = 1
    PRODUCT = 2
    SIGN = 3
    POWER = 4
    ATOM = 5


@dataclass(frozen=True)
class Operator:
    """An operator: its name, what it computes and how it prints.

    `function` is the only statement of what it computes. Called on arrays it gives values; called
    on tracers it gives vector machine code and SymPy expressions.
    """

    name: str
    arity: int
    function: Callable[..., Any] = field(compare=False, repr=False)
    latex: str = field(default="", repr=False)  # with {0} and {1} for the arguments
    symbol: str = field(default="", repr=False)  # without one, it prints as a call
    precedence: Precedence = field(default=Precedence.ATOM, repr=False)
    # For names that no reader can be assumed to know.
    definition: str = field(default="", repr=False)
    # Of a user's operator, whose `function` is an `Expression`: it tells namesakes apart.
    fingerprint: str = field(default="", repr=False)

    @property
    def is_custom(self) -> bool:
        return bool(self.fingerprint)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def to_data(self) -> Any:
        """For JSON: a built-in operator's name, or all that defines a user's own."""
        if not isinstance(self.function, Expression):
            return self.name
        latex = self.latex.format("#1", "#2")
        return {"name": self.name, "latex": latex, "expression": self.function.to_data()}


# Not exactly 0, so that rounding noise, as in (a + b) - b - a, is protected in any precision.
NEAR_ZERO = 1e-6


def _protected_division(a: Any, b: Any) -> Any:
    return np.where(np.abs(b) <= NEAR_ZERO, 1.0, a / b)


def _protected_log(a: Any) -> Any:
    return np.where(np.abs(a) <= NEAR_ZERO, 0.0, np.log(np.abs(a)))


def _protected_sqrt(a: Any) -> Any:
    return np.sqrt(np.abs(a))


OPERATORS = {
    operator.name: operator
    for operator in (
        Operator("add", 2, python.add, "{0} + {1}", "+", Precedence.SUM),
        Operator("sub", 2, python.sub, "{0} - {1}", "-", Precedence.SUM),
        Operator("mul", 2, python.mul, r"{0} \cdot {1}", "*", Precedence.PRODUCT),
        Operator("div", 2, python.truediv, r"\frac{{{0}}}{{{1}}}", "/", Precedence.PRODUCT),
        Operator("pow", 2, python.pow, "{{{0}}}^{{{1}}}", "**", Precedence.POWER),
        Operator("neg", 1, python.neg, "-{0}", "-", Precedence.SIGN),
        Operator("square", 1, np.square, r"{{\left({0}\right)}}^{{2}}"),
        Operator("sqrt", 1, np.sqrt, r"\sqrt{{{0}}}"),
        Operator("exp", 1, np.exp, r"\exp\left({0}\right)"),
        Operator("log", 1, np.log, r"\ln\left({0}\right)"),
        Operator("sin", 1, np.sin, r"\sin\left({0}\right)"),
        Operator("cos", 1, np.cos, r"\cos\left({0}\right)"),
        Operator("tan", 1, np.tan, r"\tan\left({0}\right)"),
        Operator("tanh", 1, np.tanh, r"\tanh\left({0}\right)"),
        Operator("asin", 1, np.arcsin, r"\arcsin\left({0}\right)"),
        Operator("acos", 1, np.arccos, r"\arccos\left({0}\right)"),
        Operator("atan", 1, np.arctan, r"\arctan\left({0}\right)"),
        Operator("abs", 1, np.abs, r"\left|{0}\right|"),
        Operator("min", 2, np.minimum, r"\min\left({0}, {1}\right)"),
        Operator("max", 2, np.maximum, r"\max\left({0}, {1}\right)"),
        Operator("sinh", 1, np.sinh, r"\sinh\left({0}\right)"),
        Operator("cosh", 1, np.cosh, r"\cosh\left({0}\right)"),
        Operator("log10", 1, np.log10, r"\log_{{10}}\left({0}\right)"),
        Operator("erf", 1, primitive("erf"), r"\operatorname{{erf}}\left({0}\right)"),
        Operator("erfc", 1, primitive("erfc"), r"\operatorname{{erfc}}\left({0}\right)"),
        Operator("gamma", 1, primitive("gamma"), r"\Gamma\left({0}\right)"),
        Operator("lgamma", 1, primitive("gammaln"), r"\ln\Gamma\left({0}\right)"),
        Operator(
            "pdiv",
            2,
            _protected_division,
            definition=f"pdiv(a, b) = 1 if abs(b) <= {NEAR_ZERO} else a/b",
        ),
        Operator(
            "plog",
            1,
            _protected_log,
            definition=f"plog(a) = 0 if abs(a) <= {NEAR_ZERO} else log(abs(a))",
        ),
        Operator("psqrt", 1, _protected_sqrt, definition="psqrt(a) = sqrt(abs(a))"),
    )
}

# No search adds these unasked, so a user's own operator may take one of their names.
UNRESERVED = ("sinh", "cosh", "log10", "erf", "erfc", "gamma", "lgamma")

# What classic GP puts in the place of an operator that is undefined for some arguments.
PROTECTED = {"div": OPERATORS["pdiv"], "log": OPERATORS["plog"], "sqrt": OPERATORS["psqrt"]}

INFIX = {op.symbol: op for op in OPERATORS.values() if op.symbol and op.arity == 2}
INFIX["^"] = OPERATORS["pow"]
