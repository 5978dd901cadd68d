"""Fitting a formula's constants in float64."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sapwood.data import Data
from sapwood.formula import Node
from sapwood.formula.evaluation import apply, derivatives
from sapwood.formula.numbers import ABSOLUTE_ZEROS, as_exact
from sapwood.formula.postfix import fold
from sapwood.losses import Loss
from sapwood.operators import OPERATORS, Operator


class _Linearised(Protocol):
    @property
    def loss(self) -> float: ...
    @property
    def errors(self) -> np.ndarray: ...


class Fit(NamedTuple):
    """A formula, and its weighted errors and their derivatives by the `free` constants."""

    nodes: list[Node]
    free: list[int]
    loss: float
    errors: np.ndarray
    jacobian: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return np.array([self.nodes[position] for position in self.free], dtype=np.float64)

    def inverse_curvature(self) -> np.ndarray:
        """The constants' covariance, if the weighted errors had a variance of 1."""
        lengths = column_lengths(self.jacobian)
        _, singular, directions = np.linalg.svd(self.jacobian / lengths, full_matrices=False)
        # Along a direction in which the constants only undo each other, any values will do.
        singular = np.where(singular > 1e-11 * singular[0], singular, 1e-19)
        root = directions / singular[:, None] / lengths
        return root.T @ root

    def leverages(self) -> np.ndarray:
        left, singular, _ = np.linalg.svd(
            self.jacobian / column_lengths(self.jacobian), full_matrices=False
        )
        return np.square(left[:, singular > 1e-9]).sum(axis=1)


def column_lengths(jacobian: np.ndarray) -> np.ndarray:
    largest = np.abs(jacobian).max(axis=0, initial=0)
    return np.where(largest > 0, largest, 1.0)


def inexact_constants(nodes: Sequence[Node]) -> list[int]:
    """The positions of the constants that are measured, unlike the 2 of a square."""
    return [
        i
        for i, n in enumerate(nodes)
        if isinstance(n, float) and abs(n) not in (0, *ABSOLUTE_ZEROS) and not as_exact(n)
    ]


def identifiable_constants(
    nodes: Sequence[Node],
    data: Data,
    loss: Loss,
    last: Sequence[int] = (),
    fitted: Collection[float] = (),
) -> list[int]:
    """The positions of all constants that the data can pin down.

    Exact exponents stay, unless their values are known to be `fitted`. Of constants that do the
    same work, those outside powers are kept first, unlike the 1990 of `2*exp(0.08*(year - 1990))`,
    then measured ones. Ones come late, and those in `last` last.
    """
    measured = inexact_constants(nodes)
    in_exponents = [at for at in _positions_in_exponents(nodes) if nodes[at] not in fitted]
    others = [
        position
        for position, node in enumerate(nodes)
        if isinstance(node, float)
        and position not in [*measured, *in_exponents, *last]
        and abs(node) not in (math.pi, *ABSOLUTE_ZEROS)
    ]
    depths = fold(nodes, lambda leaf: [0], _depths_in_powers)
    ranks = {at: (nodes[at] not in fitted, nodes[at] == 1, depths[at]) for at in measured + others}
    ordered = [*sorted(ranks, key=ranks.__getitem__), *last]
    jacobian = linearise(nodes, ordered, data, loss).jacobian
    kept, basis = [], np.empty((len(jacobian), 0))
    for position, column in zip(ordered, (jacobian / column_lengths(jacobian)).T, strict=True):
        own = column - basis @ (basis.T @ column)
        own -= basis @ (basis.T @ own)
        if np.linalg.norm(own) > 1e-9 * np.linalg.norm(column):
            kept.append(position)
            basis = np.column_stack([basis, own / np.linalg.norm(own)])
    return sorted(kept)


def _depths_in_powers(operator: Operator, parts: list[list[int]]) -> list[int]:
    return [*(depth + (operator.name in ("exp", "pow")) for part in parts for depth in part), 0]


