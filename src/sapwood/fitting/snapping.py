"""Giving constants the simplest values that the data cannot tell from the fitted ones.

Both steps treat the constants as jointly normal: when one is fixed, the others move to make up
for it, as a refit would move them.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from sapwood.fitting.constants import Fit, with_values
from sapwood.formula import Node
from sapwood.formula.numbers import exact_numbers
from sapwood.operators import OPERATORS
from sapwood.priors.criterion import EXACT, Criterion

_EXACT_WITHIN = 2.8  # standard errors
_COINCIDENCE = 0.01  # relative standard error × complexity, past which a match would mean nothing
_EXPONENT_COINCIDENCE = 0.3
_ROUNDING_NOISE = 1e-26  # of float64, as a share of the target's variance


def noise_level(fit: Fit) -> float:
    """The variance of the weighted errors. Rounding errors are uneven, so they count for more."""
    variance = float(np.mean(fit.errors**2))
    return 100 * variance + _ROUNDING_NOISE if variance < EXACT else variance


class _Posterior:
    def __init__(self, fit: Fit, n_rows: float) -> None:
        self.values = fit.values
        self.noise = noise_level(fit)
        freedom = max(1.0, n_rows - len(fit.free))
        self.covariance = fit.inverse_curvature() * self.noise * len(fit.errors) / freedom
        self.loose = set(range(len(fit.free)))

    def error(self, index: int) -> float:
        return math.sqrt(max(self.covariance[index, index], 0.0))

    def fix(self, index: int, value: float) -> None:
        column = self.covariance[:, index].copy()
        self.loose.remove(index)
        if column[index] > 0:
            loose = sorted(self.loose)
            self.values[loose] += column[loose] / column[index] * (value - self.values[index])
            self.covariance -= np.outer(column / column[index], column)
        self.values[index] = value


def zero_within(fit: Fit, n_rows: float) -> float:
    """In standard errors. Beyond 4, dropping a constant is left to the choice from the front."""
    return min(max(Criterion().worth_of_a_constant(fit.loss, n_rows), 2), 4)


class Snap(NamedTuple):
    nodes: list[Node]
    position: int  # of the constant that was fixed last


def snaps(
    fit: Fit, n_rows: float, in_user_units: bool, refused: Collection[int] = ()
) -> Iterator[Snap]:
    """The formula with more and more constants made exact, the clearest case first.

    Without `in_user_units`, only zeros and exponents are tried, which no change of units affects.
    """
    if not fit.free:
        return
    with np.errstate(all="ignore"):
        posterior = _Posterior(fit, n_rows)
    zero = zero_within(fit, n_rows)
    while True:
        options = []
        for index in sorted(posterior.loose):
            position = fit.free[index]
            is_exponent = fit.nodes[position + 1 : position + 2] == [OPERATORS["pow"]]
            value, error = float(posterior.values[index]), posterior.error(index)
            for rank, exact in _exact_values(value, error, is_exponent, in_user_units, zero):
                options += [(rank, index, exact)] * (position not in refused)
        if not options:
            return
        _, index, exact = min(options)
        with np.errstate(all="ignore"):
            posterior.fix(index, exact)
        yield Snap(with_values(fit.nodes, fit.free, posterior.values), fit.free[index])


def _exact_values(
    value: float, error: float, is_exponent: bool, in_user_units: bool, zero: float
) -> Iterator[tuple[tuple[int, float], float]]:
    """Values that the constant may have, each with a rank: the lowest is tried first."""
    if not (math.isfinite(value) and math.isfinite(error)):
        return
    error += 4e-16 * abs(value) + 1e-300
    if abs(value) < zero * error:
        yield (0, abs(value) / error), 0.0
    elif is_exponent:
        for denominator in (1, 2, 3, 4):
            exact = round(value * denominator) / denominator
            telling = error * denominator**2 < _EXPONENT_COINCIDENCE
            if exact and telling and abs(value - exact) < _EXACT_WITHIN * error:
                yield (denominator, abs(value - exact) / error), exact
    elif in_user_units:
        _, values, complexities = exact_numbers()
        near = np.abs(values - abs(value)) < _EXACT_WITHIN * error
        for index in np.flatnonzero(near & (complexities * error < _COINCIDENCE * abs(value))):
            yield (4 + int(complexities[index]), 0.0), math.copysign(values[index], value)


def roundings(fit: Fit, n_rows: float) -> Iterator[list[Node]]:
    """The formula with few digits, then with more, in case its constants are far from normal."""
    if fit.free:
        for caution in (1, 30):
            if np.isfinite(values := _rounded(fit, n_rows, caution)).all():
                yield with_values(fit.nodes, fit.free, values)
        for digits in (3, 5, 7, 10, 13):
            values = np.array([float(f"{value:.{digits}e}") for value in fit.values])
            yield with_values(fit.nodes, fit.free, values)


def _rounded(fit: Fit, n_rows: float, caution: float) -> np.ndarray:
    """The constants with only the digits that matter: the loss rises by 0.03% at the very most."""
    with np.errstate(all="ignore"):
        posterior = _Posterior(fit, n_rows)
        allowed = math.sqrt(min(3e-4 * n_rows, 1.0) / max(1, len(fit.free))) / caution
        if posterior.noise < 100 * EXACT:  # there is no loss to protect
            allowed = 1 / caution
        for index in range(len(fit.free)):
            value, slack = float(posterior.values[index]), allowed * posterior.error(index)
            shorter = (float(f"{value:.{digits}e}") for digits in range(1, 16))
            posterior.fix(index, next((v for v in shorter if abs(v - value) <= slack), value))
    return posterior.values
