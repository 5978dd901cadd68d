"""Elementary functions on `SimdVector`, in float32 and float64, to a few units in the last place.

Each reduces its argument to a short range and sums a polynomial there. This code runs while a
loop is compiled, so its Python-level choices and loops cost nothing at run time.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from sapwood.kernels.lanes import SimdVector
from sapwood.operators import special

# What the nearest float64 leaves out.
_PI_TAIL = 1.2246467991473532e-16
_LN2_TAIL = 2.3190468138462996e-17
_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107  # times 2**196


def _series(
    x: Any, coefficient: Callable[[int], float], domain: tuple[float, float], terms: tuple[int, int]
) -> Any:
    """A power series, economised on `domain` to `terms` terms for float32 and float64."""
    full = Polynomial([coefficient(power) for power in range(24)])
    short = full.convert(kind=Chebyshev, domain=domain).truncate(terms[x.precision == 64])
    *lower, total = short.convert(kind=Polynomial).coef
    for term in reversed(lower):
        total = x.fma(total, term)
    return total


def _rounder(x: Any) -> float:
    """Adding this rounds to an integer, and leaves that integer in the sum's lowest bits."""
    return 1.5 * 2.0**x.limits.nmant


def _minus_multiple(x: Any, multiple: Any, constant: float, tail: float) -> Any:
    """`x - multiple*(constant + tail)`, with the constant held to twice the precision."""
    head = float(x.limits.dtype.type(constant))
    return multiple.fma(head - constant - tail, multiple.fma(-head, x))


def _at_most(x: Any, bound: float) -> Any:
    return np.where(x > bound, bound, x)  # NaN passes through


def _exp_parts(x: Any) -> tuple[Any, Any]:
    """`half_scale` and `excess`, where exp(x) = 2*half_scale*(1 + excess)."""
    rounded = x.fma(1 / math.log(2), _rounder(x))
    r = _minus_multiple(x, rounded - _rounder(x), math.log(2), _LN2_TAIL)
    higher = _series(r, lambda k: 1 / math.factorial(k + 2), (-0.35, 0.35), (5, 10))
    half_scale = ((rounded.bits() + (x.limits.maxexp - 2)) << x.limits.nmant).from_bits()
    return half_scale, (r * r).fma(higher, r)


def exp(x: Any) -> Any:
    # At the lower bound the scale is 0, so no slow subnormal number is ever made.
    lowest, highest = x.limits.minexp * math.log(2), (x.limits.maxexp + 0.4) * math.log(2)
    half_scale, excess = _exp_parts(_at_most(np.where(x < lowest, lowest, x), highest))
    return excess.fma(2.0, 2.0) * half_scale


def _moderate_expm1(x: Any) -> Any:
    half_scale, excess = _exp_parts(x)
    return (2 * half_scale).fma(excess, half_scale.fma(2.0, -1.0))


def expm1(x: Any) -> Any:
    return _moderate_expm1(x).except_where(abs(x) > 40, lambda: exp(x) - 1)


def tanh(x: Any) -> Any:
    exp_minus_one = _moderate_expm1(2 * _at_most(abs(x), 20.0))
    return np.copysign(exp_minus_one / (exp_minus_one + 2), x)


def _half_exp(x: Any) -> Any:
    """exp(x)/2, which is finite a little further than exp(x)."""
    root = exp(x / 2)
    return 0.5 * root * root


def sinh(x: Any) -> Any:
    excess = _moderate_expm1(abs(x))
    moderate = 0.5 * (excess + excess / (excess + 1))
    return np.copysign(moderate.except_where(abs(x) > 40, lambda: _half_exp(abs(x))), x)


def cosh(x: Any) -> Any:
    half = 0.5 * exp(abs(x))
    return (half + 0.25 / half).except_where(abs(x) > 40, lambda: _half_exp(abs(x)))


