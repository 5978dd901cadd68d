"""The rows of classic GP: their weights, their order in layers, and the precision they need."""

from typing import Any

import numpy as np

from sapwood.data import Data
from sapwood.data.splitting import shuffled, split_off
from sapwood.gp.layers import Layered
from sapwood.losses import Loss

_MOST_COPIES = 5  # the mean of whole weights, up to which their rows are written out


def for_layers(
    train: Data, validation: Data | None, sampling: Layered, loss: Loss, rng: np.random.Generator
) -> tuple[Data, Data]:
    """The training rows in the order that layers take them, and the validation rows."""
    train = _sorted_if_repeated(train)
    order = shuffled(len(train.y), rng, None if loss.task == "regression" else train.y)
    if validation is None:
        order, held_out = split_off(order, sampling.validation_fraction)
        validation = train.take(held_out, normalise=False)
    return train.take(order, normalise=False), validation


def suits_float32(rows: Data) -> bool:
    """Whether float32 has the range for every column, and the digits for how it varies."""
    vectors = [rows.y, rows.weights]
    low = np.append(rows.X.min(axis=0), [vector.min() for vector in vectors])
    high = np.append(rows.X.max(axis=0), [vector.max() for vector in vectors])
    size = np.maximum(-low, high)
    in_range = (size == 0) | ((size > 1e-12) & (size < 1e12))
    return bool(np.all(in_range & ((low == high) | (high - low > 1e-3 * size))))


def loss_of_a_constant(loss: Loss, rows: Data) -> float:
    y, weights = rows.y, uneven_weights(rows)
    given: tuple[Any, ...] = ()
    if weights is not None and loss.takes_weights:
        given, weights = (weights,), None
    if weights is None:
        median = np.median(y)
    else:
        order = y.argsort()
        median = y[order[np.cumsum(weights[order]).searchsorted(weights.sum() / 2)]]
    with np.errstate(all="ignore"):
        costs = (loss(y, constant, *given) for constant in (np.average(y, 0, weights), median))
        return float(np.fmin(*(np.average(cost, 0, weights) for cost in costs)))


def uneven_weights(rows: Data) -> np.ndarray | None:
    """None runs the faster loops."""
    return None if (rows.weights == 1).all() else rows.weights


def with_weights(rows: Data, weights: np.ndarray, loss: Loss) -> Data:
    """Small whole weights become copies, so that layers and replicates count them too."""
    kept = np.flatnonzero(weights)
    if len(kept) < 2:
        raise ValueError("sample_weight must be above 0 for at least two rows.")
    if weights[kept].mean() <= _MOST_COPIES and not (weights % 1).any() and not loss.takes_weights:
        return rows.take(np.repeat(kept, weights[kept].astype(np.intp)))
    return rows._replace(weights=weights).take(kept, normalise=False)


def _sorted_if_repeated(rows: Data) -> Data:
    """Repeated rows must get the layers that whole weights get, in whichever order those came."""
    alike = np.flatnonzero(rows.y[1:] == rows.y[:-1])
    for column in rows.X.T:
        alike = alike[column[alike] == column[alike + 1]]
    return rows.take(np.lexsort((rows.y, *rows.X.T)), normalise=False) if len(alike) else rows
