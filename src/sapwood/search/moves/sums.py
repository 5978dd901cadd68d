"""Sums of given terms: fitting their weights, dropping the idle ones, and writing them out."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from sapwood.data import Data
from sapwood.fitting.constants import Fit, fit_constants, inexact_constants
from sapwood.formula import Formula, Node
from sapwood.formula.postfix import substitute
from sapwood.losses.regression import Squared
from sapwood.operators import OPERATORS

Tree = list[Node]
CanWrite = Callable[[Tree], bool]  # with the operators that the user allows
_ADD, _MUL, _POW = (OPERATORS[name] for name in ("add", "mul", "pow"))
_ROUNDING = 1e-15


@cache
def _parsed(text: str) -> Sequence[Node]:
    return Formula.parse(text).nodes


def filled(text: str, **parts: Sequence[Node] | float) -> Tree:
    """A pattern such as "a*sin(u)", with a tree or a number in the place of each name."""
    trees = {k: v if isinstance(v, Sequence) else [float(v)] for k, v in parts.items()}
    return substitute(_parsed(text), trees)


def monomial(factors: Sequence[Sequence[Node]], exponents: Iterable[float]) -> Tree:
    nodes: Tree = [1.0]
    for factor, exponent in zip(factors, exponents, strict=True):
        nodes += [*factor, float(exponent), _POW, _MUL] if exponent else []
    return nodes


def weighted_sum(terms: Iterable[Tree], weights: Iterable[float]) -> Tree:
    nodes: Tree = [0.0]
    for term, weight in zip(terms, weights, strict=True):
        nodes += [float(weight), *term, _MUL, _ADD]
    return nodes


def variables(names: Iterable[str]) -> list[Tree]:
    return [[name] for name in names]


def refitted(nodes: Tree, data: Data) -> Fit:
    """By least squares, to more digits than the kernels have."""
    return fit_constants(nodes, inexact_constants(nodes), data, Squared().scaled_to(data), 12)


@cache
def graded_exponents(highest: tuple[int, ...], count: int, degree: int) -> np.ndarray:
    """Of the first monomials, by rising total degree. `highest` is each factor's own limit."""
    places = range(len(highest))
    draws = (
        c for d in range(degree + 1) for c in itertools.combinations_with_replacement(places, d)
    )
    exponents = ([draw.count(place) for place in places] for draw in draws)
    allowed = (one for one in exponents if all(map(int.__le__, one, highest, strict=True)))
    return np.array(list(itertools.islice(allowed, count)))


def monomial_values(factors: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """By (row, monomial), from values by (factor, row)."""
    values = np.ones((len(exponents), factors.shape[1]))
    for factor, own in zip(factors, exponents.T, strict=True):
        values *= np.vander(factor, own.max() + 1, increasing=True).T[own]
    return values.T


def triangle_of(matrix: np.ndarray) -> np.ndarray:
    """The R of its QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, "r"))


def sparse_fit(
    terms: np.ndarray, target: np.ndarray, within: float = 5.0
) -> tuple[np.ndarray, np.ndarray]:
    """Which columns have least-squares weights beyond so many standard errors, and those weights.

    The least significant are dropped first, a few at a time, since that steadies the others.
    """
    lengths = np.linalg.norm(terms, axis=0) + 1e-300
    reduced = triangle_of(np.column_stack([terms / lengths, target]))
    kept, freedom = np.arange(terms.shape[1]), max(len(target) - terms.shape[1], 1)
    noise = abs(reduced[-1, -1]) / freedom**0.5 + _ROUNDING * np.linalg.norm(target)
    while len(kept):
        inverse = np.linalg.inv(reduced[: len(kept), :-1] + 1e-17 * np.eye(len(kept)))
        weights = inverse @ reduced[: len(kept), -1]
        sizes = np.abs(weights) / np.linalg.norm(inverse, axis=1)
        if not (n_idle := np.count_nonzero(sizes < within * noise)):
            return kept, weights / lengths[kept]
        staying = np.sort(np.argsort(sizes)[1 + n_idle // 4 :])
        kept, reduced = kept[staying], triangle_of(reduced[:, [*staying, -1]])
    return kept, np.zeros(0)
