"""The best subsets of terms in a linear least-squares problem, by a beam search."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

Subset = tuple[int, ...]
_WIDTH = 16
_DEEPEST = 8
_INDEPENDENT = 1e-13  # the least share of a column's square that others leave unexplained


class _Projection(NamedTuple):
    """An orthonormal basis, each column's coordinates in it, and the rest of the target."""

    basis: np.ndarray
    coordinates: np.ndarray
    rest: np.ndarray


class Subsets:
    """A term is a group of columns: its values, and its derivatives by any inner constants.

    Searches give the sum of squares that each promising subset leaves. A subset is promising by
    its likelihood, with the variance unknown, and by the `costs` of its terms.
    """

    def __init__(
        self, columns: np.ndarray, target: np.ndarray, groups: Sequence[Sequence[int]], n_rows: int
    ) -> None:
        units = columns.T / (np.linalg.norm(columns, axis=0)[:, None] + 1e-300)
        self._columns = np.vstack([units, np.zeros(len(target))])
        self._groups, self._n_rows, width = groups, n_rows, max(map(len, groups))
        self._members = np.array([[*group, *[-1] * (width - len(group))] for group in groups]).T
        padded = self._columns[self._members]
        self._products = np.einsum("atr,btr->abt", padded, padded)
        self._empty = _Projection(np.empty((0, len(target))), np.empty((0, len(units) + 1)), target)

    def sum_of_squares(self, subset: Subset) -> float:
        return float(np.square(self._project(self._empty, subset).rest).sum())

    def from_none(self, costs: np.ndarray) -> dict[Subset, float]:
        return self._grow([()], costs, _DEEPEST)

    def around(self, subset: Subset, costs: np.ndarray) -> dict[Subset, float]:
        """With up to two terms taken out, and up to two put in."""
        sizes = range(max(len(subset) - 2, 0), len(subset) + 1)
        starts = (list(itertools.combinations(subset, size)) for size in sizes)
        return {k: v for some in starts for k, v in self._grow(some, costs, 2).items()}

    def _grow(self, starts: list[Subset], costs: np.ndarray, depth: int) -> dict[Subset, float]:
        beam = {start: self._project(self._empty, start) for start in starts}
        found = {start: float(one.rest @ one.rest) for start, one in beam.items()}
        best, n_idle = np.inf, 0
        for _ in range(depth):
            parents, longer = list(beam), dict[Subset, _Projection]()
            scores = self._n_rows / 2 * np.log(self._remaining(beam.values()) + self._n_rows / 100)
            scores += costs + np.array([[costs[list(subset)].sum()] for subset in parents])
            for at in np.argsort(scores, axis=None, kind="stable")[: 4 * _WIDTH].tolist():
                parent, term = parents[at // len(costs)], at % len(costs)
                key = tuple(sorted((*parent, term)))
                if scores.flat[at] < np.inf and key not in found and len(longer) < _WIDTH:
                    longer[key] = one = self._project(beam[parent], (term,))
                    found[key] = float(one.rest @ one.rest)
            n_idle = 0 if scores.min() < best else n_idle + 1
            if n_idle == 2 or not longer:
                break
            beam, best = longer, min(best, scores.min())
        return found

    def _remaining(self, beam: Collection[_Projection]) -> np.ndarray:
        """By (subset, term), the sum of squares with that term too. Infinite if it adds nothing."""
        rests = np.array([one.rest for one in beam])
        along = (rests @ self._columns.T)[:, self._members]
        known = (one.coordinates[:, self._members] for one in beam)
        products = self._products - np.array([np.einsum("kat,kbt->abt", c, c) for c in known])
        left = np.square(rests).sum(axis=1)[:, None] + np.zeros(along.shape[2])
        is_new = products[:, 0, 0] > _INDEPENDENT
        for at in range(len(self._members)):  # Gaussian elimination, in all the groups at once
            pivots = np.where(products[:, at, at] > _INDEPENDENT, products[:, at, at], np.inf)
            left -= along[:, at] ** 2 / pivots
            multiples = products[:, at] / pivots[:, None]
            along = along - multiples * along[:, at, None]
            products = products - multiples[:, :, None] * products[:, at, None]
        return np.where(is_new, left.clip(0), np.inf)

    def _project(self, start: _Projection, terms: Subset) -> _Projection:
        basis, coordinates, rest = start
        for column in (at for term in terms for at in self._groups[term]):
            own = self._columns[column] - coordinates[:, column] @ basis
            own -= (basis @ own) @ basis
            if (square := own @ own) > _INDEPENDENT:
                own /= np.sqrt(square)
                basis, rest = np.vstack([basis, own]), rest - (rest @ own) * own
                coordinates = np.vstack([coordinates, self._columns @ own])
        return _Projection(basis, coordinates, rest)
