"""Every pair of simple functions, as a product, a sum, or factors of a power law.

Where a polynomial imitates a function well, annealing has no slope to follow towards the function
itself. But a few matrix products try all pairs at once.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from sapwood.data import Data
from sapwood.formula.evaluation import evaluate
from sapwood.search.moves.sums import (
    CanWrite,
    Tree,
    filled,
    graded_exponents,
    monomial,
    sparse_fit,
    variables,
    weighted_sum,
)

_OF_ONE = ("x", "x**2", "x**3")
_OF_TWO = ("x*z", "x - z", "x + z", "x/z", "z/x")
_FUNCTIONS = (
    *("u", "1/u", "sqrt(u)", "log(u)", "log(u**2)", "exp(u)", "exp(-u)"),
    *("sin(u)", "cos(u)", "sin(u/2)", "cos(u/2)", "sin(2*u)", "cos(2*u)"),
    *("1/(1 + u)", "sqrt(1 + u)", "log(1 + u)"),
)
_ROWS = 100
_MOST_FUNCTIONS = 700
_MOST_MONOMIALS = 21
_CLOSE = 1e-12  # the share of the variance that a pair may leave, where nothing else is fitted


def _values(trees: list[Tree], data: Data) -> np.ndarray:
    columns = data.columns
    return (
        np.array([evaluate(tree, columns, len(data.y)) for tree in trees])
        .reshape(-1, len(data.y))
        .T
    )


def _library(data: Data, can_write: CanWrite) -> tuple[list[Tree], np.ndarray]:
    """The functions that are finite and vary, and their values by (row, function)."""
    arguments = [filled(text, x=[x]) for text in _OF_ONE for x in data.names]
    pairs = list(itertools.combinations(data.names, 2))
    arguments += [filled(text, x=[x], z=[z]) for text in _OF_TWO for x, z in pairs]
    functions = [text for text in _FUNCTIONS if can_write(filled(text, u=["u"]))]
    trees = [filled(text, u=argument) for argument in arguments for text in functions]
    values = _values(trees[:_MOST_FUNCTIONS], data)
    sizes = np.abs(values).max(axis=0)
    usable = np.flatnonzero((sizes < 1e60) & (sizes > 1e-60) & (np.ptp(values, 0) > 1e-6 * sizes))
    return [trees[at] for at in usable], values[:, usable]


def _best_pairs(shares: np.ndarray, count: int) -> list[tuple[int, int]]:
    """Those that explain the largest shares. The matrix is symmetric."""
    shares = np.triu(np.nan_to_num(shares, posinf=0))
    best = np.argpartition(-shares, min(count, shares.size - 1), axis=None)[:count]
    return [divmod(int(at), len(shares)) for at in best[np.argsort(-shares.flat[best])]]


def _completed(
    base: np.ndarray, library: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Columns of the base, and at most two more of the library, whose sum is exactly the target."""
    basis = np.linalg.qr(base).Q
    own, left = (one - basis @ (basis.T @ one) for one in (library, target))
    lengths = np.linalg.norm(own, axis=0)
    own = own / lengths * (lengths > 1e-9 * np.linalg.norm(library, axis=0))
    cosines, along = own.T @ own, left @ own
    shares = along[:, None] ** 2 + (along - along[:, None] * cosines) ** 2 / (1 + 1e-9 - cosines**2)
    for pair in _best_pairs(shares, 4):
        terms = np.hstack([base, library[:, sorted(set(pair))]])
        kept, weights = sparse_fit(terms, target)
        errors = target - terms[:, kept] @ weights
        if errors @ errors < min(_CLOSE * (left @ left), 1e-16 * (target @ target)):
            places = np.append(np.arange(base.shape[1]), base.shape[1] + np.unique(pair))
            return places[kept], weights
    return None


def sums_of_pairs(data: Data, can_write: CanWrite) -> Iterator[Tree]:
    """A polynomial of low degree, plus one or two functions."""
    data, names = data.take(slice(_ROWS)), data.names
    count = min(_MOST_MONOMIALS, len(data.y) // 3)
    exponents = graded_exponents((3,) * len(names), count, 3)
    base = [monomial(variables(names), one) for one in exponents]
    trees, library = _library(data, can_write)
    if trees and (found := _completed(_values(base, data), library, data.y)):
        yield weighted_sum([(base + trees)[at] for at in found[0]], found[1])


def power_laws_of_pairs(data: Data, can_write: CanWrite) -> Iterator[Tree]:
    """Powers of the columns and of one or two functions. Their logarithms make a sum."""
    data = data.take(np.flatnonzero(data.X.all(axis=1) & (data.y != 0))[:_ROWS], normalise=False)
    if len(data.y) < 3 * (len(data.names) + 3):
        return
    trees, library = _library(data, can_write)
    usable = np.flatnonzero(library.all(axis=0))
    factors: list[Tree] = [[math.e], *variables(data.names), *(trees[at] for at in usable)]
    values = np.column_stack([np.full(len(data.y), math.e), data.X, library[:, usable]])
    base, logs = np.split(np.log(np.abs(values)), [1 + len(data.names)], axis=1)
    if not len(usable) or not (found := _completed(base, logs, np.log(np.abs(data.y)))):
        return
    nodes: Tree = [1.0]
    for at, exponent in zip(found[0], found[1].round(9), strict=True):
        is_real = exponent % 1 == 0 or values[:, at].min() > 0
        pattern = "a*f**k" if is_real else "a*(f**2)**(k/2)"
        nodes = filled(pattern, a=nodes, f=factors[at], k=exponent)
    yield filled("s*a", s=np.median(np.sign(data.y * _values([nodes], data)[:, 0])), a=nodes)


def products_of_pairs(data: Data, can_write: CanWrite) -> Iterator[Tree]:
    """`a*f*g + b`, for the pair that comes closest."""
    data = data.take(slice(_ROWS))
    trees, library = _library(data, can_write)
    library, centred = library / np.abs(library).max(axis=0), data.y - data.y.mean()
    squares = (library**2).T @ library**2
    spreads = squares * (1 + 1e-12) - (library.T @ library) ** 2 / len(centred)
    for first, second in _best_pairs(((library.T * centred) @ library) ** 2 / spreads, 1):
        terms: list[Tree] = [filled("f*g", f=trees[first], g=trees[second]), [1.0]]
        kept, weights = sparse_fit(_values(terms, data), data.y)
        yield weighted_sum([terms[at] for at in kept], weights)
