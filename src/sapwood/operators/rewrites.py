"""NumPy and SciPy functions that users may call, in terms of those that every tracer knows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sapwood.operators.expression import primitive


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, ends in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for end in ends:
            a = a if end is None else limit(a, end)
    return a


def _odd(a: Any, of_size: Callable[[Any], Any]) -> Any:
    return np.where(a < 0, -1.0, 1.0) * of_size(abs(a))


def _arctan2(y: Any, x: Any) -> Any:
    turn = np.where(x < 0, np.where(y < 0, -math.pi, math.pi), 0.0)
    return np.where(x == 0, np.sign(y) * (math.pi / 2), np.arctan(y / x) + turn)


REWRITES: dict[str, Callable[..., Any]] = {
    "arccosh": lambda a: np.log(a + np.sqrt(a - 1) * np.sqrt(a + 1)),
    "arcsinh": lambda a: _odd(a, lambda x: np.log1p(x + x * x / (1 + np.hypot(x, 1)))),
    "arctan2": _arctan2,
    "arctanh": lambda a: (np.log1p(a) - np.log1p(-a)) / 2,
    "bitwise_xor": lambda a, b: (a | b) & ~(a & b),
    "cbrt": lambda a: _odd(a, lambda x: x ** (1 / 3)),
    "ceil": lambda a: -np.floor(-a),
    "clip": _clip,
    "copysign": lambda a, b: np.where(b < 0, -abs(a), abs(a)),
    "deg2rad": lambda a: a * (math.pi / 180),
    "degrees": lambda a: np.rad2deg(a),
    "exp2": lambda a: 2**a,
    "expit": lambda a: 1 / (1 + np.exp(-a)),
    "fabs": abs,
    "float_power": lambda a, b: a**b,
    "floor_divide": lambda a, b: np.floor(a / b),
    "full_like": lambda a, fill_value, dtype=None: fill_value,
    "heaviside": lambda a, at_zero: np.where(a > 0, 1.0, np.where(a == 0, at_zero, 0.0)),
    "hypot": lambda a, b: np.sqrt(a**2 + b**2),
    "isfinite": lambda a: abs(a) < math.inf,
    "log2": lambda a: np.log(a) / math.log(2),
    "log_expit": lambda a: -np.logaddexp(0, -a),
    # In this order, the slopes of the two corners cancel where a equals b.
    "logaddexp": lambda a, b: np.maximum(a, b) + np.log1p(np.exp(-abs(b - a))),
    "logical_and": lambda a, b: a & b,
    "logical_not": lambda a: ~a,
    "logical_or": lambda a, b: a | b,
    "logit": lambda a: np.log(a / (1 - a)),
    "ndtr": lambda a: primitive("erfc")(-a / math.sqrt(2)) / 2,
    "ones_like": lambda a, dtype=None: 1.0,
    "positive": lambda a: a,
    "rad2deg": lambda a: a * (180 / math.pi),
    "radians": lambda a: np.deg2rad(a),
    "reciprocal": lambda a: 1 / a,
    "remainder": lambda a, b: a - b * np.floor(a / b),
    "sign": lambda a: np.where(a > 0, 1.0, np.where(a < 0, -1.0, 0 * a)),
    "sinc": lambda a: np.where(a == 0, 1.0, np.sin(math.pi * a) / (math.pi * a)),
    "trunc": lambda a: _odd(a, np.floor),
    "zeros_like": lambda a, dtype=None: 0.0,
}
