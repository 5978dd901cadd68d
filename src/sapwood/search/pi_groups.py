"""Searching with units, by Buckingham's π theorem.

Every consistent formula is one product of columns that has the target's units, times a function of
products that have none. So the search runs on those, and sees fewer columns than the table has.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.linalg import matrix_rank

from sapwood.data import Data
from sapwood.formula import Formula, Node
from sapwood.formula.domain import Box, bounds
from sapwood.formula.postfix import substitute
from sapwood.operators import OPERATORS
from sapwood.priors.units import Dimensions, as_fractions

_MOST_COMBINATIONS = 5000
_SPARE_GROUPS = 4  # beyond a basis, so that the ratio that matters is often there ready-made
_UNDEFINED = 100  # the penalty of a power that is undefined somewhere in the box
_OTHER_FACTORS = 30


@dataclass(frozen=True)
class PiGroups:
    """`target + offset = factor * f(groups)`. Without units, the groups are the columns."""

    factor: Formula | None = None
    groups: dict[str, Formula] | None = None
    other_factors: tuple[Formula, ...] = ()
    offset: float = 0.0

    def apply(self, sample: Data, degree: float | None = 0) -> Data:
        """The rows as the search sees them. Their weights keep a loss of this degree as it was."""
        if self.factor is None or self.groups is None:
            return sample
        with np.errstate(all="ignore"):
            factor = self.factor(sample.X)
            X = np.array(
                [group(sample.X) for group in self.groups.values()] or [np.ones(len(factor))]
            ).T
            y = (sample.y + self.offset) / factor
            usable = np.isfinite(X).all(axis=1) & np.isfinite(y) & np.isfinite(factor)
            if not usable.any():
                raise ValueError(
                    "units: every formula with the target's units is undefined on these rows."
                )
            weights = sample.weights * np.abs(factor / np.abs(factor[usable]).max()) ** degree
        return Data.of(X, y, tuple(self.groups) or ("one",), weights).take(usable)

    def only(self, names: Sequence[str]) -> PiGroups:
        return replace(self, groups=self.groups and {name: self.groups[name] for name in names})

    def restore(self, nodes: Sequence[Node]) -> list[Node]:
        if self.factor is None or self.groups is None:
            return list(nodes)
        inner = substitute(nodes, {name: group.nodes for name, group in self.groups.items()})
        ending: list[Node] = [self.offset, OPERATORS["sub"]] if self.offset else []
        return [*self.factor.nodes, *inner, OPERATORS["mul"], *ending]

    def ranges(
        self, rows: Data, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the groups over the columns' box, or over the rows where a group has a pole there."""
        if self.groups is None:
            return low, high
        seen = self.apply(rows).X
        ends = np.array([seen.min(axis=0), seen.max(axis=0)])
        box = dict(zip(rows.names, zip(low, high, strict=True), strict=True))
        for column, group in enumerate(self.groups.values()):
            if (
                np.isfinite(corners := bounds(group.nodes, box)).all()
                and ends[0, column] < ends[1, column]
            ):
                ends[:, column] = corners
        return ends[0], ends[1]


class _Quantity(NamedTuple):
    formula: Formula
    dimensions: np.ndarray
    can_divide: bool
    can_take_roots: bool


def _quantities(dimensions: Dimensions, names: tuple[str, ...], box: Box) -> list[_Quantity]:
    """The columns, and a magnitude for each kind of column that cannot set a scale by itself.

    The theorem needs scales that keep their sign: x*f(y/x) can never be sqrt(x² + y²).
    """
    found = []
    for name, vector in dimensions.columns.items():
        offset = dimensions.offsets.get(name, 0.0)
        formula = Formula((name, offset, OPERATORS["add"]) if offset else (name,), names)
        low, high = (end + offset for end in box[name])
        found.append(_Quantity(formula, vector, low > 0 or high < 0, low >= 0))
    for quantity in list(found):
        scales = [np.zeros_like(dimensions.target), *(q.dimensions for q in found if q.can_divide)]
        if len(scales[0]) and matrix_rank([*scales, quantity.dimensions]) > matrix_rank(scales):
            alike = [q for q in found if (q.dimensions == quantity.dimensions).all()]
            norm = Formula.parse(f"sqrt({' + '.join(f'({q.formula})**2' for q in alike)})", names)
            found.append(_Quantity(norm, quantity.dimensions, True, True))
    return found


