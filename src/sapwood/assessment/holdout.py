"""Setting rows aside for an honest score."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

from sapwood.data.schema import ORIGIN
from sapwood.data.splitting import shuffled, split_off

_HELD_OUT = 0.25
_FEWEST_ROWS_TO_HOLD_OUT = 40
_FOLDS = 5
_MOST_GROUPS_TO_LEAVE_ONE_OUT = 10
_FEWEST_SETTINGS = 5
_FEW_LEVELS = 10
_MANY_REPEATS = 15
_GAP = 3  # other rows are this many times as far from a row as its replicates are
_MOST_ROWS_TO_COMPARE = 1500
_TELLING_COLUMNS = 10  # usually enough to show that no row is a copy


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

    Replicates, which are rows with equal or nearly equal inputs, stay on one side.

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
    groups = replicates(X, y if classes else None)
    order = _shuffled_groups(groups, y, classes, seed)[0]
    is_held_out = np.zeros(len(y), bool)
    different = pd.unique(_equal_rows(X) * len(y) + pd.factorize(y)[0])
    if max(len(order), len(different)) >= _FEWEST_ROWS_TO_HOLD_OUT:
        is_held_out = _held_out(split_off(order, _HELD_OUT)[1], groups, X, y, classes)
    rows = np.argsort(np.argsort(order)[groups], kind="stable")
    return split_at(X, y, rows[~is_held_out[rows]], rows[is_held_out[rows]])


def folds(
    X: pd.DataFrame, y: pd.Series, groups: np.ndarray, classes: bool, seed: int, only_one: bool
) -> list[np.ndarray]:
    """Choose the rows that each search of a cross-validation is not to see.

    Parameters
    ----------
    X : DataFrame
    y : Series
    groups : ndarray
        From `replicates`.
    classes : bool
        Whether `y` holds classes, which each fold then has in proportion.
    seed : int
    only_one : bool
        Give only the quarter that `hold_out` sets aside.

    Returns
    -------
    list of ndarray
        For each fold, whether each row is in it.
    """
    order, strata = _shuffled_groups(groups, y, classes, seed)
    if only_one:
        parts = [split_off(order, _HELD_OUT)[1]]
    else:
        count = len(order) if len(order) <= _MOST_GROUPS_TO_LEAVE_ONE_OUT else _FOLDS
        dealt = order if strata is None else order[np.argsort(strata[order], kind="stable")]
        parts = [dealt[start::count] for start in range(count)]
    found = (_held_out(part, groups, X, y, classes) for part in parts)
    return [fold for fold in found if fold.any()]


def split_at(X: pd.DataFrame, y: pd.Series, train: np.ndarray, test: np.ndarray) -> Split:
    """Take two sets of rows from a table.

    Parameters
    ----------
    X : DataFrame
    y : Series
    train, test : ndarray
        The rows' positions.

    Returns
    -------
    Split
    """
    if not len(test):
        return Split(_take(X, train), y.iloc[train])
    return Split(_take(X, train), y.iloc[train], _take(X, test), y.iloc[test])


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


def replicates(X: pd.DataFrame, classes: pd.Series | None = None) -> np.ndarray:
    """Find the rows with equal or nearly equal inputs, which a split must keep together.

    Rows are not grouped where new rows would only repeat the same inputs: if the table has under
    five settings, or only a few levels in each column and many rows at each setting. Nor are they
    where one setting alone has some label, since no search could learn it from the others.

    Parameters
    ----------
    X : DataFrame
    classes : Series, optional
        The target, if it holds classes.

    Returns
    -------
    ndarray
        A number from 0 for each row, which its replicates share.
    """
    equal, each_alone = _equal_rows(X), np.arange(len(X))
    firsts = np.unique(equal, return_index=True)[1]
    sample = X.iloc[np.random.default_rng(0).permutation(firsts)[:_MOST_ROWS_TO_COMPARE]]
    levels = sample.nunique().to_numpy()
    if levels.max() <= _FEW_LEVELS and len(X) >= _MANY_REPEATS * len(firsts):
        return each_alone
    is_quantity = (levels > 2) & np.array([dtype.kind in "iuf" for dtype in X.dtypes])
    labels, groups = X.iloc[:, ~is_quantity], equal
    if (close := _close_rows(X, sample, is_quantity)) is not None:
        groups = pd.factorize(close * len(X) + (_equal_rows(labels) if labels.size else 0))[0]
    if groups.max() + 1 == len(X) or groups.max() + 1 < _FEWEST_SETTINGS:
        return each_alone
    is_unique = np.zeros(len(X), bool)
    for column in [*(column for _, column in labels.items()), *[classes] * (classes is not None)]:
        holders = pd.Series(groups).groupby(pd.factorize(column)[0])
        is_unique |= (holders.transform("min") == holders.transform("max")).to_numpy()
    return pd.factorize(np.where(is_unique, -1 - each_alone, groups))[0]


def _equal_rows(X: pd.DataFrame) -> np.ndarray:
    hashes = pd.util.hash_pandas_object(X.iloc[:, :_TELLING_COLUMNS], index=False)
    if X.shape[1] > _TELLING_COLUMNS and not hashes.is_unique:
        hashes = pd.util.hash_pandas_object(X, index=False)
    return pd.factorize(hashes)[0]


def _close_rows(X: pd.DataFrame, sample: pd.DataFrame, columns: np.ndarray) -> np.ndarray | None:
    """Number the tight clusters in these columns, or give None if few rows lie in any.

    A cluster is known by the gap around it, so the rows of a dense curve do not form one.
    """
    points = np.unique(sample.iloc[:, columns].to_numpy(float), axis=0)
    largest = len(points) // _FEWEST_SETTINGS
    if largest < 2:
        return None
    spans = np.ptp(points, axis=0)
    scales = spans * np.std(points / spans, axis=0)  # squares could leave float64's range
    distances = squareform(pdist(points / scales))
    nearest = np.sort(distances, axis=1)[:, : largest + 1]
    radii = np.where(nearest[:, 1:] > _GAP * nearest[:, :-1], nearest[:, :-1], 0).max(axis=1)
    if np.mean((distances <= radii[:, None]).sum(axis=0) > 1) < 0.25:
        return None
    # Where settings lie too close to leave a gap, the usual size of a cluster tells.
    tight, loose = (
        connected_components(distances <= reach[:, None], directed=False)[1]
        for reach in (radii, np.maximum(radii, np.median(radii[radii > 0])))
    )
    clusters = np.where(np.bincount(loose)[loose] <= largest, len(points) + loose, tight)
    rows = X.iloc[:, columns].to_numpy(float) / scales
    return clusters[KDTree(points / scales).query(rows)[1]].astype(np.int64)


def _shuffled_groups(
    groups: np.ndarray, y: pd.Series, classes: bool, seed: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """The groups in a random order, and the class of each."""
    firsts = np.unique(groups, return_index=True)[1]
    strata = pd.factorize(y, sort=True)[0][firsts] if classes else None
    return shuffled(len(firsts), np.random.default_rng(seed), strata), strata


def _held_out(
    chosen: np.ndarray, groups: np.ndarray, X: pd.DataFrame, y: pd.Series, classes: bool
) -> np.ndarray:
    """The rows of the chosen groups, but for those with a label that a model would never see."""
    is_held_out = np.isin(groups, chosen)
    for labels in [*(X[name] for name in X.select_dtypes(exclude="number")), *[y] * classes]:
        is_unseen = ~labels.isin(labels[~is_held_out].unique()).to_numpy()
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
