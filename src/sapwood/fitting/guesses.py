"""Random first guesses of a form's constants, of the sizes that the formula and the data suggest.

The terms of a sum are about as large as each other, a function's argument is near 1, and the whole
is near the target. In logarithms these are linear equations in the constants. Each guess solves
them with other rows for the columns and other random errors.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sapwood.fitting.forms import Form
from sapwood.formula.postfix import fold
from sapwood.operators import Operator

_POWERS = {"neg": 1, "abs": 1, "sqrt": 0.5, "square": 2}
_WIDEST_ARGUMENT = 30  # over the range of the data, for any function but a wave


class _Part(NamedTuple):
    size: np.ndarray  # its logarithm, by (guess, coefficient of each constant's and then of 1)
    spread: float | None = None  # the logarithm of range over size, if it depends on a column
    value: Any = None  # if it does not, with pure numbers for the constants


class _Balance:
    def __init__(
        self, form: Form, columns: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> None:
        self._names, self._columns, self._count, self._rng = form.names, columns, count, rng
        shape = count, len(form.names)
        self.numbers = np.exp(rng.normal(0.3, 0.9, shape)) * rng.choice([1, 1, -1], shape)
        self.is_exponent = np.zeros(len(form.names), bool)
        self.equations: list[np.ndarray] = []

    def known(self, logarithms: Any) -> np.ndarray:
        size = np.zeros((self._count, len(self._names) + 1))
        size[:, -1] = logarithms
        return size

    def drawn(self, column: np.ndarray) -> np.ndarray:
        sizes = np.abs(column[column != 0])
        return self.known(np.log(self._rng.choice(sizes, self._count)) if len(sizes) else 0)

    def _either(self, first: Any, second: Any) -> np.ndarray:
        return self.known(np.where(self._rng.random(self._count) < 0.5, first, second))

    def leaf(self, node: str | float) -> _Part:
        if isinstance(node, float):
            return _Part(self.known(np.log(abs(node) or 1)), value=np.float64(node))
        if node in self._names:
            size, at = self.known(0), self._names.index(node)
            size[:, at] = 1
            return _Part(size, value=self.numbers[:, at])
        column = self._columns[node]
        spread = np.log(np.ptp(column) / np.abs(column).max()) if np.ptp(column) else 0.0
        return _Part(self.drawn(column), spread)

    def branch(self, operator: Operator, parts: list[_Part]) -> _Part:
        spreads = [part.spread for part in parts if part.spread is not None]
        size = self._size(operator.name, parts, max(spreads, default=0.0))
        if not spreads:
            return _Part(size, value=operator(*(part.value for part in parts)))
        keeps_spread = operator.name in ("mul", "div", "pow", *_POWERS)
        return _Part(size, max(spreads) if keeps_spread else 0.0)

    def _size(self, name: str, parts: list[_Part], spread: float) -> np.ndarray:
        first, last, rng, count = parts[0], parts[-1], self._rng, self._count
        if name in ("mul", "div"):
            return first.size + last.size * (1 if name == "mul" else -1)
        if name in _POWERS:
            return first.size * _POWERS[name]
        if name == "pow" and last.spread is None:
            self.is_exponent |= last.size[:, :-1].any(axis=0)
            return first.size * np.nan_to_num(np.reshape(last.value, (-1, 1))).clip(-20, 20)
        if name in ("add", "sub", "min", "max"):
            # Equal terms put a centre, the m of x - m, on a row. They may then all but cancel.
            self.equations.append(first.size - last.size + self._either(0, rng.normal(0, 2, count)))
            left = self._either(0, spread - rng.exponential(1.5, count))
            return (last if first.spread is None else first).size + left
        n_rows = max(map(len, self._columns.values()))
        widest = 3 * n_rows if name in ("sin", "cos", "tan") else _WIDEST_ARGUMENT
        for part in parts:
            wide = rng.uniform(0, np.log(widest), count) - spread
            self.equations.append(part.size - self._either(rng.normal(0, 1.2, count), wide))
        return self.known(0)


@np.errstate(all="ignore")
def draw_guesses(
    form: Form,
    columns: Mapping[str, np.ndarray],
    y: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """By (guess, constant), and within the bounds."""
    balance = _Balance(form, columns, count, rng)
    whole = fold(form.formula.nodes, balance.leaf, balance.branch)
    equations = np.stack([*balance.equations, whole.size - balance.drawn(y)], axis=1)
    matrix, usual = equations[..., :-1], np.log(np.abs(balance.numbers))[..., None]
    # What the equations leave open stays a pure number, as an exponent always does.
    stiffness = np.diag(np.where(balance.is_exponent, 1e6, 1e-4))
    right = stiffness @ usual - matrix.swapaxes(1, 2) @ equations[..., -1:]
    logarithms = np.linalg.solve(matrix.swapaxes(1, 2) @ matrix + stiffness, right)[..., 0]
    guesses = np.copysign(np.exp(logarithms.clip(-300, 300)), balance.numbers)
    return _within(guesses, form.limits[0], form.limits[1], rng)


def _within(
    guesses: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    shares = rng.random(guesses.shape)
    inside = np.where(np.isfinite(low), low + np.abs(guesses), high - np.abs(guesses))
    inside = np.where(np.isfinite(high - low), low + shares * (high - low), inside)
    for options in (-guesses, guesses):
        inside = np.where((low <= options) & (options <= high), options, inside)
    return inside
