"""Wild rows: the few whose targets lie far beyond all others, for no reason in their columns."""

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import binom

from sapwood.learning.objective import Sample
from sapwood.operators.losses import Loss, absolute, huber, squared

_GAP = 3  # times as far from the median as the next value
_FAR = 10  # times as far as the typical one
_MOST_WILD = 0.2
_NEIGHBOURS = 5
_CHANCE = 0.003  # that scattered rows seem to belong together
_MOST_SKIPPED = 30
_FEWEST_ROWS_TO_SKIP_ANY = 20


def gaps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances from the median, as multiples of the typical one, and the first past each gap."""
    distances = np.abs(values - np.median(values))
    uneven = distances[distances > 0]  # many targets may be 0
    if len(uneven) < 5:
        return distances, np.empty(0)
    typical, edge = np.quantile(uneven, [0.5, 1 - _MOST_WILD], method="lower")
    with np.errstate(over="ignore"):
        distances, far = distances / typical, np.sort(uneven[uneven >= edge]) / typical
    return distances, far[1:][(far[1:] / _GAP > far[:-1]) & (far[1:] > _FAR)]


def _belong_together(X: np.ndarray, is_far: np.ndarray) -> bool:
    """Whether these rows stand out in one column, or are often each other's neighbours."""
    far, others = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    far, others = far[:: 1 + len(far) // 200], others[:: 1 + len(others) // 2000]
    Z = X[np.append(far, others)]
    Z = Z / np.maximum(np.abs(Z).max(axis=0), 1e-300)  # so that squares cannot overflow
    Z = (Z - Z.mean(axis=0)) / np.maximum(Z.std(axis=0), 1e-12)
    if np.max(Z[: len(far)].sum(axis=0) ** 2) / len(far) > 2 * math.log(Z.shape[1] / _CHANCE):
        return True
    distances = cdist(Z[: len(far)], Z)
    np.fill_diagonal(distances, np.inf)
    # From the far end, so that rows with equal columns do not count as wild neighbours first.
    nearest = np.argsort(distances[:, ::-1], kind="stable")[:, : min(_NEIGHBOURS, len(Z) - 1)]
    hits = np.sum(nearest >= len(others))
    return binom.sf(hits - 1, nearest.size, (len(far) - 1) / (len(Z) - 1)) < _CHANCE


def wildness(rows: Sample) -> np.ndarray:
    """For a wild row, how many times the typical distance it lies from the median; else 1."""
    distances, edges = gaps(rows.y)
    for edge in edges:
        if not _belong_together(rows.X, distances >= edge):
            return np.where(distances < edge, 1.0, distances)
    return np.ones(len(distances))


def tempered(rows: Sample, loss: Loss) -> Sample:
    """With less weight on wild rows, under a loss that is meant to withstand them.

    Such a loss keeps them from pulling the constants. But formulas are compared by the ratio of
    their losses, and beside a target that is a thousand times too large, all of them look alike.
    """
    if loss not in (absolute, huber) or (excess := wildness(rows)).max() == 1:
        return rows
    weights = rows.weights / excess
    return rows._replace(weights=weights / weights.mean())


def worth_searching(rows: Sample, loss: Loss) -> Sample:
    """Without a few wild rows, each of which would get a spike under the squared loss."""
    if loss is not squared or len(rows.y) < _FEWEST_ROWS_TO_SKIP_ANY:
        return rows
    is_wild = wildness(rows) > 1
    return rows.take(~is_wild) if 0 < is_wild.sum() <= _MOST_SKIPPED else rows
