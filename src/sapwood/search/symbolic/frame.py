"""Searching with units, by Buckingham's π theorem.

Every consistent formula is one product of columns that has the target's units, times a function of
products that have none. So the search runs on those, and sees fewer columns than the table has.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sapwood.formula import Formula, Node
from sapwood.formula.domain import Box, bounds
from sapwood.formula.postfix import substitute
from sapwood.learning.objective import Sample
from sapwood.learning.units import Dimensions, as_fractions
from sapwood.operators import OPERATORS

_MOST_COMBINATIONS = 5000
_SPARE_GROUPS = 4  # beyond a basis, so that the ratio that matters is often there ready-made
_UNDEFINED = 100  # the price of a factor that is undefined somewhere in the box


@dataclass(frozen=True)
class Frame:
    """`target = factor * f(groups)`. Without units, the groups are the columns themselves."""

    factor: Formula | None = None
    groups: dict[str, Formula] | None = None

    def apply(self, sample: Sample, degree: int) -> Sample:
        """The rows as the search sees them. A loss of this degree keeps its value."""
        if self.factor is None or self.groups is None:
            return sample
        with np.errstate(all="ignore"):
            factor = self.factor(sample.X)
            X = np.array(
                [group(sample.X) for group in self.groups.values()] or [np.ones(len(factor))]
            ).T
            y = sample.y / factor
            usable = np.isfinite(X).all(axis=1) & np.isfinite(y) & np.isfinite(factor)
            if not usable.any():
                raise ValueError(
                    "units: every formula with the target's units is undefined on these rows."
                )
            weights = sample.weights * np.abs(factor / np.abs(factor[usable]).max()) ** degree
        return Sample(X, y, weights, tuple(self.groups) or ("one",)).take(usable)

    def restore(self, nodes: Sequence[Node]) -> list[Node]:
        if self.factor is None or self.groups is None:
            return list(nodes)
        inner = substitute(nodes, {name: group.nodes for name, group in self.groups.items()})
        return [*self.factor.nodes, *inner, OPERATORS["mul"]]

    def ranges(
        self, rows: Sample, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the groups over the columns' box, or over the rows where a group has a pole there."""
        if self.groups is None:
            return low, high
        seen = self.apply(rows, 0).X
        ends = np.array([seen.min(axis=0), seen.max(axis=0)])
        box = dict(zip(rows.names, zip(low, high, strict=True), strict=True))
        for column, group in enumerate(self.groups.values()):
            if (
                np.isfinite(corners := bounds(group.nodes, box)).all()
                and ends[0, column] < ends[1, column]
            ):
                ends[:, column] = corners
        return ends[0], ends[1]


def dimensionless_frame(dimensions: Dimensions, sample: Sample, box: Box) -> Frame:
    import sympy

    names = list(dimensions.columns)
    low, high = np.array([box[name] for name in names]).reshape(-1, 2).T
    vectors = [*dimensions.columns.values(), -dimensions.target]
    matrix = sympy.Matrix([[*as_fractions(vector), 0] for vector in vectors]).T
    solutions = np.array([list(v) for v in matrix.nullspace()], dtype=float).reshape(
        -1, len(vectors)
    )
    if not solutions[:, -1].any():
        raise ValueError(
            "units: no product of the columns has the target's units. Add the missing quantity "
            "as a column, or let constants carry units."
        )
    particular, basis = solutions[-1, :-1], solutions[:-1, :-1]

    def price(exponents: np.ndarray) -> np.ndarray:
        is_fraction = exponents % 1 != 0
        undefined = ((exponents < 0) & (low <= 0) & (high >= 0)) | (is_fraction & (low < 0))
        return (np.abs(exponents) + (exponents != 0) + is_fraction + _UNDEFINED * undefined).sum(
            axis=-1
        )

    def product(exponents: np.ndarray) -> Formula:
        nodes: list[Node] = [1.0]
        for name, exponent in zip(names, exponents.tolist(), strict=True):
            nodes += [name, exponent, OPERATORS["pow"], OPERATORS["mul"]] * (exponent != 0)
        return Formula(tuple(nodes), sample.names)

    pure = _combinations(np.array([_whole(vector) for vector in basis]).reshape(basis.shape))
    groups = _simplest_groups(pure[np.argsort(price(pure), kind="stable")], len(basis))
    steps = _combinations(np.array(groups[: len(basis)]).reshape(basis.shape))
    factors = particular + np.concatenate([np.zeros((1, len(names))), steps, steps / 2, 2 * steps])
    factors = factors[np.argsort(price(factors), kind="stable")[:200]]
    with np.errstate(all="ignore"):
        logs = np.log(np.abs(np.column_stack([*(sample.columns[n] for n in names), sample.y])))
    logs = logs[np.isfinite(logs).all(axis=1)][:500]
    # Of the simple factors, the one that follows the target most closely leaves least to find.
    misfit = (logs[:, -1:] - logs[:, :-1] @ factors.T).std(axis=0) if len(logs) > 1 else 0.0
    factor = factors[np.argmin(0.25 * price(factors) + np.log(misfit + 1e-3))]
    return Frame(product(factor), {f"g{i}": product(group) for i, group in enumerate(groups)})


def _whole(exponents: np.ndarray) -> np.ndarray:
    return np.round(exponents * np.lcm.reduce([f.denominator for f in as_fractions(exponents)]))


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
    for candidate in candidates:
        group = candidate / np.gcd.reduce(candidate.astype(int))
        if any(
            abs(group @ other) ** 2 == (group @ group) * (other @ other) for other in basis + spare
        ):
            continue
        if np.linalg.matrix_rank(np.array([*basis, group])) > len(basis):
            basis.append(group)
        elif len(spare) < _SPARE_GROUPS and np.count_nonzero(group) <= max(
            map(np.count_nonzero, basis)
        ):
            spare.append(group)
        if len(basis) == rank and (len(spare) == _SPARE_GROUPS or rank == 1):
            break
    return basis + spare
