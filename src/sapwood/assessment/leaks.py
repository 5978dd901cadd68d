"""A target that is an exact function of other columns, as a leak makes it, and also a law."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from sapwood.assessment.rows import Rows
from sapwood.tables.names import listed

_MOST_ROWS = 2000
_MOST_COLUMNS = 20
_FEWEST_ROWS = 12
_FEWEST_ROWS_OF_CLASSES = 100  # fewer are often all classed rightly by a good model
_FEWEST_REPEATS = 4  # of a cell, on average
_ROUNDING = 1e-3  # of the target's spread


def leak_warnings(rows: Rows, predictions: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """`predictions` are held out, and come from formulas in `columns`."""
    sample = rows.take(slice(None, None, 1 + len(rows) // _MOST_ROWS))
    observed, predicted = predictions["observed"].to_numpy(), predictions["predicted"].to_numpy()
    if observed.dtype.kind != "f":
        is_exact = len(observed) >= _FEWEST_ROWS_OF_CLASSES and (observed == predicted).all()
        found = _fewest(sample, columns) if is_exact and len(set(observed)) > 1 else []
    elif not (found := _sum_or_product(sample)) and _is_exact(observed, predicted):
        found = _fewest(sample, columns)
    if not found:
        return []
    target = "The target" if rows.y.name is None else repr(rows.y.name)
    return [
        f"{target} is an exact function of {listed(found)}. That is right for a law or a "
        "definition. But a column that is known only afterwards is a likely leak: leave it out, "
        "or the score will not hold in use."
    ]


def _fewest(rows: Rows, columns: Sequence[str]) -> list[str]:
    """`columns` determine the target, but a formula may also use some that it does not need."""
    X = rows.X.rename(columns=str)
    names = [name for name in columns if name in X][:_MOST_COLUMNS]
    subsets = (list(some) for count in (1, 2) for some in itertools.combinations(names, count))
    return next((some for some in subsets if _determine(X[some], rows.y)), list(columns))


def _determine(X: pd.DataFrame, y: pd.Series) -> bool:
    """By a table of cells that repeat, or by one range of a column for each value of `y`."""
    cells = X.groupby(list(X), dropna=False, observed=True).ngroup().to_numpy()  # in their order
    values = pd.Series(pd.factorize(y)[0]).groupby(cells)
    if values.nunique().max() > 1:
        return False
    n_runs = 1 + np.count_nonzero(np.diff(values.first()))
    has_ranges = X.shape[1] == 1 and n_runs == y.nunique()
    return bool((n_runs if has_ranges else values.ngroups) <= len(y) / _FEWEST_REPEATS)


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

    found = _forward_selection(X, target, min(_MOST_COLUMNS, X.shape[1], len(y) // 4))
    if not (found and suffice(found)):
        return []
    for column in found[::-1]:
        others = [other for other in found if other != column]
        found = others if others and suffice(others) else found
    return sorted(found)


def _forward_selection(X: np.ndarray, target: np.ndarray, most: int) -> list[int]:
    """Columns of length 1, each the one that best explains what those before it leave."""
    found: list[int] = []
    while len(found) < most and (is_new := (lengths := np.linalg.norm(X, axis=0)) > 1e-9).any():
        found.append(int(np.where(is_new, np.abs(target @ X) / lengths, -1).argmax()))
        direction = X[:, found[-1]] / lengths[found[-1]]
        X = X - np.outer(direction, direction @ X)
    return found
