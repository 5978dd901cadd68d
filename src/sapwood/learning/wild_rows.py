"""Wild rows: the few whose targets lie far beyond all others, as a misplaced point puts them."""

import numpy as np

from sapwood.learning.objective import Sample
from sapwood.operators.losses import Loss, absolute, huber, squared

_GAP = 3  # times as far from the median as the next row
_FAR = 10  # times as far as the typical row
_MOST_WILD = 0.2
_MOST_STRAYS = 30
_FEWEST_ROWS = 20


def _wildness(y: np.ndarray) -> np.ndarray:
    """For a wild row, how many times the typical distance it lies from the median; else 1."""
    distances = np.abs(y - np.median(y))
    typical, edge = np.quantile(distances, [0.5, 1 - _MOST_WILD], method="lower")
    far = np.sort(distances[distances >= edge])
    beyond = far[1:][(far[1:] / _GAP > far[:-1]) & (far[1:] / _FAR > typical)]
    if not typical or not len(beyond):
        return np.ones(len(y))
    with np.errstate(over="ignore"):
        return np.where(distances < beyond[0], 1.0, distances / typical)


def tempered(rows: Sample, loss: Loss) -> Sample:
    """With less weight on wild rows, under a loss that is meant to withstand them.

    Such a loss keeps them from pulling the constants. But formulas are compared by the ratio of
    their losses, and beside a target that is a thousand times too large, all of them look alike.
    """
    if loss not in (absolute, huber) or (excess := _wildness(rows.y)).max() == 1:
        return rows
    weights = rows.weights / excess
    return rows._replace(weights=weights / weights.mean())


def wild_under_squares(rows: Sample, loss: Loss) -> np.ndarray:
    """The positions of the wild rows, if the loss is the squared one, which they sway most."""
    return np.flatnonzero(_wildness(rows.y) > 1 if loss is squared else [])


def without_strays(rows: Sample, loss: Loss) -> Sample:
    """Without wild rows that have no other nearby, for a search under the squared loss.

    It would give each a spike of its own. A true law foresees such a row from the others.
    """
    wild = wild_under_squares(rows, loss)
    if len(rows.y) < _FEWEST_ROWS or not 0 < len(wild) <= _MOST_STRAYS:
        return rows
    Z = rows.X / np.maximum(np.abs(rows.X).max(axis=0), 1e-300)  # so that squares cannot overflow
    Z /= np.maximum(Z.std(axis=0), 1e-300)
    is_kept = np.full(len(Z), True)
    for row in wild:
        nearest = np.argsort(np.square(Z - Z[row]).sum(axis=1))[: 4 + len(Z) // 100]
        is_kept[row] = np.isin(nearest, wild).sum() > 1
    return rows.take(is_kept)
