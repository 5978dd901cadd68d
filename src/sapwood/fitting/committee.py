"""A committee that says what to expect just beyond the data.

Formulas that fit the rows equally well can part widely outside them. The committee's vote is shared
between the best few formulas and trees on bootstrap samples, which level off. A formula's
distance from that on new rows counts as further error.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from sapwood.data import Data
from sapwood.formula import Formula
from sapwood.losses import Loss

_ROWS = 800
_STEP = 0.35  # a new row is an old one, plus this share of the difference of two others
_TREES = 16
_SHARE_OF_TREES = 0.8
_MOST_FOR_A_ROW = 3.0  # times the target's variance
_WEIGHT = 0.7
_ROWS_THAT_HALVE_IT = 600
_SLACK = 2.5  # a committee with more than this times the best formula's loss is hardly heard


def _new_rows(X: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some old rows, and new ones near them. A column keeps its sign; an indicator stays."""
    rows, first, second = rng.integers(len(X), size=(3, _ROWS))
    low, high = X.min(axis=0), X.max(axis=0)
    steps = _STEP * ~((low == X) | (high == X)).all(axis=0)
    with np.errstate(all="ignore"):
        by_ratio = X[rows] * (X[first] / X[second]) ** steps
    by_difference = (X[rows] + steps * (X[first] - X[second])).clip(np.where(low == 0, 0, -np.inf))
    return rows, np.where((low > 0) | (high < 0), by_ratio, by_difference)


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
    y = loss.standardise(data.y)
    X, low = data.X, data.X.min(axis=0)
    used = sorted({data.names.index(name) for formula in formulas for name in formula.variables})
    rows, new = _new_rows(X, rng)

    # The trees work in float32, and cannot split values that are close.
    old, beyond = (
        (part[:, used] - low[used]) / (np.ptp(X[:, used], axis=0) + 1e-300) for part in (X, new)
    )
    trees = ExtraTreesRegressor(_TREES, min_samples_leaf=2, bootstrap=True, oob_score=True)
    with warnings.catch_warnings(action="ignore"):  # a row may be in every tree's sample
        trees.set_params(random_state=int(rng.integers(2**31))).fit(old, y)

    def vote(rows: np.ndarray, of_trees: np.ndarray) -> np.ndarray:
        median = loss.standardise(np.median([formulas[at](rows) for at in members], axis=0))
        return median + _SHARE_OF_TREES * (of_trees - median)

    with np.errstate(all="ignore"):
        own, best = (
            np.mean(data.weights * (y - guess) ** 2)
            for guess in (vote(X, trees.oob_prediction_), loss.standardise(formulas[members[0]](X)))
        )
        expected = vote(new, trees.predict(beyond))
        squares = np.array(
            [data.weights[rows] * (loss.standardise(f(new)) - expected) ** 2 for f in formulas]
        )
    distances = np.fmin(squares[:, np.isfinite(expected)], _MOST_FOR_A_ROW).mean(axis=1)
    return weight * min(_SLACK * best / (own + 1e-300), 1) ** 2 * distances