def _positions_in_exponents(nodes: Sequence[Node]) -> Iterator[int]:
    """Of an exponent that is one number, or a fraction of two."""
    for position, node in enumerate(nodes):
        if node == OPERATORS["pow"]:
            is_fraction = nodes[position - 1] == OPERATORS["div"]
            yield from (position - 3, position - 2) if is_fraction else (position - 1,)


def with_values(nodes: Sequence[Node], positions: Sequence[int], values: np.ndarray) -> list[Node]:
    changed = list(nodes)
    for position, value in zip(positions, values.tolist(), strict=True):
        changed[position] = value
    return changed


def linearise(nodes: Sequence[Node], free: list[int], data: Data, loss: Loss) -> Fit:
    predictions, slopes = derivatives(nodes, free, data.columns, len(data.y))
    with np.errstate(all="ignore"):
        root_weights = loss.root_weights(data, predictions)
        jacobian = slopes * root_weights[:, None]
        jacobian[~np.isfinite(jacobian)] = 0
        errors = root_weights * (data.y - predictions)
    return Fit(list(nodes), free, loss.mean(data, predictions), errors, jacobian)


def damped_step(
    jacobian: np.ndarray, errors: np.ndarray, damping: float
) -> tuple[np.ndarray, float]:
    """Marquardt's step, and by how much an undamped one would lower the sum of squares."""
    lengths = column_lengths(jacobian)
    left, singular, directions = np.linalg.svd(jacobian / lengths, full_matrices=False)
    largest = singular.max(initial=0)
    along = np.where(singular > 1e-13 * largest, errors @ left, 0.0)
    step = along * singular / (singular**2 + damping * largest**2 + 1e-300)
    return step @ directions / lengths, float(along @ along)


def best_stretch(loss_at: Callable[[float], float]) -> float:
    """Reweighted steps fall far short where a loss has a corner."""
    stretch, least = 1.0, loss_at(1.0)
    while stretch < 100 and (further := loss_at(3 * stretch)) < least:
        stretch, least = 3 * stretch, further
    return stretch


@np.errstate(all="ignore")
def levenberg_marquardt[AnyFit: _Linearised](
    best: AnyFit,
    step_from: Callable[[AnyFit, float], tuple[np.ndarray, float]],
    after: Callable[[AnyFit, np.ndarray], AnyFit],
    n_steps: int,
    tolerance: float = 1e-6,
) -> AnyFit:
    """It stops when a step could gain less than this share of the sum of squares."""
    damping = 0.0
    for _ in range(n_steps if np.isfinite(best.loss) else 0):
        step, gain = step_from(best, damping)
        if gain <= max(tolerance * best.errors @ best.errors, 1e-31 * len(best.errors)):
            break
        if (trial := after(best, step)).loss < best.loss:
            best, damping = trial, damping / 100
        elif damping > 1e-6 / tolerance or best.loss < 1e-27:
            break
        else:
            damping = max(damping * 100, 1e-8)
    return best


def fit_constants(
    nodes: Sequence[Node],
    free: list[int],
    data: Data,
    loss: Loss,
    n_steps: int = 30,
    tolerance: float = 1e-6,
) -> Fit:
    """Those at these positions, with the rows reweighted at each step to follow the loss."""

    def after(fit: Fit, step: np.ndarray) -> Fit:
        def moved(stretch: float) -> list[Node]:
            return with_values(nodes, free, fit.values + stretch * step)

        def loss_at(stretch: float) -> float:
            return loss.mean(data, apply(moved(stretch), data.columns))

        stretch = 1.0 if loss.is_quadratic else best_stretch(loss_at)
        return linearise(moved(stretch), free, data, loss)

    def step_from(fit: Fit, damping: float) -> tuple[np.ndarray, float]:
        return damped_step(fit.jacobian, fit.errors, damping)

    first = linearise(nodes, free, data, loss)
    return levenberg_marquardt(first, step_from, after, n_steps if free else 0, tolerance)
