"""Bounds on any operator's values, by tracing its function.

A bound that is NaN or infinite means that there may be a pole or a domain error within the range.
The bounds of a truth say whether it holds everywhere, and whether it may hold anywhere.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, ClassVar

import numpy as np

from sapwood.operators.expression import Tracer, primitive

_LOWEST_GAMMA = 1.4616321449683623  # where, among positive numbers


class Interval(Tracer):
    rules: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init__(self, low: Any, high: Any) -> None:
        self.low, self.high = low, high

    def lift(self, value: Any) -> Interval:
        return value if isinstance(value, Interval) else Interval(value, value)

    def holds_zero(self) -> Any:
        return (self.low <= 0) & (self.high >= 0)

    def undefined_where(self, condition: Any) -> Interval:
        return Interval(*(np.where(condition, math.nan, end) for end in (self.low, self.high)))


def _hull(*values: Any) -> Interval:
    return Interval(reduce(np.minimum, values), reduce(np.maximum, values))


def _corners(function: Callable[..., Any], a: Interval, b: Interval) -> Interval:
    return _hull(*(function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)))


def _rising(function: Callable[..., Any]) -> Callable[..., Interval]:
    return lambda *a: Interval(function(*(x.low for x in a)), function(*(x.high for x in a)))


def _absolute(a: Interval) -> Interval:
    ends = _hull(np.abs(a.low), np.abs(a.high))
    return Interval(np.where(a.holds_zero(), 0.0, ends.low), ends.high)


def _falling(function: Callable[..., Any]) -> Callable[..., Interval]:
    return lambda a: Interval(function(a.high), function(a.low))


def _gamma(function: Callable[..., Any]) -> Callable[..., Interval]:
    def rule(a: Interval) -> Interval:
        lowest = np.minimum(np.maximum(a.low, _LOWEST_GAMMA), a.high)
        return _hull(*map(function, (a.low, lowest, a.high))).undefined_where(a.low <= 0)

    return rule


def _power(a: Interval, b: Interval) -> Interval:
    ends = _corners(np.power, a, b)  # NaN for a fractional power of a negative number
    crosses = a.holds_zero()
    low = np.where(crosses, np.minimum(ends.low, 0.0), ends.low)
    undefined = (crosses & (b.low < 0)) | ((a.low < 0) & (b.low != b.high))
    return Interval(low, ends.high).undefined_where(undefined)


def _passes(a: Interval, point: float, period: float) -> Any:
    return np.floor((a.high - point) / period) > np.floor((a.low - point) / period)


def _wave(function: Callable[..., Any], crest: float) -> Callable[..., Interval]:
    def rule(a: Interval) -> Interval:
        ends = _hull(function(a.low), function(a.high))
        return Interval(
            np.where(_passes(a, crest + math.pi, 2 * math.pi), -1.0, ends.low),
            np.where(_passes(a, crest, 2 * math.pi), 1.0, ends.high),
        )

    return rule


def _ordered(holds: Callable[..., Any], fails: Callable[..., Any]) -> Callable[..., Interval]:
    def rule(a: Interval, b: Interval) -> Interval:
        is_defined = (a.low <= a.high) & (b.low <= b.high)
        return Interval(is_defined & holds(a.high, b.low), ~fails(a.low, b.high))

    return rule


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    first, second = (
        [np.where(is_a, a.low, b.low), np.where(is_a, a.high, b.high)]
        for is_a in (condition.low, condition.high)
    )
    return _hull(*first, *second)


_RISING = (
    "add sqrt exp expm1 log log1p tanh arcsin arctan floor minimum maximum bitwise_and bitwise_or "
    "sinh log10 erf"
)
Interval.rules |= {name: _rising(primitive(name)) for name in _RISING.split()} | {
    "less": _ordered(np.less, np.greater_equal),
    "less_equal": _ordered(np.less_equal, np.greater),
    "greater": lambda a, b: b < a,
    "greater_equal": lambda a, b: b <= a,
    "equal": lambda a, b: (a <= b) & (b <= a),
    "not_equal": lambda a, b: ~(a == b),
    "invert": _falling(np.invert),
    "where": _where,
    "subtract": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "negative": lambda a: Interval(-a.high, -a.low),
    "multiply": lambda a, b: np.square(a) if a is b else _corners(np.multiply, a, b),
    "divide": lambda a, b: _corners(np.divide, a, b).undefined_where(b.holds_zero()),
    "power": _power,
    "absolute": _absolute,
    "square": lambda a: _rising(np.square)(_absolute(a)),
    "sin": _wave(np.sin, math.pi / 2),
    "cos": _wave(np.cos, 0.0),
    "tan": lambda a: _rising(np.tan)(a).undefined_where(_passes(a, math.pi / 2, math.pi)),
    "arccos": _falling(np.arccos),
    "cosh": lambda a: _rising(np.cosh)(_absolute(a)),
    "erfc": _falling(primitive("erfc")),
    "gamma": _gamma(primitive("gamma")),
    "gammaln": _gamma(primitive("gammaln")),
}
