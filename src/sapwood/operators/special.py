"""Special functions in elementary steps, for the kernels and languages that lack them.

Each takes arrays or tracers. In float64 they are good to about 13 digits, or decimals near a zero.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

_CENTRE = 3.75  # where the variable of erfc's polynomial is 0
_UNDERFLOW = 27.25  # erfc is 0 from here on
_SHIFT = 8  # from here on, Stirling's series has all the digits of a float64
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING = [number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1)]
_TAYLOR = [2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(12)]


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    return reduce(lambda total, term: total * x + term, reversed(coefficients))


@cache
def _tail_coefficients() -> list[Any]:
    """Of (1 + 2x) exp(x²) erfc(x), which is nearly flat (Shepherd and Laframboise, 1981)."""
    from scipy.special import erfcx  # slow to import

    def flattened(t: np.ndarray) -> np.ndarray:
        x = _CENTRE * (1 + t) / (1 - t)
        return (1 + 2 * x) * erfcx(x)

    return Chebyshev.interpolate(flattened, 21).convert(kind=Polynomial).coef.tolist()


def _tail(a: Any) -> Any:
    """erfc(abs(a))."""
    x = np.minimum(abs(a), _UNDERFLOW)
    flattened = _polynomial((x - _CENTRE) / (x + _CENTRE), _tail_coefficients())
    return flattened / (1 + 2 * x) * np.exp(-np.square(x))


def erfc(a: Any) -> Any:
    tail = _tail(a)
    return np.where(a < 0, 2 - tail, tail)


def erf(a: Any) -> Any:
    near_zero = a * _polynomial(np.square(np.minimum(abs(a), 0.5)), _TAYLOR)
    return np.where(abs(a) < 0.5, near_zero, np.where(a < 0, -1.0, 1.0) * (1 - _tail(a)))


def gammaln(a: Any) -> Any:
    """Stirling's series, after a reflection of what is negative and a shift of what is small."""
    x = np.where(a > 0, a, 1 - a)
    z, small = np.where(x < _SHIFT, x + _SHIFT, x), np.minimum(x, _SHIFT)
    series = _polynomial(np.square(1 / z), _STIRLING) / z
    stirling = (z - 0.5) * (np.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    rising = math.prod((small + k for k in range(1, _SHIFT)), start=small)
    positive = stirling - np.where(x < _SHIFT, np.log(rising), 0.0)
    fraction = abs(a) - np.floor(abs(a))
    sine = np.sin(math.pi * np.minimum(fraction, 1 - fraction))
    return np.where(a > 0, positive, math.log(math.pi) - np.log(sine) - positive)


def gamma(a: Any) -> Any:
    half = np.floor(a) / 2
    sign = np.where((a >= 0) | (np.floor(half) == half), 1.0, -1.0)
    return np.where((a < 0) & (np.floor(a) == a), math.nan, sign * np.exp(gammaln(a)))


SPELLED_OUT: dict[str, Callable[[Any], Any]] = {f.__name__: f for f in (erf, erfc, gamma, gammaln)}
