"""A target that is an exact function of other columns, as a leak makes it, and also a law."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import orthogonal_mp

from sapwood.assessment.rows import Rows
from sapwood.tables.names import listed

_MOST_ROWS = 2000
_MOST_COLUMNS = 20
_FEWEST_ROWS = 12
_FEWEST_ROWS_OF_CLASSES = 100  # fewer are often all classed rightly by a good model
_ROUNDING = 1e-3  # of the target's spread


def leak_warnings(rows: Rows, predictions: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """`predictions` are held out, and come from formulas in `columns`."""
    sample = rows.take(slice(None, None, 1 + len(rows) // _MOST_ROWS))
    observed, predicted = predictions["observed"].to_numpy(), predictions["predicted"].to_numpy()
    if observed.dtype.kind != "f":
        is_exact = len(observed) >= _FEWEST_ROWS_OF_CLASSES and (observed == predicted).all()
        found = list(columns) * bool(is_exact and len(set(observed)) > 1)
    else:
        found = _sum_or_product(sample) or list(columns) * _is_exact(observed, predicted)
    if not found:
        return []
    target = "The target" if rows.y.name is None else repr(rows.y.name)
    return [
        f"{target} is an exact function of {listed(found)}. That is right for a law or a "
        "definition. But a column that is known only afterwards is a likely leak: leave it out, "
        "or the score will not hold in use."
    ]


def _is_exact(y: np.ndarray, predicted: np.ndarray) -> bool:
    """To within the rounding of the target's digits, which a precise measurement is not."""
    if len(y) < _FEWEST_ROWS or not np.ptp(y):
        return False
    errors, spread = np.abs(y - predicted), np.abs(y - np.median(y)).mean()
    digits = next((d for d in range(12) if np.array_equal(y.round(d), y)), 12)
    allowed = np.maximum(10.0**-digits, 1e-6 * (np.abs(y - np.median(y)) + spread))
    return bool((errors <= allowed).all() and errors.mean() <= _ROUNDING * spread)


@np.errstate(all="ignore")
def _sum_or_product(rows: Rows) -> list[str]:
    """A short search may miss these, and one with a log link cannot write a sum."""
    numbers, y = rows.X.select_dtypes(["number", "bool"]).astype(float), rows.y.to_numpy(float)
    for link, inverse in ((np.positive, np.positive), (np.log, np.exp)):
        X, target = link(numbers.to_numpy()), link(y)
        is_finite = np.isfinite(X)
        for columns in (is_finite.all(axis=0), is_finite.mean(axis=0) > 0.8):
            kept = is_finite[:, columns].all(axis=1) & np.isfinite(target)
            if kept.sum() >= _FEWEST_ROWS and columns.any():
                found = _exact_terms(X[kept][:, columns], target[kept], y[kept], inverse)
                if found:
                    return list(numbers.columns[columns][found])
    return []


def _exact_terms(X: np.ndarray, target: np.ndarray, y: np.ndarray, inverse: np.ufunc) -> list[int]:
    """A few columns of which `target` is a linear function, or none."""
    mean, unit = target.mean(), np.ptp(target) or 1.0
    X = X / np.maximum(np.abs(X).max(axis=0), 1e-300)
    X = X - X.mean(axis=0)
    X, target = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300), (target - mean) / unit

    def suffice(columns: list[int]) -> bool:
        fitted = X[:, columns] @ np.linalg.lstsq(X[:, columns], target)[0]
        return _is_exact(y, inverse(mean + unit * fitted))

    with warnings.catch_warnings(action="ignore"):  # it says so when it stops early
        most = min(_MOST_COLUMNS, X.shape[1], len(y) // 4)
        found = np.flatnonzero(orthogonal_mp(X, target, n_nonzero_coefs=most)).tolist()
    if not (found and suffice(found)):
        return []
    for column in list(found):
        others = [other for other in found if other != column]
        found = others if others and suffice(others) else found
    return found
