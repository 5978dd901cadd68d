"""Which factors and signs can be taken out of a function's arguments, as read from its steps."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from sapwood.operators.expression import COMPARISONS, Expression

# A step's degree d says that it changes by k**d when the chosen arguments change by a factor k.
# NaN stands for a step that follows no such law, and None for 0, which follows them all.
_Degree = float | None
_ODD = ("sin", "tan", "tanh", "arcsin", "arctan", "sinh", "erf")


def _common(degrees: Sequence[_Degree]) -> float:
    known = {degree for degree in degrees if degree is not None} or {0.0}
    return known.pop() if len(known) == 1 else math.nan


def _of_scaling(name: str, degrees: list[_Degree], exponent: float) -> float:
    a, b = degrees[0] or 0.0, degrees[-1] or 0.0
    match name:
        case "multiply" | "divide":
            return a + b if name == "multiply" else a - b
        case "square" | "sqrt":
            return a * (2 if name == "square" else 0.5)
        case "power" if math.isfinite(exponent):
            return a * exponent
        case "add" | "subtract" | "negative" | "absolute" | "minimum" | "maximum":
            return _common(degrees)
        case "where":
            return a + _common(degrees[1:])
    return 0 * _common(degrees) if name in COMPARISONS else _common([0.0, *degrees])


def _of_flipping(name: str, degrees: list[_Degree], exponent: float) -> float:
    if name in ("absolute", "cos", "cosh") or name in _ODD:
        return (degrees[0] or 0.0) * (name in _ODD)
    is_whole_power = name == "power" and exponent.is_integer()
    if is_whole_power or name in ("add", "subtract", "negative", "multiply", "divide", "square"):
        return _of_scaling(name, degrees, exponent) % 2
    if name in ("where", "equal", "not_equal"):
        return _of_scaling(name, degrees, exponent)
    return _common([0.0, *degrees])


def _degree(
    expression: Expression, chosen: tuple[int, ...], rule: Callable[..., float]
) -> float | None:
    degrees: list[_Degree] = [float(i in chosen) for i in range(expression.n_arguments)]
    numbers = {}
    for step in expression.steps:
        if isinstance(step, str):
            numbers[len(degrees)] = float(step)
            degrees.append(0.0 if float(step) else None)
        else:
            operands = [degrees[position] for position in step[1:]]
            degrees.append(rule(step[0], operands, numbers.get(step[-1], math.nan)))
    return degrees[-1] if math.isfinite(degrees[-1] or 0.0) else None


@lru_cache(256)
def degree(expression: Expression, chosen: tuple[int, ...]) -> float | None:
    """The d in f(k*a) = k**d * f(a) for k > 0 on the chosen arguments, if there is one."""
    return _degree(expression, chosen, _of_scaling)


@lru_cache(256)
def parity(expression: Expression, chosen: tuple[int, ...]) -> float | None:
    """0 if the function is even in the chosen arguments together, 1 if it is odd, else None."""
    return _degree(expression, chosen, _of_flipping)
