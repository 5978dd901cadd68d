"""A sum or a product of one curve for each column, split so that each curve is found alone."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from sapwood.data import Data
from sapwood.search.enumeration import Curve, best_forms, standard_curves
from sapwood.search.moves.ratios import rational_curves
from sapwood.search.moves.sums import CanWrite, Tree, filled, refitted

_ROWS, _DEGREE, _SWEEPS = 300, 18, 12
_SEPARABLE = 1e-6  # the share of the variance that the smooth curves may leave
_WAVES = tuple(Curve(f"A*{f}(k*x){c}") for f in ("sin", "cos") for c in ("", " + C"))


def _smooth_basis(x: np.ndarray) -> np.ndarray:
    x = np.log(x) if 0 < 30 * x.min() < x.max() and np.median(x) < x.max() / 4 else x
    return chebvander(2 * (x - x.min()) / np.ptp(x) - 1, min(_DEGREE, len(np.unique(x)) - 1))


def _as_a_sum(bases: list[np.ndarray], y: np.ndarray) -> np.ndarray:
    """Each column's part, by (column, row)."""
    weights = np.linalg.lstsq(np.hstack(bases), y)[0]
    own = np.split(weights, np.cumsum([basis.shape[1] for basis in bases[:-1]]))
    return np.array([basis @ w for basis, w in zip(bases, own, strict=True)])


def _as_a_product(bases: list[np.ndarray], y: np.ndarray) -> np.ndarray:
    """By alternating least squares."""
    parts = np.ones((len(bases), len(y)))
    for _ in range(_SWEEPS):
        for at, basis in enumerate(bases):
            terms = basis * np.delete(parts, at, axis=0).prod(axis=0)[:, None]
            parts[at] = basis @ np.linalg.solve(terms.T @ terms, y @ terms)
    return parts


def _curve(data: Data, can_write: CanWrite) -> Tree:
    """The briefest description of a target in one column."""
    forms = best_forms([*standard_curves(), *_WAVES], data, data.names, 4)
    trees = [nodes for _, nodes, _ in forms]
    trees += [*rational_curves(data), [float(data.y.mean())]]
    fits = [refitted(tree, data) for tree in trees if can_write(tree)]
    return min(fits, key=lambda fit: math.log(fit.loss + _SEPARABLE / 100) + len(fit.free)).nodes


def separated(data: Data, can_write: CanWrite) -> Iterator[Tree]:
    data = data.take(slice(_ROWS))
    bases, unit = list(map(_smooth_basis, data.X.T)), np.abs(data.y).max()
    if len(bases) < 2 or 2 * sum(basis.shape[1] for basis in bases) > len(data.y):
        return
    y = data.y / unit
    for split, join, pattern in ((_as_a_sum, np.sum, "a + b"), (_as_a_product, np.prod, "a*b")):
        parts = split(bases, y)
        if np.var(y - join(parts, axis=0)) < _SEPARABLE * np.var(y):
            nodes: Tree = [float(join([]))]
            for name, part in zip(data.names, parts, strict=True):
                is_idle = part.var() < _SEPARABLE * np.mean(part**2)
                one = data.only([name])._replace(y=part)
                nodes = filled(
                    pattern, a=nodes, b=part.mean() if is_idle else _curve(one, can_write)
                )
            yield refitted(filled("a*b", a=unit, b=nodes), data).nodes
            return
