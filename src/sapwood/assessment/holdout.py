"""Setting rows aside for an honest score."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.assessment.rows import without_identifiers
from sapwood.assessment.settings import equal_rows, replicates
from sapwood.data.columns import ORIGIN
from sapwood.data.splitting import shuffled, split_off

HELD_OUT = 0.25
_FEWEST_ROWS_TO_HOLD_OUT = 40
_FOLDS = 5
_MOST_GROUPS_TO_LEAVE_ONE_OUT = 10


class Split(NamedTuple):
    """The rows to fit, and any rows to score on.

    Parameters
    ----------
    X, y
        The rows to fit.
    X_test, y_test
        The rows that are held out, or None.
    """

    X: Any
    y: Any
    X_test: Any = None
    y_test: Any = None

    @property
    def is_held_out(self) -> bool:
        """Whether any rows are held out."""
        return self.y_test is not None

    @property
    def scored(self) -> tuple[Any, Any]:
        """The held-out rows, or else the training rows."""
        return (self.X_test, self.y_test) if self.is_held_out else (self.X, self.y)


def hold_out(X: pd.DataFrame, y: pd.Series, *, classes: bool = False, seed: int = 0) -> Split:
    """Set a quarter of the rows aside, unless there are under 40 different ones.

    Replicates, which are rows with equal or nearly equal inputs, stay on one side. So do the rows
    that share a repeated identifier.

    Parameters
    ----------
    X : DataFrame
    y : Series
    classes : bool
        Whether `y` holds classes. Both sides then have them in proportion.
    seed : int

    Returns
    -------
    Split
    """
    y = as_labels(y) if classes else y
    if (identifier := without_identifiers(X)[1]) is None:
        groups = replicates(X, y if classes else None)
    else:
        groups = pd.factorize(identifier, use_na_sentinel=False)[0]
    order = _shuffled_groups(groups, y, classes, seed)[0]
    is_held_out = np.zeros(len(y), bool)
    different = pd.unique(equal_rows(X) * len(y) + pd.factorize(y)[0])
    if max(len(order), len(different)) >= _FEWEST_ROWS_TO_HOLD_OUT:
        is_held_out = _held_out(split_off(order, HELD_OUT)[1], groups, y, classes)
    rows = np.argsort(np.argsort(order)[groups], kind="stable")
    train, test = rows[~is_held_out[rows]], rows[is_held_out[rows]]
    held_out = (_take(X, test), y.iloc[test]) if len(test) else ()
    return Split(_take(X, train), y.iloc[train], *held_out)


def folds(
    y: pd.Series, groups: np.ndarray, classes: bool, seed: int, only_one: bool
) -> list[np.ndarray]:
    """For each search of a cross-validation, whether each row is held out from it.

    Each fold has whole groups, and classes in proportion. `only_one` gives just a quarter.
    """
    order, strata = _shuffled_groups(groups, y, classes, seed)
    if only_one:
        parts = [split_off(order, HELD_OUT)[1]]
    else:
        count = len(order) if len(order) <= _MOST_GROUPS_TO_LEAVE_ONE_OUT else _FOLDS
        dealt = order if strata is None else order[np.argsort(strata[order], kind="stable")]
        parts = [dealt[start::count] for start in range(count)]
    found = (_held_out(part, groups, y, classes) for part in parts)
    return [fold for fold in found if fold.any()]


def as_labels(y: pd.Series) -> pd.Series:
    """Turn a target that `load_dataset` read as numbers into the names of classes.

    Parameters
    ----------
    y : Series

    Returns
    -------
    Series
        Truth values as the file spells them, whole numbers as integers, and fractions as text,
        since scikit-learn takes those for measurements.
    """
    if y.dtype.kind != "f":
        return y
    if (truths := y.attrs.get(ORIGIN, {}).get("truths")) and y.isin([0, 1]).all():
        return y.map(dict(enumerate(truths)))
    if ((y % 1 == 0) & (y.abs() < 2**53)).all():
        return y.astype(np.int64)
    return y.map(lambda value: str(value).removesuffix(".0")).astype(object)


def _shuffled_groups(
    groups: np.ndarray, y: pd.Series, classes: bool, seed: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """The groups in a random order, and the class of each."""
    firsts = np.unique(groups, return_index=True)[1]
    strata = pd.factorize(y, sort=True)[0][firsts] if classes else None
    return shuffled(len(firsts), np.random.default_rng(seed), strata), strata


def _held_out(chosen: np.ndarray, groups: np.ndarray, y: pd.Series, classes: bool) -> np.ndarray:
    """The rows of the chosen groups, but for those with a class that a model would never see."""
    is_held_out = np.isin(groups, chosen)
    if classes:
        is_unseen = ~y.isin(y[~is_held_out].unique()).to_numpy()
        is_held_out &= ~np.isin(groups, groups[is_unseen])
    return is_held_out


def _take(X: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Floats go into one array, which neither a fit nor a prediction has to copy again."""
    if not (X.dtypes == np.float64).all():
        return X.iloc[rows]
    values = np.empty((X.shape[1], len(rows)))
    for taken, (_, column) in zip(values, X.items(), strict=True):
        taken[:] = column.to_numpy()[rows]
    part = pd.DataFrame(values.T, X.index[rows], X.columns, copy=False)
    part.attrs = X.attrs
    return part
