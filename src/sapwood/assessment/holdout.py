"""Setting rows aside for an honest score."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.learning.layers import shuffled, split_off
from sapwood.models.inputs import ORIGIN

_HELD_OUT = 0.25
_FEWEST_ROWS_TO_HOLD_OUT = 40
_FEW_TARGET_VALUES = 20
_TELLING_COLUMNS = 10  # usually enough to show that no row is a copy


class Split(NamedTuple):
    """The rows to fit, and any rows to score on."""

    X: Any
    y: Any
    X_test: Any = None
    y_test: Any = None

    @property
    def is_held_out(self) -> bool:
        return self.y_test is not None

    @property
    def scored(self) -> tuple[Any, Any]:
        return (self.X_test, self.y_test) if self.is_held_out else (self.X, self.y)


def hold_out(X: pd.DataFrame, y: pd.Series, *, classes: bool = False, seed: int = 0) -> Split:
    """Set a quarter of the rows aside, unless there are under 40 different ones.

    Copies of a row stay together. With `classes`, both sides have them in proportion.
    """
    y = _as_labels(y) if classes else y
    codes = pd.factorize(y, sort=True)[0]
    groups = _copies(X, codes)
    firsts = np.unique(groups, return_index=True)[1]
    order = shuffled(len(firsts), np.random.default_rng(seed), codes[firsts] if classes else None)
    is_held_out = np.zeros(len(y), bool)
    if len(order) >= _FEWEST_ROWS_TO_HOLD_OUT:
        is_held_out = np.isin(groups, split_off(order, _HELD_OUT)[1])
    # A model can say nothing of a label that it has never seen.
    for labels in [*(X[name] for name in X.select_dtypes(exclude="number")), *[y] * classes]:
        is_held_out &= labels.isin(labels[~is_held_out].unique()).to_numpy()
    rows = np.argsort(np.argsort(order)[groups], kind="stable")
    train, test = rows[~is_held_out[rows]], rows[is_held_out[rows]]
    if not len(test):
        return Split(_take(X, train), y.iloc[train])
    return Split(_take(X, train), y.iloc[train], _take(X, test), y.iloc[test])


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


def _as_labels(y: pd.Series) -> pd.Series:
    """scikit-learn takes fractions for measurements, and nobody wants a class named 1.0."""
    if y.dtype.kind != "f":
        return y
    if (truths := y.attrs.get(ORIGIN, {}).get("truths")) and y.isin([0, 1]).all():
        return y.map(dict(enumerate(truths)))
    if ((y % 1 == 0) & (y.abs() < 2**53)).all():
        return y.astype(np.int64)
    return y.map(lambda value: str(value).removesuffix(".0")).astype(object)


def _copies(X: pd.DataFrame, targets: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which its copies share.

    Where the target has few values and the same inputs come with several of them, equal rows are
    real repeats. Moving them together would leave each side with what the other contradicts.
    """
    hashes = pd.util.hash_pandas_object(X.iloc[:, :_TELLING_COLUMNS], index=False)
    if X.shape[1] > _TELLING_COLUMNS and not hashes.is_unique:
        hashes = pd.util.hash_pandas_object(X, index=False)
    inputs = pd.factorize(hashes)[0]
    n_values = targets.max() + 1
    keys = inputs * n_values + targets
    if n_values <= _FEW_TARGET_VALUES:
        is_repeat = np.bincount(np.unique(keys) // n_values)[inputs] > 1
        keys = np.where(is_repeat, -1 - np.arange(len(keys)), keys)
    return pd.factorize(keys)[0]