def _in_float64(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For a function whose steps cancel, and would leave float32 too few digits."""
    return lambda x: function(x.to_float(64)).to_float(x.precision)


def _log_of_normal(x: Any) -> Any:
    exponent = (x.bits() - x.lift(math.sqrt(0.5)).bits()) >> x.limits.nmant
    mantissa = (x.bits() - (exponent << x.limits.nmant)).from_bits()  # from √½ to √2
    s = (mantissa - 1) / (mantissa + 1)
    twice_atanh = s * _series(s * s, lambda k: 2 / (2 * k + 1), (0, 0.0295), (4, 8))
    return exponent.to_float(x.precision).fma(math.log(2), twice_atanh)


def log(x: Any) -> Any:
    def edge_cases() -> Any:
        subnormal = _log_of_normal(x * 2.0**64) - 64 * math.log(2)
        not_positive = np.where(x == 0, -math.inf, math.nan)
        return np.where(x > 0, np.where(x < 1, subnormal, x), not_positive)

    normal = (x >= x.limits.tiny) & (x < math.inf)
    return _log_of_normal(x).except_where(~normal, edge_cases)


def log1p(x: Any) -> Any:
    total = 1 + x
    lost_in_rounding = np.where(abs(x) < 1, (x - (total - 1)) / total, 0.0)
    return log(total) + lost_in_rounding


def _less_whole_turns(x: Any) -> Any:
    """For a float32 of any size, held in float64. Its products with each piece are exact."""
    turns = 0.0
    for piece in range(1, 8):
        bits = _TURNS_PER_RADIAN >> 28 * (7 - piece) & 2**28 - 1
        product = x * math.ldexp(bits, -28 * piece)
        turns = product - product.llvm("rint") + turns
    return turns * math.tau


def _moderate_wave(x: Any, name: str) -> Any:
    """Sine or cosine, as ±sin(r) with r within a quarter turn of 0."""
    if name == "sin":
        rounded = x.fma(1 / math.pi, _rounder(x))
        half_turns = rounded - _rounder(x)
    else:
        rounded = x.fma(1 / math.pi, 0.5) + _rounder(x)
        half_turns = rounded - _rounder(x) - 0.5
    r = _minus_multiple(x, half_turns, math.pi, _PI_TAIL)
    square = r * r
    higher = _series(square, lambda k: -((-1) ** k) / math.factorial(2 * k + 3), (0, 2.6), (5, 8))
    sign = rounded.bits() << (x.precision - 1)
    return ((square * r).fma(higher, r).bits() ^ sign).from_bits()


def _wave(x: Any, name: str) -> Any:
    def with_more_bits() -> Any:
        if x.precision == 64:
            return x.llvm(name)
        return _moderate_wave(_less_whole_turns(x.to_float(64)), name).to_float(32)

    is_large = abs(x) > 2.0 ** (x.limits.nmant - 4)
    return _moderate_wave(x, name).except_where(is_large, with_more_bits)


def arctan(x: Any) -> Any:
    size = abs(x)
    small, large = size < math.sqrt(2) - 1, size > math.sqrt(2) + 1
    numerator = np.where(small, size, np.where(large, -1.0, size - 1))
    t: Any = numerator / np.where(small, 1.0, np.where(large, size, size + 1))
    higher = _series(t * t, lambda k: -((-1) ** k) / (2 * k + 3), (0, 0.172), (4, 11))
    base = np.where(small, 0.0, np.where(large, math.pi / 2, math.pi / 4))
    return np.copysign(base + (t * t * t).fma(higher, t), x)


def power(base: Any, exponent: Any) -> Any:
    size = np.where(abs(base) == 1, 1.0, exp(exponent * log(abs(base))))
    whole = np.floor(exponent) == exponent
    odd = whole & (np.floor(exponent * 0.5) != exponent * 0.5)
    signed = np.where(odd, np.copysign(size, base), size)
    undefined = (base < 0) & (base > -math.inf) & ~whole
    return np.where(exponent == 0, 1.0, np.where(undefined, math.nan, signed))


SimdVector.rules |= {
    "sin": lambda x: _wave(x, "sin"),
    "cos": lambda x: _wave(x, "cos"),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "arcsin": lambda x: arctan(x / np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * arctan(np.sqrt((1 - x) / (1 + x))),
    "sinh": sinh,
    "cosh": cosh,
    "log10": lambda x: log(x) * (1 / math.log(10)),
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": _in_float64(special.gamma),
    "gammaln": _in_float64(special.gammaln),
} | {function.__name__: function for function in (exp, expm1, log, log1p, power, tanh, arctan)}