def _solve(quantities: Sequence[_Quantity], target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Exponents that give the target's dimensions, and a basis of those that give none."""
    import sympy

    vectors = [*(quantity.dimensions for quantity in quantities), -target]
    matrix = sympy.Matrix([[*as_fractions(vector), 0] for vector in vectors]).T
    reduced, pivots = matrix.rref()
    is_free = ~np.isin(np.arange(len(vectors)), pivots)
    solutions = np.eye(len(vectors))[is_free]
    solutions[:, list(pivots)] = 0.0 - np.array(reduced, dtype=float)[: len(pivots), is_free].T
    if not is_free[-1]:
        raise ValueError(
            "units: no product of the columns has the target's units. Add the missing quantity "
            "as a column, or let constants carry units."
        )
    basis = np.array([_whole(vector) for vector in solutions[:-1, :-1]])
    return solutions[-1, :-1], basis.reshape(-1, len(quantities))


def pi_groups(dimensions: Dimensions, sample: Data, box: Box) -> PiGroups:
    quantities = _quantities(dimensions, sample.names, box)
    if not quantities:
        raise ValueError("units: every column is excluded.")
    # With the scales first, the solution is in terms of them.
    quantities.sort(key=lambda quantity: not quantity.can_divide)
    particular, basis = _solve(quantities, dimensions.target)
    can_divide, can_take_roots = np.array([quantity[2:] for quantity in quantities]).T

    def penalty(exponents: np.ndarray) -> np.ndarray:
        is_fraction = exponents % 1 != 0
        undefined = ((exponents < 0) & ~can_divide) | (is_fraction & ~can_take_roots)
        return np.sum(abs(exponents) + (exponents != 0) + is_fraction + _UNDEFINED * undefined, -1)

    def product(exponents: np.ndarray) -> Formula:
        nodes: list[Node] = [1.0]
        for quantity, exponent in zip(quantities, exponents.tolist(), strict=True):
            if exponent:
                nodes += [*quantity.formula.nodes, exponent, OPERATORS["pow"], OPERATORS["mul"]]
        return Formula(tuple(nodes), sample.names)

    pure = _combinations(basis)
    groups = _simplest_groups(pure[np.argsort(penalty(pure), kind="stable")], len(basis))
    steps = _combinations(np.array(groups[: len(basis)]).reshape(basis.shape))
    factors = particular + np.concatenate([[0 * particular], steps, steps / 2, 2 * steps])
    factors = factors[np.argsort(penalty(factors), kind="stable")[:200]]
    X, y = sample.X[:500], sample.y[:500] + dimensions.target_offset
    with np.errstate(all="ignore"):
        logs = np.log(np.abs([*(q.formula(X) for q in quantities), y])).T
    logs = logs[np.isfinite(logs).all(axis=1)]
    # Of the simple factors, the one that follows the target most closely leaves least to find.
    misfit = (logs[:, -1:] - logs[:, :-1] @ factors.T).std(axis=0) if len(logs) > 1 else 0.0
    as_divisor = penalty(factors) + _UNDEFINED * (factors[:, ~can_divide] != 0).sum(axis=1)
    # The root of a pure number x may follow 1 + x closely, but the search would have to undo it.
    is_pure = [not quantity.dimensions.any() for quantity in quantities]
    needless = _UNDEFINED * (factors[:, is_pure] % 1 != 0).sum(axis=1)
    factor = factors[np.argmin(0.25 * (as_divisor + needless) + np.log(misfit + 1e-3))]
    others = [product(f) for f in factors[:_OTHER_FACTORS] if penalty(f) < _UNDEFINED]
    named = {f"g{number}": product(group) for number, group in enumerate(groups)}
    return PiGroups(product(factor), named, tuple(others), dimensions.target_offset)


def _whole(exponents: np.ndarray) -> np.ndarray:
    return np.round(
        exponents * np.lcm.reduce([f.denominator for f in as_fractions(np.unique(exponents))])
    )


def _combinations(basis: np.ndarray) -> np.ndarray:
    """Sums and differences of up to three of the vectors."""
    every = (
        np.array(signs) @ basis[list(chosen)]
        for count in (1, 2, 3)
        for chosen in itertools.combinations(range(len(basis)), count)
        for signs in itertools.product((1, -1), repeat=count)
    )
    return np.array(list(itertools.islice(every, _MOST_COMBINATIONS))).reshape(-1, basis.shape[1])


def _simplest_groups(candidates: np.ndarray, rank: int) -> list[np.ndarray]:
    """A basis from the first of the candidates, and then a few more that are as simple."""
    basis: list[np.ndarray] = []
    spare: list[np.ndarray] = []
    taken: set[tuple] = set()
    directions = np.zeros((rank, candidates.shape[1]))  # orthonormal, and spanning the basis
    for candidate in candidates:
        group = candidate / np.gcd.reduce(candidate.astype(int))
        if tuple(group) in taken or tuple(-group) in taken:
            continue
        new = group - (directions @ group) @ directions
        if new @ new > 1e-12:
            directions[len(basis)] = new / np.linalg.norm(new)
            basis.append(group)
            taken.add(tuple(group))
        elif len(spare) < _SPARE_GROUPS and np.count_nonzero(group) <= max(
            map(np.count_nonzero, basis)
        ):
            spare.append(group)
            taken.add(tuple(group))
        if len(basis) == rank and (len(spare) == _SPARE_GROUPS or rank == 1):
            break
    return basis + spare
