"""Ridge and logistic regression as scikit-learn has them, which the command must not import.

Columns are standardised, weights average 1, and a line is an intercept followed by the slopes.
"""

import numpy as np
import scipy

from sapwood.model.model import class_scores, log_probabilities

_MOST_STEPS = 300


def ridge(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, alphas: np.ndarray
) -> tuple[np.ndarray, float]:
    """The line with the least leave-one-out error, and its penalty."""
    shares, roots = weights / weights.sum(), np.sqrt(weights)
    centre, level = shares @ X, shares @ y
    Z, target = (X - centre) * roots[:, None], (y - level) * roots
    if len(Z) > 4 * Z.shape[1]:  # the quicker way to one result
        squares, axes = np.linalg.eigh(Z.T @ Z)
    else:
        _, singular, right = np.linalg.svd(Z, full_matrices=False)
        squares, axes = singular**2, right.T
    Z = Z @ axes
    factors = 1 / (squares.clip(0) + alphas[:, None])
    slopes, best = factors * (target @ Z), 0
    if len(alphas) > 1:
        residuals = target - slopes @ Z.T
        leverages = shares + factors @ np.square(Z, out=Z).T
        best = int(np.square(residuals / np.maximum(1 - leverages, 1e-15)).sum(axis=1).argmin())
    found = axes @ slopes[best]
    return np.r_[level - centre @ found, found], alphas[best]


def probabilities(lines: np.ndarray, X: np.ndarray) -> np.ndarray:
    """By (row, class)."""
    return np.exp(_log_probabilities(lines, X)).T


def _log_probabilities(lines: np.ndarray, X: np.ndarray) -> np.ndarray:
    return log_probabilities(class_scores(lines[:, :1] + lines[:, 1:] @ X.T))


def logistic(X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A line for each class, or just one for two classes, under a standard normal prior."""
    is_own = codes == np.arange(codes.max() + 1)[:, None]
    shape = len(is_own) if len(is_own) > 2 else 1, 1 + X.shape[1]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs, slopes = _log_probabilities(flat.reshape(shape), X), flat.reshape(shape)[:, 1:]
        misses = (weights * (np.exp(logs) - is_own))[-shape[0] :]
        total = np.sum(slopes**2) / 2 - weights @ logs[codes, np.arange(len(X))]
        return total / len(X), np.c_[misses.sum(axis=1), misses @ X + slopes].ravel() / len(X)

    options = {"maxiter": _MOST_STEPS, "gtol": 1e-4, "ftol": 1e-14}
    start = np.zeros(shape).ravel()
    found = scipy.optimize.minimize(cost, start, method="L-BFGS-B", jac=True, options=options)
    return found.x.reshape(shape)
