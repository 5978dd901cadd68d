"""The sparse, shrunk linear model that every formula has to beat."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path_gram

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
    if most_columns < 1:
        return []
    likeliest = np.argsort(-np.abs(target @ Z), kind="stable")[:300]
    Z = Z[:, likeliest]
    gram = Z.T @ Z + np.eye(Z.shape[1]) * 3 / len(Z)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # collinear columns are just skipped
        _, order, _ = lars_path_gram(target @ Z, gram, n_samples=1, max_iter=most_columns)
    return [list(likeliest[order[:count]]) for count in range(1, len(order) + 1)]
