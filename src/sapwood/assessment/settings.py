"""The settings of an experiment, and their replicates: rows with equal or nearly equal inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from sapwood.assessment.rows import experiments_of, without_identifiers

_FEWEST_SETTINGS = 5
_FEW_LEVELS = 10
_MANY_REPEATS = 15
_GAP = 3  # other rows are this many times as far from a row as its replicates are
_MOST_ROWS_TO_COMPARE = 1500
_TELLING_COLUMNS = 10  # usually enough to show that no row is a copy
_FEWEST_REPLICATES = 1.5  # rows for each setting, on average
_NODE_COST = 1.5  # in log-likelihood: about what a search gains by chance with one more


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
    X = without_identifiers(X)[0]
    equal, each_alone = equal_rows(X), np.arange(len(X))
    firsts = np.unique(equal, return_index=True)[1]
    sample = X.iloc[np.random.default_rng(0).permutation(firsts)[:_MOST_ROWS_TO_COMPARE]]
    levels = sample.nunique().to_numpy()
    if levels.max() <= _FEW_LEVELS and len(X) >= _MANY_REPEATS * len(firsts):
        return each_alone
    is_quantity = (levels > 2) & np.array([dtype.kind in "iufM" for dtype in X.dtypes])
    labels, groups = X.iloc[:, ~is_quantity], equal
    if (close := _close_rows(X, sample, is_quantity)) is not None:
        groups = pd.factorize(close * len(X) + (equal_rows(labels) if labels.size else 0))[0]
    if groups.max() + 1 == len(X) or groups.max() + 1 < _FEWEST_SETTINGS:
        return each_alone
    is_unique = np.zeros(len(X), bool)
    for column in [*(column for _, column in labels.items()), *[classes] * (classes is not None)]:
        holders = pd.Series(groups).groupby(pd.factorize(column)[0])
        is_unique |= (holders.transform("min") == holders.transform("max")).to_numpy()
    return pd.factorize(np.where(is_unique, -1 - each_alone, groups))[0]


def equal_rows(X: pd.DataFrame) -> np.ndarray:
    hashes = pd.util.hash_pandas_object(X.iloc[:, :_TELLING_COLUMNS], index=False)
    if X.shape[1] > _TELLING_COLUMNS and not hashes.is_unique:
        hashes = pd.util.hash_pandas_object(X, index=False)
    return pd.factorize(hashes)[0]


def _close_rows(X: pd.DataFrame, sample: pd.DataFrame, columns: np.ndarray) -> np.ndarray | None:
    """Number the tight clusters in these columns, or give None if few rows lie in any.

    A cluster is known by the gap around it, so the rows of a dense curve do not form one.
    """
    points = np.unique(_points(sample := sample.iloc[:, columns], sample), axis=0)
    largest = len(points) // _FEWEST_SETTINGS
    if largest < 2:
        return None
    spans = np.ptp(points, axis=0)
    scales = spans * np.std(points / spans, axis=0)  # squares could leave float64's range
    distances = scipy.spatial.distance.cdist(points / scales, points / scales)
    nearest = np.sort(distances, axis=1)[:, : largest + 1]
    radii = np.where(nearest[:, 1:] > _GAP * nearest[:, :-1], nearest[:, :-1], 0).max(axis=1)
    if np.mean((distances <= radii[:, None]).sum(axis=0) > 1) < 0.25:
        return None
    # Where settings lie too close to leave a gap, the usual size of a cluster tells.
    connected_components = scipy.sparse.csgraph.connected_components
    tight, loose = (
        connected_components(distances <= reach[:, None], directed=False)[1]
        for reach in (radii, np.maximum(radii, np.median(radii[radii > 0])))
    )
    clusters = np.where(np.bincount(loose)[loose] <= largest, len(points) + loose, tight)
    rows = _points(X.iloc[:, columns], sample) / scales
    return clusters[scipy.spatial.KDTree(points / scales).query(rows)[1]].astype(np.int64)


def _points(X: pd.DataFrame, sample: pd.DataFrame) -> np.ndarray:
    """Dates become seconds, and a missing value becomes one of the sample's."""
    points = np.empty(X.shape, order="F")
    for point, (_, column), (_, some) in zip(points.T, X.items(), sample.items(), strict=True):
        filled = column.fillna(some.dropna().iloc[0])
        is_date = column.dtype.kind == "M"
        point[:] = (filled - some.min()).dt.total_seconds() if is_date else filled
    return points


def allow_for_replicates(model: Any, groups: np.ndarray) -> None:
    """Choose again from a regressor's front if its formula has more nodes than there are settings.

    The search takes each row for new evidence, so it follows any scatter that replicates share.
    The new choice is by penalised likelihood, with each setting as one observation. A template
    and a fit with `start` are left alone.

    Parameters
    ----------
    model : estimator
        A fitted one. If its choice changes, its `notes_` say so.
    groups : ndarray
        The `replicates` of its training rows.
    """
    if not hasattr(model, "templates_") or not isinstance(model.loss, str) or model.start:
        return
    if experiments_of(model):
        return
    count, front = len(pd.unique(groups)), model.front_[: model.choice_ + 1]
    is_template = (model.templates_["formula"] == model.formula_).any()
    if model.formula_.size <= count or len(groups) < _FEWEST_REPLICATES * count or is_template:
        return
    # Nodes beyond one for each setting count twice, since they could fit any scatter.
    nodes = np.maximum(front["size"], 2 * front["size"] - count)
    with np.errstate(divide="ignore"):
        misfit = count * np.log(model.result_.loss.as_error(front["train_loss"]))
    best = int(np.argmin(misfit + _NODE_COST * nodes))
    if best != model.choice_:
        note = (
            f"The {len(groups):,} rows are replicates of {count} settings, which are too few to "
            "support the front's larger formulas, whatever their expected error."
        )
        model.result_ = replace(model.result_, notes=[*model.result_.notes, note])
        model.choose(best)
