"""A committee that says what to expect just beyond the data.

Formulas that fit the rows equally well can part widely outside them. The committee's vote is shared
between the best few formulas and a Gaussian process, which is held level beyond the data. A
formula's distance from that on new rows counts as further error.
"""

import math
from collections.abc import Sequence

import numpy as np

from sapwood.data import Data
from sapwood.formula import Formula
from sapwood.formula.evaluation import apply
from sapwood.losses import Loss

_ROWS = 800
_STEP = 0.35  # a new row is an old one, plus this share of the difference of two others
_ROWS_TO_SMOOTH = 256
_RIDGE = 0.15  # times the best formula's loss
_SHARE_OF_THE_SMOOTH = 0.8
_MOST_FOR_A_ROW = 3.0  # times the target's variance
_DOUBT = 0.5  # a squared distance of this share of the smooth's own loss says nothing
_WEIGHT = 0.7
_ROWS_THAT_HALVE_IT = 600
_SLACK = 2.0  # a smooth with more than this times the best formula's loss is hardly heard


def _new_rows(X: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some old rows, and new ones near them. A column keeps its sign; an indicator stays."""
    rows, first, second = rng.integers(len(X), size=(3, _ROWS))
    low, high = X.min(axis=0), X.max(axis=0)
    steps = _STEP * ~((low == X) | (high == X)).all(axis=0)
    with np.errstate(all="ignore"):
        by_ratio = X[rows] * (X[first] / X[second]) ** steps
    by_difference = (X[rows] + steps * (X[first] - X[second])).clip(np.where(low == 0, 0, -np.inf))
    new = np.where((low > 0) | (high < 0), by_ratio, by_difference)
    return rows, new.clip(2 * low - high, 2 * high - low)


def most_central(
    formulas: Sequence[Formula], odds: np.ndarray, data: Data, rng: np.random.Generator
) -> int:
    """Of formulas that may each be true with these odds, the one with the least expected error."""
    rows, new = _new_rows(data.X, rng)
    with np.errstate(all="ignore"):
        values = np.array([formula(new) for formula in formulas]) / np.abs(data.y).max()
        squares = (
            data.weights[rows] * np.nan_to_num(values[:, None] - values, nan=10).clip(-10, 10) ** 2
        )
    return int((np.sqrt(squares.mean(axis=2)) @ odds).argmin())


def disagreements(
    formulas: Sequence[Formula],
    members: Sequence[int],
    data: Data,
    loss: Loss,
    rng: np.random.Generator,
) -> np.ndarray:
    """For each formula, in the units of a squared loss. The first of the `members` is the best."""
    weight = _WEIGHT * _ROWS_THAT_HALVE_IT / (_ROWS_THAT_HALVE_IT + len(data.y))
    data = data.take(rng.permutation(len(data.y))[:_ROWS])
    rows, new = _new_rows(data.X, rng)
    some = data.take(np.flatnonzero(data.weights)[:_ROWS_TO_SMOOTH])
    voters, y = [formulas[at] for at in members], loss.standardise(some.y)
    with np.errstate(all="ignore"):
        scales = _importances(voters, some, loss) ** 0.25 / (some.X.std(axis=0) + 1e-300)
        old, beyond = (
            np.nan_to_num((X - some.X.mean(axis=0)) * scales)[:, scales > 0]
            for X in (some.X, new.clip(data.X.min(axis=0), data.X.max(axis=0)))
        )
        best = loss.mean(data, voters[0](data.X))
        smooth, own = _gaussian_process(old, y, some.weights, best, beyond.clip(-1e6, 1e6))
        values = np.array([loss.standardise(formula(new)) for formula in formulas])
        median = np.median(values[list(members)], axis=0)
        expected = median + _SHARE_OF_THE_SMOOTH * (smooth - median)
        squares = data.weights[rows] * (values - expected) ** 2
    beyond_doubt = (squares[:, np.isfinite(expected)] - _DOUBT * own).clip(0)
    distances = np.fmin(beyond_doubt, _MOST_FOR_A_ROW).mean(axis=1)
    return weight * min(_SLACK * best / (own + 1e-300), 1) ** 2 * distances


def _importances(formulas: Sequence[Formula], data: Data, loss: Loss) -> np.ndarray:
    """For each column, the mean squared change in the formulas if its rows are permuted."""
    importances = np.zeros(len(data.names))
    for formula in formulas:
        before = apply(formula.nodes, data.columns)
        for name in formula.variables:
            after = apply(formula.nodes, {**data.columns, name: np.roll(data.columns[name], 1)})
            squares = np.fmin(((after - before) / loss.spread) ** 2, _MOST_FOR_A_ROW)
            importances[data.names.index(name)] += squares.mean()
    return importances


def _gaussian_process(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, noise: float, new: np.ndarray
) -> tuple[np.ndarray, float]:
    """Its mean on new rows, by a Matérn kernel as wide as the data, and its leave-one-out loss."""
    both = np.vstack([X, new])
    squares = np.square(both).sum(axis=1)
    distances = np.sqrt((squares[:, None] + squares[: len(X)] - 2 * both @ X.T).clip(0))
    distances /= math.sqrt(2 * squares[: len(X)].mean()) + 1e-300
    kernel = (1 + distances) * np.exp(-distances) * (roots := np.sqrt(weights))
    ridge = (_RIDGE * noise + 1e-6) * np.eye(len(X))
    inverse, level = np.linalg.inv(roots[:, None] * kernel[: len(X)] + ridge), np.mean(weights * y)
    pulls = inverse @ (roots * (y - level))
    return level + kernel[len(X) :] @ pulls, float(np.mean((pulls / inverse.diagonal()) ** 2))
