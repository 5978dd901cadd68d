"""Derivatives of any operator or loss, by tracing its function."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from sapwood.operators import special
from sapwood.operators.expression import COMPARISONS, LOGIC, Tracer, primitive

_ONE = 1.0  # a long sum would multiply each slope by it again and again

# For each NumPy function: its partial derivatives, given its result and its arguments.
_PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda r, a, b: (_ONE, _ONE),
    "subtract": lambda r, a, b: (_ONE, -1.0),
    "multiply": lambda r, a, b: (b, a),
    "divide": lambda r, a, b: (1 / b, -r / b),
    "power": lambda r, a, b: (
        b * np.where(a == 0, np.where(b == 1, 1.0, 0.0), r / a),
        np.where(a == 0, 0.0, r * np.log(np.abs(a))),
    ),
    "negative": lambda r, a: (-1.0,),
    "square": lambda r, a: (2 * a,),
    "sqrt": lambda r, a: (np.where(r == 0, 0.0, 0.5 / r),),
    "exp": lambda r, a: (r,),
    "log": lambda r, a: (1 / a,),
    "expm1": lambda r, a: (r + 1,),
    "log1p": lambda r, a: (1 / (1 + a),),
    "sin": lambda r, a: (np.cos(a),),
    "cos": lambda r, a: (-np.sin(a),),
    "tan": lambda r, a: (1 + r * r,),
    "tanh": lambda r, a: (1 - r * r,),
    "sinh": lambda r, a: (np.cosh(a),),
    "cosh": lambda r, a: (np.sinh(a),),
    "log10": lambda r, a: (1 / math.log(10) / a,),
    "erf": lambda r, a: (2 / math.sqrt(math.pi) * np.exp(-np.square(a)),),
    "erfc": lambda r, a: (-2 / math.sqrt(math.pi) * np.exp(-np.square(a)),),
    "gamma": lambda r, a: (r * partials(special.gammaln, a)[0],),
    "gammaln": lambda r, a: (partials(special.gammaln, a)[0],),
    "arcsin": lambda r, a: (1 / np.sqrt(1 - a * a),),
    "arccos": lambda r, a: (-1 / np.sqrt(1 - a * a),),
    "arctan": lambda r, a: (1 / (1 + a * a),),
    "absolute": lambda r, a: (np.where(a < 0, -1.0, 1.0),),
    "minimum": lambda r, a, b: (np.where(a < b, 1.0, 0.0), np.where(a < b, 0.0, 1.0)),
    "maximum": lambda r, a, b: (np.where(a > b, 1.0, 0.0), np.where(a > b, 0.0, 1.0)),
}


class Dual(Tracer):
    """A value, with its derivative by each input that it depends on."""

    rules: ClassVar[dict[str, Callable[..., Any]]] = {}
    holds_others = True

    def __init__(self, value: Any, slopes: dict[int, Any]) -> None:
        self.value, self.slopes = value, slopes

    def lift(self, value: Any) -> Dual:
        return value if isinstance(value, Dual) else Dual(value, {})


def _chain(name: str) -> Callable[..., Dual]:
    def rule(*arguments: Dual) -> Dual:
        values = [argument.value for argument in arguments]
        result = primitive(name)(*values)
        slopes: dict[int, Any] = {}
        for partial, argument in zip(_PARTIALS[name](result, *values), arguments, strict=True):
            for key, slope in argument.slopes.items():
                change = slope if partial is _ONE else partial * slope
                slopes[key] = slopes[key] + change if key in slopes else change
        return Dual(result, slopes)

    return rule


def _where(condition: Dual, a: Dual, b: Dual) -> Dual:
    slopes = {
        key: np.where(condition.value, a.slopes.get(key, 0.0), b.slopes.get(key, 0.0))
        for key in a.slopes | b.slopes
    }
    return Dual(np.where(condition.value, a.value, b.value), slopes)


def _stepwise(name: str) -> Callable[..., Dual]:
    return lambda *arguments: Dual(getattr(np, name)(*(a.value for a in arguments)), {})


Dual.rules |= {name: _chain(name) for name in _PARTIALS} | {"where": _where}
Dual.rules |= {name: _stepwise(name) for name in (*COMPARISONS, *LOGIC, "floor")}


def partials(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The function's derivative by each of its arguments, at those arguments."""
    result = function(*(Dual(value, {key: 1.0}) for key, value in enumerate(arguments)))
    return [result.slopes.get(key, 0.0) for key in range(len(arguments))]
