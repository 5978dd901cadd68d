"""The sparse, shrunk linear model that every formula has to beat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_SHRINKAGES = np.logspace(-5, 1, 19)


class Linear(NamedTuple):
    weights: np.ndarray  # 0 for the columns left out
    intercept: float
    loss: float  # mean squared error
    left_out_loss: float  # the same, with each row left out of the fit in turn


def shrunk_linear_models(
    X: np.ndarray, y: np.ndarray, row_weights: np.ndarray, most_columns: int
) -> Iterator[Linear]:
    """Ridge regressions on more and more columns, in the order that they enter an elastic net."""
    share = row_weights / row_weights.sum()
    centre, level = share @ X, share @ y
    spread = np.sqrt(share @ (X - centre) ** 2)
    spread[spread < 1e-12] = np.inf
    Z, target = (X - centre) / spread * np.sqrt(share)[:, None], (y - level) * np.sqrt(share)
    for columns in _column_sets(Z, target, most_columns):
        left, singular, right = np.linalg.svd(Z[:, columns], full_matrices=False)
        kept = singular**2 / (singular**2 + _SHRINKAGES[:, None])
        residuals = target - kept * (target @ left) @ left.T
        leverage = share + kept @ (left**2).T
        left_out = ((residuals / np.maximum(1 - leverage, 1e-6)) ** 2).sum(axis=1)
        best = left_out.argmin()
        weights = np.zeros(X.shape[1])
        weights[columns] = (target @ left) * singular / (singular**2 + _SHRINKAGES[best]) @ right
        weights /= spread
        yield Linear(
            weights, level - weights @ centre, (residuals[best] ** 2).sum(), left_out[best]
        )


def _column_sets(Z: np.ndarray, target: np.ndarray, most_columns: int) -> list[list[int]]:
    if most_columns < 1 or not Z.size:
        return []
    likeliest = np.argsort(-np.abs(target @ Z), kind="stable")[:300]
    Z = Z[:, likeliest]
    gram = Z.T @ Z + np.eye(Z.shape[1]) * 3 / len(Z)
    order = _least_angle_order(gram, target @ Z, most_columns)
    return [list(likeliest[order[:count]]) for count in range(1, len(order) + 1)]


@np.errstate(divide="ignore", invalid="ignore")
def _least_angle_order(gram: np.ndarray, correlations: np.ndarray, count: int) -> list[int]:
    """The first columns to enter least-angle regression. `gram` is positive definite."""
    order: list[int] = []
    entering = np.abs(correlations).argmax()
    while (largest := abs(correlations[entering])) > 1e-7:
        order.append(int(entering))
        if len(order) == min(count, len(gram)):
            break
        rates = gram[order].T @ np.linalg.solve(gram[order][:, order], np.sign(correlations[order]))
        # The step at which each other column's correlation, of either sign, catches up.
        signs = np.array([[1.0], [-1.0]])
        steps = (largest - signs * correlations).clip(0) / (1 - signs * rates).clip(0)
        steps = np.fmin.reduce(steps, initial=np.inf)
        steps[order] = np.inf
        entering = steps.argmin()
        correlations = correlations - min(steps[entering], largest) * rates
    return order
